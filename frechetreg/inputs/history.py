"""Which period of which series each row is, and so which objects came before it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.core.wording import value_text
from frechetreg.exceptions import InputError, InputTypeError, listing
from frechetreg.inputs.columns import Column

#: A time may lie this share of a step from its period. Months, and days when the clocks change, do.
JITTER = 0.15


def as_times(column: Column) -> Array:
    """Numbers, with dates in days and ordered categories by their order."""
    if column.is_categorical:
        codes, levels = column.values.codes, column.values.categories
        if column.values.ordered and levels.dtype.kind not in "iufM":
            return np.where(codes < 0, np.nan, codes)
        try:
            if levels.dtype.kind not in "iuf":
                levels = Column("", "date", pd.to_datetime(levels, format="ISO8601", utc=True)).numbers()
        except (ValueError, TypeError):
            raise InputTypeError(
                f"time={column.name!r} holds text such as {listing(levels[:2])}, which has no order. Convert "
                "it with pd.to_datetime, pd.to_numeric or an ordered pd.Categorical."
            ) from None
        return np.append(np.asarray(levels, dtype=float), np.nan)[codes]
    if column.values.ndim > 1:
        raise InputTypeError(f"time={column.name!r} must hold one number or date a row.")
    return column.numbers()


def _spelled_days(times: Array, spelling: str) -> Array:
    """Whole numbers such as 202412 as dates in days; NaN for those that are no date."""
    distinct, codes = np.unique(times, return_inverse=True)
    dates = pd.to_datetime([f"{time:.15g}" for time in distinct], format=spelling, errors="coerce")
    return Column("", "date", dates).numbers()[codes]


def _spelling(times: Array) -> str | None:
    """The format, if all of these numbers spell dates. As numbers, each new year would be a gap."""
    for spelling, year in (("%Y%m", 100), ("%Y%m%d", 10_000)):
        if (
            1800 * year < times.min() <= times.max() < 2200 * year
            and _spelled_days(times, spelling).sum() < np.inf
        ):
            return spelling
    return None


@dataclass(frozen=True)
class History:
    """Every response that is known, whether or not its row was fitted.

    Attributes
    ----------
    units, ticks, points : each one's series, its period counted from that series' first, and itself
    names : of the series; None for a single one
    origins, step : each series' first time, and the time from one period to the next
    spelling : the format of dates that are written as numbers
    """

    units: Array
    ticks: Array
    points: Array
    names: pd.Index | None
    origins: Array
    step: float
    spelling: str | None

    @classmethod
    def of(cls, units: Array, times: Array, points: Array, names: pd.Index | None) -> "History":
        """The step is the shortest between two times of one series."""
        spelling = _spelling(times)
        times = _spelled_days(times, spelling) if spelling else times
        order = np.lexsort([times, units])
        within = np.diff(units[order]) == 0
        gaps, later = np.diff(times[order])[within], order[1:][within]
        origins = np.full(units.max() + 1, np.inf)
        np.minimum.at(origins, units, times)
        history, step = cls(units, units, points, names, origins, 1.0, None), 1.0
        if len(repeated := later[gaps == 0]):
            remedy = "Name the column of units with panel=" if names is None else "Keep one row for each"
            raise InputError(f"{history.naming(units[repeated])} has a repeated time. {remedy}.")
        if len(gaps):
            counts = gaps / gaps[gaps < (1 + 2 * JITTER) * gaps.min()].mean()
            history.check_whole(counts, units[later], gaps.min())
            step = gaps.sum() / counts.round().sum()
        ticks = np.zeros(len(units), dtype=np.int64)
        ticks[order] = np.round((times - origins[units])[order] / step)
        return cls(units, ticks, points, names, origins, step, spelling)

    def clock(self, times: Array) -> Array:
        """On the scale of `origins` and `step`."""
        return _spelled_days(times, self.spelling) if self.spelling else times

    def naming(self, units: Any) -> str:
        return "The series" if self.names is None else f"Unit {listing(self.names[np.unique(units)])}"

    def check_whole(self, counts: Array, units: Array, step: float) -> None:
        if (uneven := np.abs(counts - counts.round()) > JITTER).any():
            raise InputError(
                f"{self.naming(units[uneven])} has times that are no whole number of steps of "
                f"{value_text(float(step))} apart. Give time= a column that numbers the periods."
            )

    def ticks_of(self, units: Array, times: Array) -> Array:
        """For other rows of these series; NaN where the time is missing."""
        counts = (self.clock(times) - self.origins[units]) / self.step
        self.check_whole(counts, units, self.step)
        return counts.round()

    @cached_property
    def last(self) -> Array:
        """Each series' last period."""
        last = np.zeros(len(self.origins), dtype=np.int64)
        np.maximum.at(last, self.units, self.ticks)
        return last

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.units * (self.ticks.max() + 1) + self.ticks)

    def find(self, units: Array, ticks: Array) -> Array:
        """The places of these periods' objects; −1 where there is none."""
        inside = (ticks >= 0) & (ticks <= self.ticks.max())
        keys = units * (self.ticks.max() + 1) + np.where(inside, ticks, 0).astype(np.int64)
        return np.where(inside, self._index.get_indexer(keys.ravel()).reshape(keys.shape), -1)

    def before(self, units: Array, ticks: Array, lags: tuple[int, ...]) -> Array:
        """(k, J, P) the lagged objects; NaN where there is none."""
        places = self.find(units[:, None], ticks[:, None] - np.array(lags))
        return np.where(places[:, :, None] < 0, np.nan, self.points[places])
