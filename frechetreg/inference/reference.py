"""Approximate null distributions for sums of squares with unknown, unequal covariances."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.fitting import scores
from frechetreg.inference.dependence import Dependence, Kernel, nothing
from frechetreg.inference.influence import Estimates
from frechetreg.inference.units import Units, satterthwaite

#: The inner products of longer vectors are estimated along a few random directions.
MAX_EXACT_WIDTH, SKETCH_WIDTH = 128, 48


class FReference(NamedTuple):
    """A sum of squares is taken to be `mean` times an F variable (Satterthwaite 1946).

    `noisy` is set where the variance has noise that flipping the units' signs would not show.
    """

    mean: float
    df_num: float
    df_den: float
    noisy: bool = False

    def pvalue(self, statistic: float) -> float:
        return float(scipy.special.fdtrc(self.df_num, self.df_den, statistic / self.mean))

    def quantile(self, alpha: float) -> float:
        return float(self.mean * scipy.special.fdtri(self.df_num, self.df_den, 1 - alpha))


@lru_cache(maxsize=4)
def _sketch(width: int) -> Array:
    columns = int(np.clip(2**17 // width, 12, SKETCH_WIDTH))
    return np.random.default_rng(0).choice([-1.0, 1.0], (width, columns)) / np.sqrt(columns)


def sketched(vectors: Array) -> Array:
    """(n, K) vectors as they are, or if they are long, with their inner products kept on average."""
    return vectors if vectors.shape[1] <= MAX_EXACT_WIDTH else vectors @ _sketch(vectors.shape[1])


class PairSums(NamedTuple):
    """Sums over vectors v that give the mean squared cosine between two of them, in any order and O(n).

    With v′ a sketch of v, or v itself: Σ v v′ᵀ, Σ |v|², Σ |v′|² and Σ |v|² |v′|².
    """

    products: Array
    squares: Array
    sketched: Array
    own: Array

    @classmethod
    def of(cls, vectors: Array) -> "PairSums":
        short, squares = sketched(vectors), squared_norms(vectors)
        others = squares if short is vectors else squared_norms(short)
        return cls(vectors.T @ short, squares.sum(), others.sum(), squares @ others)

    @property
    def cosine(self) -> float:
        """tr(Σ²)/tr(Σ)². Only pairs of different vectors count, which leaves no bias from short samples."""
        pairs = self.squares * self.sketched - self.own
        if not pairs > 1e-12 * self.own:
            return 1.0
        return float((np.vdot(self.products, self.products) - self.own) / pairs)

    def dimension(self, from_fitting: float = 0) -> float:
        """How many independent coordinates they act like, if fitting alone gives them that cosine."""
        return float(
            np.clip((1 - from_fitting) / max(self.cosine - from_fitting, 1e-9), 1, len(self.products))
        )


def unit_references(
    estimates: Estimates, parts: list[slice], dependence: Dependence, also: Kernel = nothing
) -> tuple[list[FReference], Array, Any]:
    """For the sum of the squared errors of each part of the estimates, from the units' scores.

    With them come the estimates' (k, D) variances, and the function `also` summed over the rows.
    """

    def of_units(units: Units) -> tuple[Any, ...]:
        corrected = units.corrected
        products = (corrected.of_estimates(part).product().transpose(1, 0, 2) for part in parts)
        pairs = tuple(PairSums.of(product.reshape(len(product), -1)) for product in products)
        return scores.variances(corrected), units.unseen[:, None], pairs, tuple(map(units.carriers, parts))

    (variances, unseen, pairs, carriers), (between, by_row) = dependence.sums(
        estimates, of_units, lambda rows: (dependence.between_units(rows), also(rows))
    )
    variances, inverse_df = between.restore(variances, unseen) if between else (variances, 0 * variances)
    references = []
    for part, pair, one in zip(parts, pairs, carriers, strict=True):
        mean, dimension = variances[part].sum(), pair.dimension(one.fitting_cosine)
        extra = np.vdot(variances[part], inverse_df[part]) / mean if mean > 0 else 0
        df = 1 / (1 / satterthwaite(one.total, one.squares + one.between)[0] + extra)
        references.append(FReference(float(mean), dimension, dimension * max(df, 1), extra > 0.05))
    return references, variances, by_row


def row_sums(tested: Array, variances: Array) -> tuple[Array, Array, Array]:
    """A block's part of what `row_reference` needs, for its (n, k) rows of an orthonormal tested basis."""
    shares = squared_norms(tested)
    parts = shares * variances
    return (
        np.array([variances.sum(), parts @ parts, parts @ shares, shares @ shares]),
        parts.sum(),
        ((tested.T * variances) @ tested),
    )


def row_reference(sums: tuple[Array, Array, Array], dimension: float, count: int, rank: int) -> FReference:
    """For independent rows, with each row's variance shrunk to the mean by as much as it is noisy."""
    (total, parts_squared, parts_by_shares, shares_squared), mean, weighted = sums
    own, common = dimension / (dimension + 2), 2 * total / count / (dimension + 2)
    shrunk = own * weighted + common * np.eye(len(weighted))
    squares = own**2 * parts_squared + 2 * own * common * parts_by_shares + common**2 * shares_squared
    scale = dimension * np.trace(shrunk) ** 2
    return FReference(float(mean), scale / np.vdot(shrunk, shrunk), scale * (count - rank) / count / squares)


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
