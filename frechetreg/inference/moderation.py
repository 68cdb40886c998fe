"""Floors under a sandwich variance that few rows or events carry, where it is often far too small."""

from typing import NamedTuple

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.inference.units import RowUnits

#: The pooled variance counts as this many degrees of freedom, and as none once the sandwich has `AMPLE_DF`.
PRIOR_DF, AMPLE_DF = 6, 40
#: An estimate with no events gets the variance of this many, as in Agresti and Coull (1998); one with
#: `AMPLE_EVENTS` gets none.
PRIOR_EVENTS, AMPLE_EVENTS = 4, 10


class Pooled(NamedTuple):
    """Sums over rows for the variance of k estimates if all rows had one variance, and for its kurtosis.

    Attributes
    ----------
    weights : (k, 1) squared weights of the rows
    squares, fourths : (k or 1, D) powers of the residuals
    free, mass, mass_squares : (k or 1, 1) the rows' multiples of that variance: times 1 − leverage, as they
        are, and squared
    """

    weights: Array
    squares: Array
    fourths: Array
    free: Array
    mass: Array
    mass_squares: Array

    @classmethod
    def of(cls, rows: RowUnits) -> tuple["Pooled", ...]:
        """With case weights taken as precisions, and then, if there are any, as sampling weights."""
        scores, slack = rows.raw, rows.slack * ~rows.saturated
        squares = scores.squares
        shares = rows.shares if scores.linear_part is None else np.square(scores.multipliers)
        with np.errstate(over="ignore"):
            powers = np.ones(squares.shape[1]) @ squares, np.einsum("knd,knd->kd", squares, squares)

        def sums(mass: Array) -> Pooled:
            weights, free, total, squared = (
                np.vecdot(mass, other)[:, None] for other in (shares, slack, np.ones(mass.shape[1]), mass)
            )
            return cls(weights, *powers, free, total, squared)

        precisions = sums(np.ones((1, shares.shape[1])))
        return (precisions,) if scores.roots is None else (precisions, sums(scores.roots**2))

    @property
    def variance(self) -> Array:
        return self.weights * self.squares / np.maximum(self.free, 1e-300)

    @property
    def relative_variance(self) -> Array:
        """Of a squared residual: 2 for normal errors, and their excess kurtosis more for others."""
        with np.errstate(all="ignore"):
            ratio = self.fourths / self.squares / self.squares * self.mass**2 / self.mass_squares
        return np.nan_to_num(ratio - 1, posinf=0)


def information(pooled: tuple[Pooled, ...], df: Array, dimension: float = 1) -> Array:
    """Degrees of freedom of a sandwich, given the residuals' tails, where normal ones would give it `df`."""
    return 2 * df / np.maximum(np.min([one.relative_variance for one in pooled], axis=0), 2 / dimension)


def towards_pooled(sandwich: Array, pooled: tuple[Pooled, ...], information: Array) -> Array:
    """The sandwich, pulled up towards the pooled variance where it has little information."""
    pull = PRIOR_DF / (PRIOR_DF + information) * np.maximum(1 - information / AMPLE_DF, 0)
    return sandwich + pull * np.maximum(np.min([one.variance for one in pooled], axis=0) - sandwich, 0)


def with_unseen_events(sandwich: Array, one_event: Array) -> Array:
    """The sandwich plus up to `PRIOR_EVENTS` times the variance of one event, fading as events are seen."""
    events = sandwich / np.where(one_event > 0, one_event, np.inf)
    return sandwich + PRIOR_EVENTS * np.maximum(1 - events / AMPLE_EVENTS, 0) * one_event
