"""Which rows a model keeps."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.exceptions import InputError, RowError, check_choice, listing
from frechetreg.inputs.columns import Column
from frechetreg.inputs.scans import all_finite, any_in_row


class NothingLeft(InputError):
    """No row is complete. `causes` counts the rows struck off for each reason."""

    def __init__(self, message: str, causes: dict[str, int] | None = None) -> None:
        super().__init__(message)
        self.causes = causes or {}


class Selection:
    """Rows, or groups, struck off as their values are looked at."""

    def __init__(self, n: int, index: pd.Index | None, missing: str, unit: str = "row") -> None:
        check_choice("missing", missing, ("drop", "raise"))
        self.n, self.index, self.missing, self.unit = n, index, missing, unit
        self.dropped: Array | None = None
        self.causes: dict[str, int] = {}

    @property
    def kept(self) -> Array | None:
        """Positions of the rows still kept, or None for all."""
        return None if self.dropped is None else np.flatnonzero(~self.dropped)

    @property
    def n_dropped(self) -> int:
        return 0 if self.dropped is None else int(self.dropped.sum())

    @property
    def labels(self) -> pd.Index:
        """Labels of the rows still kept."""
        labels = pd.RangeIndex(self.n) if self.index is None else self.index
        return labels if self.dropped is None else labels[~self.dropped]

    def take(self, array: Array) -> Array:
        """The rows still kept, without a copy if that is all of them."""
        return array if self.dropped is None else array[~self.dropped]

    def refuse(self, invalid: Array, problem: str, remedy: str) -> None:
        """Raise if any row still kept is `invalid`, which has a boolean for every row."""
        if invalid.any() and (invalid := self.take(invalid)).any():
            raise RowError(self.labels[invalid], problem, remedy, self.unit)

    def drop(self, rows: Array, cause: str) -> None:
        if rows.any():
            self.causes[cause] = int(rows.sum())
            self.dropped = rows if self.dropped is None else self.dropped | rows

    def drop_missing(self, absent: Array, name: str) -> None:
        if self.missing == "raise":
            self.refuse(absent, f"{name!r} is missing", 'Fill it, or pass missing="drop".')
        self.drop(absent, f"{name!r} is missing")

    def require(self, columns: Sequence[Column]) -> None:
        """Strike off rows where any of these is missing, and refuse infinities in the rest."""
        floats: list[Column] = []
        doubtful: list[Column] = []
        for column in columns:
            (floats if column.is_float else doubtful).append(column)
        if not all_finite([column.values for column in floats]):
            doubtful += [part for column in floats for part in _nonfinite_parts(column)]
        for column in doubtful:
            self.drop_missing(column.missing(), column.name)
        for column in doubtful:
            if column.is_float:
                self.refuse(
                    any_in_row(np.isinf(column.values)),
                    f"{column.name!r} is infinite",
                    "Correct it, or replace it with NaN to mark it as missing.",
                )

    def weigh(self, column: Column) -> Array:
        """Case weights for all rows. Those without a positive one are struck off."""
        if column.values.ndim > 1 or column.kind == "date":
            raise InputError("weights must be one number for each row. Give a column name or a vector.")
        weights = np.array(column.numbers())
        self.require([Column(column.name, "number", weights)])
        self.refuse(weights < 0, "The case weight is negative", "Give weights of zero or more.")
        self.drop(weights == 0, "the weight is zero")
        return weights

    def check_any_left(self) -> None:
        if not self.n:
            raise NothingLeft(f"There are no {self.unit}s to fit: the data is empty. Give at least one.")
        if self.n_dropped == self.n:
            worst = sorted(self.causes.items(), key=lambda cause: -cause[1])[:3]
            reasons = "; ".join(f"{cause} in {count:,}" for cause, count in worst)
            raise NothingLeft(
                f"There are no {self.unit}s left of {self.n:,}: {reasons}. "
                "Fill those values, or leave that variable out.",
                self.causes,
            )

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Errors about positions among the kept rows are raised with those rows' labels."""
        try:
            yield
        except RowError as error:
            raise error.relabel(self.labels, self.unit) from None


def _nonfinite_parts(column: Column) -> list[Column]:
    """The column, or each of its named columns, that may hold NaN or infinity."""
    if all_finite([column.values]):
        return []
    if column.labels is None or column.values.ndim != 2:
        return [column]
    suspects = np.flatnonzero(~np.isfinite(column.values).all(axis=0)).tolist()
    return [Column(str(column.labels[j]), "number", column.values[:, j]) for j in suspects]


def check_distinct(names: Sequence[Any], what: str) -> None:
    """Refuse repeated names."""
    if len(set(map(str, names))) < len(names):
        text = pd.Index(list(map(str, names)))
        raise InputError(
            f"{what} has more than one column named {listing(text[text.duplicated()].unique())}. "
            "Rename or drop the duplicates."
        )
