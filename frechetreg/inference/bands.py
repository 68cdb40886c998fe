"""Critical values that cover all entries of an estimate at once."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy

from frechetreg.core.arrays import Array, chunks, squared_norms
from frechetreg.core.rows import BLOCK_CELLS
from frechetreg.fitting import scores
from frechetreg.inference.dependence import Dependence
from frechetreg.inference.influence import Estimates
from frechetreg.inference.units import Units

DRAWS = 10_000
#: An expansion is not to be trusted with more than this share of the critical value.
MAX_WIDENING = 0.75
#: Above this many draws × rank × entries, a quarter of the draws is used.
COSTLY_DRAWS = 2e9


class ErrorShape(NamedTuple):
    """The joint distribution of one estimate's errors.

    Attributes
    ----------
    covariance : (D, D) of the entries, or if there are fewer units than entries their (units, D) scores
    skew, kurtosis : (D,) squared skewness and excess kurtosis of each entry's error
    """

    covariance: Array
    is_root: bool
    skew: Array
    kurtosis: Array

    def critical_values(self, live: Array, df: Array, alpha: Any, seed: int) -> Array:
        """What the |t| of all `live` entries stay below with probability 1 − alpha, each on its own df.

        `alpha` is a number, or a column of them for a row of values each.
        """
        variances = squared_norms(self.covariance.T) if self.is_root else self.covariance.diagonal()
        varies = live & (variances > 0)
        # Entries that show no noise can still miss, and nothing ties them to the others.
        quiet = np.count_nonzero(live) - np.count_nonzero(varies)
        typical_df = np.median(np.broadcast_to(df, live.shape)[varies]) if varies.any() else 1
        dimension = max(round(min(typical_df, 1e9) + 1e-6), 2) + 1
        root = self._correlation_root(varies, variances, dimension)
        tests = _independent_tests(root, dimension, alpha, seed) + quiet
        level = 1 / np.maximum(tests, 1)
        skew, kurtosis = (max(part[varies].mean(), 0) if varies.any() else 0 for part in self[2:])
        # Skewed errors fatten the far tails of t ratios. This is their Cornish–Fisher term (Hall 1992).
        square = scipy.special.ndtri(alpha * level / 2) ** 2
        widening = skew / 18 * (square**2 + 2 * square - 3) - kurtosis / 12 * np.maximum(square - 3, 0)
        widening = np.sqrt(square) * np.clip(widening, 0, MAX_WIDENING) * (1 - level)
        return widening - scipy.special.stdtrit(df, alpha * level / 2)

    def _correlation_root(self, entries: Array, variances: Array, rank: int) -> Array:
        """A root of the entries' correlation matrix, cut to this rank, whatever the order of the rows."""
        sds = np.sqrt(variances[entries])
        if self.is_root:
            root = self.covariance[:, entries] / sds
            root = np.linalg.eigh(root @ root.T)[1].T @ root
        else:
            strengths, axes = np.linalg.eigh(self.covariance[np.ix_(entries, entries)] / sds / sds[:, None])
            root = (axes * np.sqrt(np.maximum(strengths, 0))).T
            if len(root) <= rank:
                return axes @ root
        root = root[::-1][:rank]
        root = root / np.maximum(np.linalg.norm(root, axis=0), 1e-300)
        return root * np.sign(root @ np.sqrt(np.arange(len(sds)) + 2.0))[:, None]


def error_shapes(estimates: Estimates, dependence: Dependence) -> Iterator[ErrorShape]:
    """One for each estimate, from one pass over the rows."""
    count = dependence.n_units
    as_root = estimates.width > count

    def sums(units: Units) -> tuple[object, ...]:
        corrected = units.corrected
        weights, squares = corrected.multipliers, corrected.squares
        cubes = squares * corrected.vectors
        by_entry = [squares.sum(1), cubes.sum(1), squared_norms(squares.mT), squared_norms(cubes.mT)]
        weight_squares = weights * weights
        by_estimate = [
            np.vecdot(a, b)
            for a, b in [(weights, weights), (weight_squares, weights), (weight_squares, weight_squares)]
        ]
        second = [corrected.product()] if as_root else scores.within_estimates(corrected)
        return second, np.array(by_entry), np.array(by_estimate)[:, :, None]

    with np.errstate(all="ignore"):
        second, (squares, cubes, fourths, sixths), weights = dependence.sums(estimates, sums)[0]
        # Leaving out each unit's product with itself keeps one outlier from passing for skewness;
        # the last term makes the estimate unbiased for Gaussian errors.
        skew = (count * (cubes**2 - sixths) / squares**3 + 9 / count) * weights[1] ** 2 / weights[0] ** 3
        kurtosis = (count * fourths / squares**2 - 3) * weights[2] / weights[0] ** 2
    second = np.concatenate(second, axis=1) if as_root else second
    for covariance, *moments in zip(second, np.nan_to_num(skew), np.nan_to_num(kurtosis), strict=True):
        yield ErrorShape(covariance, as_root, *moments)


@lru_cache(maxsize=2)
def _normals(draws: int, rank: int, seed: int) -> tuple[Array, Array]:
    normals = np.random.default_rng(seed).standard_normal((rank, draws), dtype=np.float32)
    return normals, squared_norms(normals.T)


def _independent_tests(root: Array, dimension: int, alpha: Any, seed: int) -> Any:
    """What alpha is divided by to give t ratios with correlation rootᵀ root a joint level of alpha.

    Each ratio is a cosine with a random direction, as in a rotation test (Langsrud 2005). Normal draws would
    share their length, and so take a correlation from few rows for more dependence than there is.
    """
    width = root.shape[1]
    if width <= 1 or np.max(alpha) * DRAWS < 20:
        return width
    draws = DRAWS if DRAWS * root.size < COSTLY_DRAWS else DRAWS // 4
    (normals, squares), factor = _normals(draws, len(root), seed), root.T.astype(np.float32)
    largest = np.empty(draws)
    for part in chunks(draws, min(width, 256), BLOCK_CELLS):
        ratios = factor @ normals[:, part]
        largest[part] = np.abs(ratios, out=ratios).max(axis=0)
    rest = np.random.default_rng([seed, 1]).gamma((dimension - len(root)) / 2, 2, draws)
    cosines = np.minimum(np.quantile(largest**2 / (squares + rest), 1 - alpha), 1 - 1e-7)
    level = scipy.special.betaincc(0.5, (dimension - 1) / 2, cosines)
    return np.where(alpha * DRAWS < 20, width, np.clip(alpha / np.maximum(level, 1e-300), 1, width))
