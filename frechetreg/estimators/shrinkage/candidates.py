"""The shrunken fits that cross-validation chooses among, and their held-out errors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.rows import Block, Rows
from frechetreg.estimators.shrinkage.rule import Components, SpectralRule, Standardised, standardise
from frechetreg.estimators.shrinkage.scalings import Scalings

RIDGE_PENALTIES = np.append(np.logspace(-10, 4, 113), np.inf)


@dataclass(frozen=True)
class HeldOut:
    """A fold's test rows, centred and whitened, and their weighted squared errors under v scalings.

    Attributes
    ----------
    points : (n, q)
    scores : (v, n, t)
    cross : (v, t, q) the training rows' unfiltered coefficients on those scores
    """

    points: Array
    scores: Array
    cross: Array

    @classmethod
    def of(cls, components: Components, test: Block, scalings: Scalings) -> "HeldOut":
        scores = test.whitened(components.standardised(test.exog)) @ scalings.loadings
        points = test.whitened(test.points - components.centre)
        return cls(points, scores, scalings.rotation.mT @ components.cross)

    def of_filters(self, filters: Array) -> Array:
        """(v, F) for the coefficients diag(f) · cross, from (v, F, t) filters f."""
        pairs = (self.scores.mT @ self.scores) * (self.cross @ self.cross.mT)
        agreement = np.vecdot(self.scores.mT @ self.points, self.cross)[:, None]
        return np.vdot(self.points, self.points) + np.vecdot(filters @ pairs - 2 * agreement, filters)

    def of_ranks(self, filters: Array, left: Array, right: Array) -> Array:
        """(v, F, k) for diag(f) · left · rightᵀ · cross, on the first 1, 2, ... of the (v, t, k) columns."""
        axes, count = right.mT @ self.cross, left.shape[2]
        filtered = filters[:, :, None] * left.mT.copy()[:, None]
        fits = filtered.reshape(len(left), filters.shape[1] * count, left.shape[1]) @ self.scores.mT
        fits = fits.reshape(*filtered.shape[:3], len(self.points))
        # Each new direction adds its own square, and twice its products with those before it.
        overlaps = (axes @ axes.mT * (2 * np.tri(count) - np.eye(count)))[:, None] @ fits
        overlaps -= 2 * (axes @ self.points.T)[:, None]
        return np.vdot(self.points, self.points) + np.vecdot(fits, overlaps).cumsum(axis=2)


@dataclass(frozen=True)
class FoldErrors:
    """(folds, C) mean squared errors in coordinates, and the (folds,) shares of the held-out weight."""

    by_fold: Array
    weights: Array

    @property
    def mean(self) -> Array:
        return self.weights @ self.by_fold

    def best(self) -> Array:
        """(C,) 1 for the candidate of least error, else 0."""
        return 1.0 * (np.arange(self.by_fold.shape[1]) == self.mean.argmin())

    def standard_error(self, values: Array) -> Array:
        """Of the means of (folds, ...) values; 0 if there is one fold."""
        count = len(self.weights)
        return np.sqrt(self.weights**2 @ (values - self.weights @ values) ** 2 * count / max(count - 1, 1))


class Candidates(ABC):
    """C fits that share one decomposition of the predictors."""

    @abstractmethod
    def grid(self) -> dict[str, Any]:
        """The values of each setting. Every combination of them is a candidate."""

    @abstractmethod
    def squares(self, training: Standardised, test: Block) -> Array:
        """(C,) weighted sums of squared errors on the test rows."""

    @abstractmethod
    def rule(self, training: Standardised, blend: "Blend") -> SpectralRule:
        """The candidates' average."""

    def shares(self, errors: FoldErrors, training: Standardised) -> Array:
        """(C,) each candidate's share of the fit."""
        return errors.best()


@dataclass(frozen=True)
class Blend:
    """Candidates, and (C,) shares that sum to 1."""

    candidates: Candidates
    shares: Array

    def learn(self, training: Rows) -> SpectralRule:
        return self.candidates.rule(standardise(training), self)


class Filters(Candidates):
    """Candidates that only filter the predictors' components."""

    @abstractmethod
    def filters(self, strengths: Array) -> Array:
        """(C, s) the share of each component that each candidate passes."""

    def squares(self, training: Standardised, test: Block) -> Array:
        components = training.components
        held_out = HeldOut.of(components, test, Scalings.plain(components))
        return held_out.of_filters(self.filters(components.strengths))[0]

    def rule(self, training: Standardised, blend: Blend) -> SpectralRule:
        components = training.components
        passed = blend.shares @ self.filters(components.strengths)
        return SpectralRule.uncut(components, components.axes * (passed / components.strengths), blend)


@dataclass(frozen=True)
class Penalties(Filters):
    penalties: Array

    def grid(self) -> dict[str, Any]:
        return {"alpha": self.penalties}

    def filters(self, strengths: Array) -> Array:
        return strengths**2 / (strengths**2 + self.penalties[:, None])


@dataclass(frozen=True)
class PrincipalComponents(Filters):
    counts: Array

    def grid(self) -> dict[str, Any]:
        return {"n_components": self.counts}

    def filters(self, strengths: Array) -> Array:
        return 1.0 * (np.arange(len(strengths)) < self.counts[:, None])
