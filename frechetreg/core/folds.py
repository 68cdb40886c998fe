"""Cross-validation folds that respect clusters and time order."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array, seeded
from frechetreg.exceptions import InputError, InputTypeError, check_count

DEFAULT_FOLDS = 10


@dataclass(frozen=True)
class Folds:
    """(train, test) positions among `n` rows. Can be iterated again and again.

    Attributes
    ----------
    cv : a count, a scikit-learn splitter, (train, test) pairs of positions, or None for the default
    labels : (n,) groups, which a count of folds keeps whole; on Dask they are fetched only when needed
    gap : a count of folds holds out consecutive rows, and trains on none within `gap` rows of them
    seed : for shuffling rows or groups into a count of folds
    in_order : False if the rows were sorted out of the data's order, so that no gap can be kept
    """

    n: int
    cv: Any = DEFAULT_FOLDS
    labels: Any = None
    gap: int | None = None
    seed: Any = 0
    in_order: bool = True

    def __post_init__(self) -> None:
        if self.gap is not None:
            check_count("gap", self.gap, 0)
        # Of scikit-learn's splitters, only the one for series has a gap.
        if not self.in_order and (self.gap is not None or hasattr(self.cv, "gap")):
            raise InputError(
                "The rows must be in time order, but by= sorts its text keys into another order than the "
                "data has. Group by dates, periods or numbers, such as data['day'].dt.to_period('M')."
            )
        if self.cv is None:
            return
        if isinstance(self.cv, Integral):
            check_count("cv", self.cv, 2)
            return
        pairs = self.cv
        if hasattr(pairs, "get_n_splits"):
            arguments = {} if self.labels is None else {"groups": self.groups}
            try:
                pairs = list(pairs.split(np.empty((self.n, 1)), **arguments))
            except (ValueError, TypeError) as error:
                raise InputError(f"cv cannot split the {self.n} rows: {error}") from error
        try:
            rows = np.arange(self.n)
            pairs = [
                (rows[np.asarray(train)], rows[np.asarray(test)])
                for train, test in pairs
                if len(train) and len(test)
            ]
        except (TypeError, ValueError, IndexError):
            raise InputTypeError(
                "cv must be a number of folds, a scikit-learn splitter, or (train, test) pairs of "
                f"positions among the {self.n} rows that were fitted."
            ) from None
        pairs = [pair for pair in pairs if all(map(len, pair))]  # A mask can be empty too.
        if not pairs or any(np.intersect1d(train, test).size for train, test in pairs):
            raise InputError(
                "cv must give at least one (train, test) pair, neither empty, with no row on both sides."
            )
        object.__setattr__(self, "cv", pairs)

    @property
    def groups(self) -> Any:
        """The labels as an array, or None."""
        return None if self.labels is None else np.asarray(self.labels)

    @property
    def listed(self) -> bool:
        """Were the pairs given, by a splitter or as they are?"""
        return isinstance(self.cv, list)

    def overridden(self, cv: Any, labels: Any, gap: int | None, seed: Any) -> "Folds":
        """With these settings in place of its own, except where they are None."""
        # Listed pairs would not respect new groups or a new gap.
        if cv is None and not (self.listed and (labels is not None or gap not in (None, self.gap))):
            cv = self.cv
        labels, gap = self.labels if labels is None else labels, self.gap if gap is None else gap
        return Folds(self.n, cv, labels, gap, seed, self.in_order)

    def within(self, positions: Array) -> "Folds":
        """Folds of the same kind among some of the rows, for tuning inside a training set."""
        groups = None if self.groups is None else self.groups[positions]
        if not self.listed:
            return Folds(len(positions), self.cv, groups, self.gap, self.seed)
        pairs = [[np.flatnonzero(np.isin(positions, side)) for side in pair] for pair in self.cv]
        pairs = [pair for pair in pairs if all(map(len, pair))]
        # Where no given pair is left, consecutive rows are the safest guess at what they respected.
        return Folds(len(positions), pairs or DEFAULT_FOLDS, groups, self.gap or 0)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        if self.listed:
            yield from self.cv
            return
        units = np.arange(self.n) if self.labels is None else pd.factorize(self.groups)[0]
        n_units = units.max() + 1
        count = min(self.cv or DEFAULT_FOLDS, n_units)
        fold_of_unit = np.arange(n_units) * count // n_units
        if self.gap is None:
            seeded(self.seed).shuffle(fold_of_unit)
        folds = fold_of_unit[units]
        for fold in range(count):
            held_out = folds == fold
            test = np.flatnonzero(held_out)
            if self.gap:
                seen = np.append(0, np.cumsum(held_out))
                rows = np.arange(self.n)
                held_out = (
                    seen[np.minimum(rows + self.gap + 1, self.n)] > seen[np.maximum(rows - self.gap, 0)]
                )
            train = np.flatnonzero(~held_out)
            if not len(train):
                raise InputError(
                    "A fold has no rows left to train on. Give more rows or groups, or a smaller gap."
                )
            yield train, test


class ForwardFolds(Folds):
    """Folds that train only on the past. `labels` are the rows' times.

    A count of folds holds out that many runs of the later times, and `gap` leaves times unused before each.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        periods = np.unique(self.labels, return_inverse=True)[1]
        if not self.listed:
            runs = np.array_split(
                np.arange(periods.max() // 3 + 1, periods.max() + 1), self.cv or DEFAULT_FOLDS
            )
            masks = ((periods < run[0] - (self.gap or 0), np.isin(periods, run)) for run in runs if len(run))
            object.__setattr__(
                self, "cv", [tuple(map(np.flatnonzero, pair)) for pair in masks if pair[0].any()]
            )
        if any(periods[train].max() >= periods[test].min() for train, test in self.cv):
            raise InputError(
                "A model with lags must not train on rows that follow those it predicts. Give cv a number "
                "of folds, or pairs that look only back."
            )

    def overridden(self, cv: Any, labels: Any, gap: int | None, seed: Any) -> "Folds":
        if labels is not None:
            raise InputError("A model with lags is cross-validated in time order. Leave groups out.")
        if cv is None and gap in (None, self.gap):
            return self
        return ForwardFolds(self.n, cv, self.labels, self.gap if gap is None else gap, seed)

    def within(self, positions: Array) -> "Folds":
        return ForwardFolds(len(positions), None, self.labels[positions], self.gap)
