"""Approximate null distributions for sums of squares with unknown, unequal covariances."""

from typing import NamedTuple

import numpy as np
import scipy

from frechetreg.arrays import Array, squared_norms
from frechetreg.rows import MAX_UNITS, spaced_positions


class FReference(NamedTuple):
    """A sum of squares is taken to be `mean` times an F variable."""

    mean: float
    df_num: float
    df_den: float

    def pvalue(self, statistic: float) -> float:
        return float(scipy.special.fdtrc(self.df_num, self.df_den, statistic / self.mean))

    def quantile(self, alpha: float) -> float:
        return float(self.mean * scipy.special.fdtri(self.df_num, self.df_den, 1 - alpha))


def mean_squared_cosine(gram: Array) -> float | None:
    """tr(Σ²)/tr(Σ)², the inverse of the errors' dimension, from the inner products of some residuals.

    Only pairs of different rows count, which leaves no bias from short samples. None if there is no pair.
    """
    norms = gram.diagonal()
    pairs = norms.sum() ** 2 - norms @ norms
    if not pairs > 1e-12 * norms.sum() ** 2:
        return None
    return float((np.vdot(gram, gram) - norms @ norms) / pairs)


def fitting_cosine(count: int, rank: int) -> float:
    """The mean squared cosine that a design of this rank puts between `count` residuals."""
    return rank / ((count - rank) * (count - 1))


def effective_dimension(gram: Array, from_fitting: float) -> float:
    """How many independent coordinates the errors act like, from the inner products of some residuals."""
    cosine = mean_squared_cosine(gram)
    if cosine is None:
        return 1.0
    return max(1.0, (1 - from_fitting) / max(cosine - from_fitting, 1e-5))


def spaced_dimension(residuals: Array, rank: int) -> float:
    """`effective_dimension` from evenly spaced rows of (n, q) residuals."""
    count = len(residuals)
    some = residuals[spaced_positions(count, MAX_UNITS)]
    return effective_dimension(some @ some.T, fitting_cosine(count, rank))


def f_sums(tested: Array, variances: Array) -> tuple[Array, Array, Array]:
    """A block's part of what `f_reference` needs, for its (n, k) rows of an orthonormal tested basis."""
    shares = squared_norms(tested)
    parts = shares * variances
    return (
        np.array([variances.sum(), parts @ parts, parts @ shares, shares @ shares]),
        parts.sum(),
        ((tested.T * variances) @ tested),
    )


def f_reference(sums: tuple[Array, Array, Array], dimension: float, count: int, rank: int) -> FReference:
    """Satterthwaite's match, with each row's variance shrunk to the mean by as much as it is noisy."""
    (total, parts_squared, parts_by_shares, shares_squared), mean, weighted = sums
    own, common = dimension / (dimension + 2), 2 * total / count / (dimension + 2)
    shrunk = own * weighted + common * np.eye(len(weighted))
    squares = own**2 * parts_squared + 2 * own * common * parts_by_shares + common**2 * shares_squared
    scale = dimension * np.trace(shrunk) ** 2
    return FReference(float(mean), scale / np.vdot(shrunk, shrunk), scale * (count - rank) / count / squares)


def pooled_reference(residual_squares: float, tested: int, dimension: float, df_resid: int) -> FReference:
    """The same when all rows have one covariance; for a single response, the classical F."""
    return FReference(tested * residual_squares / df_resid, tested * dimension, df_resid * dimension)


def variance_df(shares: Array, overlaps: Array) -> float:
    """Bell and McCaffrey's degrees of freedom for a sum of squared unit scores.

    Unit g's score is lᵀe over its rows; `shares` (G,) holds |l|² and `overlaps` (G, r) holds l on the design.
    """
    lost = squared_norms(overlaps)
    cross = overlaps.T @ overlaps
    return max(
        1.0, float((shares - lost).sum() ** 2 / (shares @ (shares - 2 * lost) + np.vdot(cross, cross)))
    )


def _trace_of_cube(symmetric: Array) -> float:
    """By halves, which takes under half the products of squaring the matrix."""
    if len(symmetric) < 128:
        return np.einsum("ij,ij", symmetric @ symmetric.T, symmetric)
    half = len(symmetric) // 2
    first, across, second = symmetric[:half, :half], symmetric[:half, half:], symmetric[half:, half:]
    mixed = np.einsum("ij,ij", across @ across.T, first) + np.einsum("ij,ij", across.T @ across, second)
    return _trace_of_cube(first) + _trace_of_cube(second) + 3 * mixed


def sign_flip_pvalue(form: Array) -> float:
    """P(sᵀ form s ≥ 0) for random signs s, from three exact moments. Overwrites `form`."""
    mean = np.trace(form)
    np.fill_diagonal(form, 0)
    sd = np.sqrt(2 * np.vdot(form, form))
    if not sd > 0:
        return np.nan
    score, skew = -mean / sd, 8 * _trace_of_cube(form) / sd**3
    if abs(skew) < 1e-5:
        return float(scipy.special.ndtr(-score))
    shape = 4 / skew**2
    tail = scipy.special.gammaincc if skew > 0 else scipy.special.gammainc
    return float(tail(shape, max(shape + 2 * score / skew, 0)))
