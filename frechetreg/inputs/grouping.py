"""Which group each reading of long data belongs to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.exceptions import RowError
from frechetreg.inputs.columns import Column
from frechetreg.inputs.scans import any_in_row


@dataclass(frozen=True)
class Grouping:
    """Readings and their groups.

    Attributes
    ----------
    codes : (N,) each reading's position in `keys`; `len(keys)` where its key is missing
    keys : the G groups, sorted
    usable : (N,) booleans for the complete readings, or None if all are
    """

    codes: Array
    keys: pd.Index
    usable: Array | None = None

    @classmethod
    def from_keys(cls, columns: list[Column]) -> "Grouping":
        """One group for each combination of keys that occurs."""
        factors = [(codes, levels.infer_objects()) for codes, levels in map(Column.factorize, columns)]
        codes, keys = factors[0][0], factors[0][1].rename(columns[0].name)
        if len(factors) > 1:
            for more, levels in factors[1:]:
                known = (codes >= 0) & (more >= 0)
                pairs = codes[known].astype(np.int64) * len(levels) + more[known]
                codes = np.full(len(known), -1)
                codes[known], found = pd.factorize(pairs, sort=True)
            member = np.zeros(len(found) + 1, dtype=np.intp)
            member[codes] = np.arange(len(codes))
            parts = [levels[own[member[:-1]]] for own, levels in factors]
            keys = pd.MultiIndex.from_arrays(parts, names=[column.name for column in columns])
        # Codes of 16 bits or fewer are sorted by radix, in linear time.
        narrow = codes.astype(np.min_scalar_type(len(keys)))
        narrow[codes < 0] = len(keys)
        return cls(narrow, keys)

    def keeps_order(self) -> bool:
        """Are the keys numbers or dates, or else sorted as the groups first appear?"""
        levels = getattr(self.keys, "levels", [self.keys])
        if not any(pd.api.types.infer_dtype(np.asarray(level)) in ("string", "mixed") for level in levels):
            return True
        seen = pd.unique(self.codes).astype(int)
        return bool((np.diff(seen[seen < len(self.keys)]) > 0).all())

    def collapse(self, column: Column, checked: Array | None = None) -> Column:
        """Each group's one value, missing only if none of its rows has one.

        Values that vary among the usable readings of a group are refused, in the `checked` groups or in all.
        """
        known = ~column.missing()
        counted = known if self.usable is None else known & self.usable
        # Later assignments win: any row, then one with a value, then a usable one with a value.
        member = np.zeros(len(self.keys) + 1, dtype=np.intp)
        member[self.codes] = np.arange(len(self.codes))
        for better in (known, counted):
            if not better.all():
                member[self.codes[better]] = np.flatnonzero(better)
        values = column.values
        if column.is_categorical:
            values = values.codes
        elif not isinstance(values, np.ndarray):
            values = pd.factorize(values)[0]
        differs = any_in_row(values[member][self.codes] != values)
        varying = np.unique(self.codes[differs & counted])
        varying = varying[varying < len(self.keys)] if checked is None else np.intersect1d(varying, checked)
        if len(varying):
            raise RowError(
                self.keys[varying],
                f"{column.name!r} takes more than one value",
                "With by=, a group is one row of the model: add it to by=, or give each group one value, "
                "such as its mean.",
                "group",
            )
        return column.take(member[:-1])
