"""Corrected quantiles made into distributions again, without bringing back a bias from the groups' sizes.

A corrected row may dip or cross a bound. Small groups do so most, so plain projection would move them most.
"""

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.spaces.distributions.isotonic import project_rows

#: A trend in the groups' size is negligible below this many standard errors, squared.
NEGLIGIBLE = 0.1
ROUNDS = 10
#: Less than this many typical standard errors from a bound is on it.
TRACE = 0.5


def valid_quantiles(rows: Array, sizes: Array, bounds: tuple[float, float], values: Array | None) -> Array:
    """Nondecreasing (G, M) rows inside the bounds, and inside the range of the sorted `values`, if any.

    The rows are also rounded to those values, unless that would bias them by size. It does when large groups
    show steps that small ones cannot place: only a fraction of a step is then right on average.
    """
    lower, upper = bounds if values is None else values[[0, -1]].clip(*bounds)
    trend = _SizeTrend(sizes)
    valid = project_rows(rows.copy(), None, lower, upper)
    if values is not None:
        rounded = values[np.searchsorted((values[1:] + values[:-1]) / 2, valid)].clip(lower, upper)
        # Rounding has a noise of its own, for which a whole standard error leaves room.
        if trend.strength(rounded - rows, rounded) <= 1:
            return rounded
    if trend.strength(valid - rows, valid) <= NEGLIGIBLE:
        return valid
    # Offsets are tuned on rows without their own trend, so that neither its noise nor an effect is touched.
    slopes = trend.inverse @ rows
    level, offsets = rows - trend.centred @ slopes, np.zeros_like(slopes)
    spreads = valid.std(axis=1, keepdims=True)
    reach = trend.from_median * spreads / (spreads.mean() or 1)
    low, high = (np.mean(valid == bound, axis=0) >= 0.25 for bound in (lower, upper))
    for count in range(1, ROUNDS + 1):
        valid = project_rows(level + reach @ offsets, None, lower, upper)
        if trend.strength(valid, valid) <= NEGLIGIBLE:
            break
        offsets -= trend.inverse @ valid / count**0.5
    valid = project_rows(rows + reach @ offsets, None, lower, upper)
    # Where rows pile up on a bound there is no error, and a trace of an offset would pass for an effect.
    trace = min(TRACE * (_typical(valid.var(axis=0)) / len(rows)) ** 0.5, (upper - lower) / 2)
    valid[low & (valid < lower + trace)], valid[high & (valid > upper - trace)] = lower, upper
    return valid


def _typical(variances: Array) -> float:
    """A variance that neither the levels without any nor a heavy tail decides."""
    return np.quantile(variances, 0.75)


class _SizeTrend:
    """Least squares on a polynomial in 1/√size, of degree 2, or less where the sizes hardly differ."""

    def __init__(self, sizes: Array) -> None:
        degree = min(2, int(2 * np.log2(sizes.max() / sizes.min())), len(np.unique(sizes)) - 1)
        powers = -np.arange(1, degree + 1) / 2
        columns = sizes[:, None] ** powers
        self.centred = columns - columns.mean(axis=0)
        self.from_median = columns - np.quantile(sizes, 0.5, method="lower") ** powers
        self.inverse = np.linalg.pinv(self.centred)

    def strength(self, changes: Array, rows: Array) -> float:
        """The largest sum of squares of the trend in a column of `changes`, over the variance of `rows`."""
        if not len(self.inverse):
            return 0.0
        slopes, variances = self.inverse @ changes, rows.var(axis=0)
        squares = (slopes * (self.centred.T @ self.centred @ slopes)).sum(axis=0)
        variances += 0.05 * _typical(variances)
        return np.divide(squares, variances, np.zeros_like(squares), where=variances > 0).max()
