"""Arguments with a value for each row of the input, such as weights and clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.exceptions import InputError, RowError
from frechetreg.inputs.columns import Column, as_column
from frechetreg.inputs.grouping import Grouping
from frechetreg.inputs.tables import Table, is_name, shared_index


@dataclass(frozen=True)
class Alignment:
    """The input's n rows, and which of them (or of their groups) the model kept."""

    n: int
    index: pd.Index | None
    table: Table | None = None
    kept: Array | None = None
    grouping: Grouping | None = None

    def read(self, values: Any, what: str) -> Column:
        """A column name or an array, as a value for each row of the input."""
        if is_name(values):
            if self.table is None:
                raise InputError(f"{what}={values!r} needs a data frame to look in. Give an array instead.")
            if str(values) not in self.table:
                raise InputError(f"{what}={values!r} cannot be used: {self.table.not_found(str(values))}")
            return self.table.column(str(values))
        shape = list(getattr(values, "shape", ()))
        if len(shape) == 2 and shape[1] > 1:
            raise InputError(f"{what} has {shape[1]} columns. Give one; clusters and folds are one-way.")
        if len(shape) == 2 and isinstance(values, pd.DataFrame):
            values = values.iloc[:, 0]
        column = as_column(values, what)
        if len(column) != self.n:
            raise InputError(
                f"{what} has {len(column):,} values for {self.n:,} rows. "
                "Give one for each row of the data, before any is dropped."
            )
        shared_index(self.index, values, what)
        if column.values.shape[1:] == (1,):
            return Column(what, column.kind, column.values[:, 0])
        return column

    def __call__(self, values: Any, what: str) -> Array:
        """A value for each of the model's rows."""
        column = self.read(values, what)
        labels, unit = pd.RangeIndex(self.n) if self.index is None else self.index, "row"
        if self.grouping is not None:
            column, labels, unit = self.grouping.collapse(column, self.kept), self.grouping.keys, "group"
        column = column.take(self.kept)
        if (absent := column.missing()).any():
            rows = np.flatnonzero(absent) if self.kept is None else self.kept[absent]
            raise RowError(labels[rows], f"{what} is missing", "Fill it, or drop those from the data.", unit)
        return np.array(column.values)
