"""Simultaneous bands and joint confidence balls, from the influence on one estimate at a time."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from frechetreg.arrays import Array, chunks, squared_norms
from frechetreg.inference import reference
from frechetreg.inference.clusters import cluster_sums
from frechetreg.inference.covariance import Covariance
from frechetreg.inference.scores import Scores
from frechetreg.inference.units import UnitScores, seam_inflation, stretches
from frechetreg.rows import BLOCK_CELLS, MAX_UNITS

DRAWS = 10_000
#: An expansion is not to be trusted with more than this share of the critical value.
MAX_WIDENING = 0.75
#: Above this many draws × rank × entries, a quarter of the draws is used.
COSTLY_DRAWS = 2e9


@dataclass(frozen=True)
class Noise:
    """What one estimate's influences say about its error.

    Attributes
    ----------
    root : (units, D), with rootᵀ root proportional to the covariance
    df : degrees of freedom of each entry's variance
    skew, kurtosis : mean squared skewness and mean excess kurtosis of the entries' errors
    """

    root: Array
    df: float
    skew: float = 0.0
    kurtosis: float = 0.0

    @classmethod
    def of(cls, scores: Scores, covariance: Covariance) -> "Noise":
        """From the scores of a single estimate."""
        if covariance.pooled:
            return cls(scores.vectors[0], covariance.df_resid)
        if not covariance.independent:
            units = unit_scores(scores, covariance)
            return cls(units.root, units.df, *_shape(np.ones(len(units.root)), units.root))
        inflation = 1 / scores.slack
        hat = scores.hat[0] * inflation
        df = reference.variance_df(hat**2, hat[:, None] * scores.basis)
        skew, kurtosis = _shape(scores.multipliers[0], scores.vectors[0])
        if not np.array_equal(scores.multipliers, scores.hat):
            # Influences that are more than weight times residual have heavier tails than the design implies.
            df = min(df, 2 / (kurtosis + 2 / len(hat)))
        return cls(scores.scaled(inflation).product()[0], df, skew, kurtosis)

    def critical_value(self, alpha: float, seed: int | None) -> float:
        """What the largest |t| among the entries stays below with probability 1 − alpha; each, if no seed."""
        level = alpha if seed is None else entry_level(self.root, alpha, seed)
        # Skewed errors fatten the far tails of t ratios. This is their Cornish–Fisher term (Hall 1992).
        square = scipy.special.ndtri(level / 2) ** 2
        widening = self.skew / 18 * (square**2 + 2 * square - 3) - self.kurtosis / 12 * max(square - 3, 0)
        return float(
            -scipy.special.stdtrit(self.df, level / 2) + np.sqrt(square) * np.clip(widening, 0, MAX_WIDENING)
        )


def _shape(multipliers: Array, vectors: Array) -> tuple[float, float]:
    """Squared skewness and excess kurtosis of `multipliers @ vectors`, averaged over the entries."""
    norms, count = np.linalg.norm(vectors, axis=0), len(vectors)
    if not norms.any() or not multipliers.any():
        return 0.0, 0.0
    errors, weights = vectors[:, norms > 0] / norms[norms > 0], multipliers / np.linalg.norm(multipliers)
    squares = errors * errors
    cubes = squares * errors
    # Leaving out each row's product with itself keeps one outlier from passing for skewness;
    # the last term makes the estimate unbiased for Gaussian errors.
    skew = count * np.mean(cubes.sum(axis=0) ** 2 - squared_norms(cubes.T)) + 9 / count
    kurtosis = count * squared_norms(squares.T).mean() - 3
    return max(skew, 0) * np.sum(weights**3) ** 2, max(kurtosis, 0) * np.sum(weights**4)


def unit_scores(scores: Scores, covariance: Covariance) -> UnitScores:
    """One estimate's influence, gathered by cluster or stretch of time."""
    hat, inflation = scores.hat[0][:, None], 1.0
    if covariance.maxlags is None:
        assert scores.clusters is not None
        codes = scores.clusters % MAX_UNITS
    else:
        codes = stretches(len(hat), covariance.stretch)
        inflation = seam_inflation(scores.multipliers.T, scores.vectors[0], codes)
    sums, shares, overlaps = (
        cluster_sums(codes, values)[0][1]
        for values in (scores.product()[0], hat[:, 0] ** 2, hat * scores.basis)
    )
    return UnitScores.correct(sums, shares, overlaps, inflation)


@lru_cache(maxsize=2)
def _normals(draws: int, rank: int, seed: int) -> Array:
    return np.random.default_rng(seed).standard_normal((rank, draws), dtype=np.float32)


def entry_level(root: Array, alpha: float, seed: int) -> float:
    """The two-sided level for each entry that gives Gaussian errors a joint level of alpha."""
    norms = np.linalg.norm(root, axis=0)
    root = root[:, norms > 0] / norms[norms > 0]
    rows, width = root.shape
    if width <= 1 or alpha * DRAWS < 20:
        return alpha / max(width, 1)
    if rows > width:
        # The symmetric root, unlike a triangular one, doesn't depend on the order of the rows.
        strengths, directions = np.linalg.eigh(root.T @ root)
        root = directions * np.sqrt(np.maximum(strengths, 0)) @ directions.T
    draws = DRAWS if DRAWS * root.size < COSTLY_DRAWS else DRAWS // 4
    normals, factor = _normals(draws, len(root), seed), root.T.astype(np.float32)
    largest = np.empty(draws)
    for part in chunks(draws, min(width, 256), BLOCK_CELLS):
        ratios = factor @ normals[:, part]
        largest[part] = np.abs(ratios, out=ratios).max(axis=0)
    level = 2 * scipy.special.ndtr(-float(np.quantile(largest, 1 - alpha)))
    return float(np.clip(level, alpha / width, alpha))


def ball_radius(scores: Scores, covariance: Covariance, alpha: float) -> float:
    """Radius of the confidence ball round one fit, from its influence as tangents."""
    vectors, multipliers = scores.vectors[0], scores.multipliers[0]
    if not vectors.any():
        return 0.0
    if not covariance.independent:
        match = unit_scores(scores, covariance).reference()
    else:
        rank, length = covariance.design.rank, np.linalg.norm(multipliers)
        dimension = reference.spaced_dimension(vectors, rank)
        squares = squared_norms(vectors) * length**2
        if covariance.pooled:
            match = reference.pooled_reference(squares.sum(), 1, dimension, covariance.df_resid)
        else:
            sums = reference.f_sums(multipliers[:, None] / length, squares / scores.slack)
            match = reference.f_reference(sums, dimension, len(vectors), rank)
    return float(np.sqrt(match.quantile(alpha)))
