"""Shrunken weights: least squares seen through a matrix on the predictors' principal components."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from frechetreg.arrays import Array, squared_norms
from frechetreg.rows import Block, Rows
from frechetreg.weights.base import WeightRule
from frechetreg.weights.design import ROUNDING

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


@dataclass(frozen=True)
class Components:
    """The scaled predictors P diag(strengths) axesᵀ, and Pᵀ times the centred coordinates.

    Attributes
    ----------
    mean, scale : (m,) a predictor is centred, then multiplied by its scale
    strengths : (s,) positive and descending; their squares are the variances of the components
    axes : (m, s)
    centre : (q,) mean of the coordinates
    cross : (s, q)
    """

    mean: Array
    scale: Array
    strengths: Array
    axes: Array
    centre: Array
    cross: Array

    @classmethod
    def learn(cls, rows: Standardised, stretch: Array | None = None) -> "Components":
        """`stretch` gives the predictors other standard deviations than 1."""
        exog, scale = rows.exog, rows.inverse_sd
        if stretch is not None:
            exog, scale = exog * stretch, scale * stretch
        used = np.flatnonzero(scale)
        strengths, some_axes, cross = _decompose(exog if scale.all() else exog[:, used], rows.points)
        axes = np.zeros((len(scale), len(strengths)))
        axes[used] = some_axes
        return cls(rows.mean, scale, strengths, axes, rows.centre, cross)

    @cached_property
    def loadings(self) -> Array:
        """(m, s) from centred predictors to scores."""
        return self.scale[:, None] * self.axes / self.strengths

    def scores(self, exog: Array) -> Array:
        """(k, s) components that have unit variance on the training rows."""
        return (exog - self.mean) @ self.loadings


def _decompose(exog: Array, points: Array) -> tuple[Array, Array, Array]:
    if len(exog) > 2 * exog.shape[1] > 0:
        variances, axes = np.linalg.eigh(exog.T @ exog)
        if variances[0] > GRAM_TOLERANCE * variances[-1]:
            strengths, axes = np.sqrt(variances[::-1]), axes[:, ::-1]
            return strengths, axes, (axes / strengths).T @ (exog.T @ points)
    left, strengths, right = np.linalg.svd(exog, full_matrices=False)
    rank = min(np.count_nonzero(strengths > RANK_TOLERANCE * strengths.max(initial=0)), len(exog) - 1)
    return strengths[:rank], right[:rank].T, left[:, :rank].T @ points


class Tuning(Protocol):
    """Settings that turn rows into a rule."""

    def learn(self, training: Rows) -> "SpectralRule": ...


@dataclass(frozen=True)
class SpectralRule(WeightRule):
    """Weights pᵢ(1 + uᵢᵀ gain u), where u are the components' scores. A gain of I is the global fit.

    Attributes
    ----------
    gain : (s, s) symmetric, between 0 and diag(passed)
    passed : (s,) the share of each component that the filter on the predictors passes
    kept : the share kept of each direction of the filtered cross-covariance, strongest first
    """

    components: Components
    gain: Array
    passed: Array
    kept: Array
    tuning: Tuning

    @classmethod
    def filtered(cls, components: Components, passed: Array, tuning: Tuning) -> "SpectralRule":
        """The rule that filters the components and cuts no direction."""
        kept = np.ones(min(np.count_nonzero(passed), components.cross.shape[1]))
        return cls(components, np.diag(passed), passed, kept, tuning)

    @cached_property
    def slopes(self) -> Array:
        """(m, q) in coordinates."""
        return np.linalg.multi_dot([self.components.loadings, self.gain, self.components.cross])

    def averages(self, queries: Array) -> Array:
        components = self.components
        if self.gain.shape[0] < queries.shape[1] // 2:  # The m × q slopes could outgrow the data.
            return components.scores(queries) @ self.gain @ components.cross + components.centre
        return (queries - components.mean) @ self.slopes + components.centre

    def weights(self, queries: Array, training: Block) -> Array:
        products = self.components.scores(queries) @ self.gain @ self.components.scores(training.exog).T
        return (1 + products) * (training.raw_weights / training.raw_weights.sum())

    def refit(self, training: Rows) -> "SpectralRule":
        return self.tuning.learn(training)


def standardise(training: Rows) -> Standardised:
    return Standardised.of(training.whole("A regularized fit"))
