"""Shrunken weights: least squares seen through a matrix on the predictors' principal components."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.core.rows import Block, Rows
from frechetreg.estimators.shrinkage.findings import ShrinkageFindings
from frechetreg.fitting.design import ROUNDING
from frechetreg.fitting.rule import WeightRule
from frechetreg.inference.reference import PairSums

#: Components this much weaker than the strongest are exact relations among the predictors.
RANK_TOLERANCE = 1e-9
#: The Gram matrix serves while its smallest eigenvalue is this share of its largest.
GRAM_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Standardised:
    """Centred rows, each times the root of its case weight, with the predictors at unit variance.

    Attributes
    ----------
    roots : (n, 1) roots of case weights that sum to 1
    mean, inverse_sd : (m,) of the predictors; a constant one has an inverse of 0
    centre : (q,) mean of the coordinates
    exog, points : (n, m) and (n, q)
    """

    roots: Array
    mean: Array
    inverse_sd: Array
    centre: Array
    exog: Array
    points: Array

    @classmethod
    def of(cls, block: Block) -> "Standardised":
        shares = block.raw_weights / block.raw_weights.sum()
        roots = np.sqrt(shares)[:, None]
        (mean, exog), (centre, points) = (_centred(part, shares) for part in (block.exog, block.points))
        exog *= roots
        points *= roots
        sd = np.sqrt(squared_norms(exog.T))
        inverse_sd = 1 / np.where(sd > ROUNDING * np.abs(mean), sd, np.inf)
        exog *= inverse_sd
        return cls(roots, mean, inverse_sd, centre, exog, points)


def _centred(values: Array, shares: Array) -> tuple[Array, Array]:
    """Taking off the first row first leaves a constant column exactly 0."""
    centred = values - values[0]
    shift = shares @ centred
    centred -= shift
    return values[0] + shift, centred


def standardise(training: Rows) -> Standardised:
    return Standardised.of(training.whole("A regularized fit"))


def thin_svd(matrix: Array, most: int) -> tuple[Array, Array, Array]:
    """Left vectors, positive singular values and right vectors, at most `most` of them, all as columns."""
    if len(matrix) < matrix.shape[1]:
        right, values, left = thin_svd(matrix.T, most)
        return left, values, right
    squares, right = np.linalg.eigh(matrix.T @ matrix)
    squares, right = squares[::-1][:most], right[:, ::-1][:, :most]
    if not len(squares) or squares[-1] > GRAM_TOLERANCE * squares[0]:
        values = np.sqrt(squares)
        return matrix @ (right / values), values, right
    left, values, rows = np.linalg.svd(matrix, full_matrices=False)
    rank = min(np.count_nonzero(values > RANK_TOLERANCE * values[0]), most)
    return left[:, :rank], values[:rank], rows[:rank].T


@dataclass(frozen=True)
class Components:
    """The standardised predictors P diag(strengths) axesᵀ, and Pᵀ times the centred coordinates.

    Attributes
    ----------
    mean, inverse_sd : (m,) of the predictors
    strengths : (s,) positive and descending; their squares are the variances of the components
    axes : (m, s)
    centre : (q,) mean of the coordinates
    cross : (s, q)
    """

    mean: Array
    inverse_sd: Array
    strengths: Array
    axes: Array
    centre: Array
    cross: Array

    @classmethod
    def learn(cls, rows: Standardised) -> "Components":
        varies = rows.inverse_sd > 0
        left, strengths, right = thin_svd(
            rows.exog if varies.all() else rows.exog[:, varies], len(rows.exog) - 1
        )
        axes = np.zeros((len(varies), len(strengths)))
        axes[varies] = right
        return cls(rows.mean, rows.inverse_sd, strengths, axes, rows.centre, left.T @ rows.points)

    @cached_property
    def root(self) -> Array:
        """(s, m) the standardised predictors in the basis P."""
        return (self.axes * self.strengths).T

    @cached_property
    def signal(self) -> Array:
        """(s, s) cross · crossᵀ, which is all that tuning needs of a long response."""
        return self.cross @ self.cross.T

    def standardised(self, exog: Array) -> Array:
        return (exog - self.mean) * self.inverse_sd

    def scores(self, exog: Array) -> Array:
        """(k, s) components that have unit variance on the training rows."""
        return self.standardised(exog) @ (self.axes / self.strengths)


class Tuning(Protocol):
    """Settings that turn rows into a rule."""

    def learn(self, training: Rows) -> "SpectralRule": ...


@dataclass(frozen=True)
class SpectralRule(WeightRule):
    """Weights pᵢ(1 + zᵀ transfer uᵢ), for a standardised query z and the rows' scores uᵢ.

    Attributes
    ----------
    transfer : (m, s); axes / strengths would give the global fit
    smoother : (s, s) what the filter on the predictors passes of the scores, before any direction is cut
    kept : the share kept of each direction of the filtered cross-covariance, strongest first
    """

    components: Components
    transfer: Array
    smoother: Array
    kept: Array
    tuning: Tuning

    limits = (
        "A shrunken fit is biased, so it has no standard errors, intervals or tests. "
        "Use fit() for those, or prediction_radius() for this fit's prediction regions."
    )
    cheap, findings = True, ShrinkageFindings

    @classmethod
    def uncut(cls, components: Components, transfer: Array, tuning: Tuning) -> "SpectralRule":
        """A rule that keeps every direction."""
        return cls(components, transfer, components.root @ transfer, np.ones(transfer.shape[1]), tuning)

    def coefficients(self, columns: Array | slice = slice(None)) -> Array:
        """(m + 1, q) intercept and slopes for these coordinates."""
        components = self.components
        slopes = components.inverse_sd[:, None] * self.transfer @ components.cross[:, columns]
        return np.vstack([components.centre[columns] - components.mean @ slopes, slopes])

    def averages(self, queries: Array) -> Array:
        components = self.components
        factors = [components.standardised(queries), self.transfer, components.cross]
        return np.linalg.multi_dot(factors) + components.centre

    def weights(self, queries: Array, training: Block) -> Array:
        components = self.components
        products = components.standardised(queries) @ self.transfer @ components.scores(training.exog).T
        return (1 + products) * (training.raw_weights / training.raw_weights.sum())

    def refit(self, training: Rows) -> "SpectralRule":
        return self.tuning.learn(training)

    def degrees_of_freedom(self, rows: Rows) -> float:
        """The trace of the hat matrix, plus the cost of having learned which directions to keep: a fit of
        rank r on d components and q independent responses has about r (d + q − r) / q."""
        trace = np.vdot(self.components.root.T, self.transfer)
        pairs = rows.reduce(
            lambda block: PairSums.of(block.whitened(block.points - self.averages(block.exog)))
        )
        rank = self.kept[: min(self.components.cross.shape)].sum()
        return float(trace + (np.trace(self.smoother) - trace) * min(1, rank * pairs.cosine))
