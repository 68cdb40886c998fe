"""New data for a model that was given a matrix of predictors."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array, stack
from frechetreg.exceptions import InputError, listing, warn
from frechetreg.inputs.categories import as_typed
from frechetreg.inputs.columns import Column, Columns, as_column
from frechetreg.inputs.complete import Selection
from frechetreg.inputs.model_data import Predictors, Term
from frechetreg.inputs.tables import DataTable, is_mapping, is_records, length, new_table


class MatrixPredictors(Predictors):
    """Columns used as they are.

    Parameters
    ----------
    exog : (n, m) training rows, without the intercept
    given : names of the columns as they were given, or None for an unlabelled array
    constant : position among those and value of the column taken as the intercept, if any
    """

    def __init__(self, exog: Array, given: list[str] | None, constant: tuple[int, float] | None) -> None:
        self._exog, self._given, self.constant = exog, given, constant

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        if self._given is None:
            return [f"x{j + 1}" for j in range(self._exog.shape[1])]
        skipped = None if self.constant is None else self.constant[0]
        return [name for j, name in enumerate(self._given) if j != skipped]

    @cached_property
    def terms(self) -> list[Term]:  # type: ignore[override]
        return [Term(name, (j,), frozenset([name])) for j, name in enumerate(self.names)]

    @property
    def variables(self) -> Columns:  # type: ignore[override]
        return self.variables_in(self._exog)

    def variables_in(self, exog: Array) -> Columns:
        return {name: Column(name, "number", exog[:, j]) for j, name in enumerate(self.names)}

    def _coded(self, variables: Columns, n: int) -> Array:
        return stack([variables[name].numbers() for name in self.names], n)

    def transform(self, new: Any) -> tuple[Array, pd.Index | None]:
        matrix, index = self._read(new)
        m = self._exog.shape[1]
        if not m and self.constant is None:
            return np.empty((len(matrix), 0)), index
        has_constant = self.constant is not None and matrix.shape[1:] == (m + 1,)
        if matrix.shape[1:] != (m,) and not has_constant:
            raise InputError(
                f"The new data has shape {matrix.shape}, but the model has {m} predictors "
                f"({listing(self.names)}). Give a (k, {m}) array, or a frame with those columns."
            )
        selection = Selection(len(matrix), index, "drop")
        selection.require([Column("The new data", "number", matrix, None if has_constant else self.names)])
        if self.constant is not None and has_constant:
            position, value = self.constant
            differs = (as_typed(matrix[:, position]) != as_typed(value)) & ~np.isnan(matrix[:, position])
            if differs.any() and not self._is_shrunken:
                warn(
                    f"Column {position} was {value:g} throughout the fit and stands for the intercept, so "
                    f"row {listing(np.flatnonzero(differs))}, where it differs, cannot be predicted."
                )
                selection.drop(differs, "the constant differs")
            matrix = np.delete(matrix, position, axis=1)
        else:
            matrix = matrix.copy()
        matrix[~selection.is_kept] = np.nan
        return matrix, index

    def _read(self, new: Any) -> tuple[Array, pd.Index | None]:
        m, index = self._exog.shape[1], None
        if isinstance(new, pd.Series):
            is_named = not set(self.names).isdisjoint(map(str, new.index[: m + 1]))
            if (is_named and (m > 1 or len(new) <= 2)) or (self._given is not None and m > 1):
                return self._by_name(new_table(new, []))
            index = new.index if m <= 1 else pd.Index([0 if new.name is None else new.name])
        elif hasattr(new, "columns") or is_mapping(new) or is_records(new):
            return self._by_name(new_table(new, self.names))
        matrix = as_column([new] if length(new) is None else new, "The new data").numbers()
        if matrix.ndim > 1:
            return matrix, index
        # As in statsmodels, a vector that holds the constant is one row.
        constant = self.constant
        with_constant = constant and len(matrix) == m + 1 and matrix[constant[0]] == constant[1]
        return (matrix[None] if m > 1 or (with_constant and index is None) else matrix[:, None]), index

    def _by_name(self, table: DataTable) -> tuple[Array, pd.Index]:
        """Columns by the fit's names, or by position if the fit was given none and these are not x1, x2."""
        names = self.names
        if self._given is None and names and not any(name in table for name in names):
            names = list(table.keys)
        elif self._given and self.constant and self._given[self.constant[0]] in table:
            names = self._given
        return stack([table.column(name).numbers() for name in names], table.n), table.labels
