"""The shrunken fits that cross-validation chooses among, and their held-out errors."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.core.rows import Block, Rows
from frechetreg.estimators.shrinkage.rule import Components, SpectralRule, Standardised, standardise
from frechetreg.estimators.shrinkage.scalings import Scaling

RIDGE_PENALTIES = np.append(np.logspace(-10, 4, 113), np.inf)


@dataclass(frozen=True)
class HeldOut:
    """What a fold's test rows say about any gain: their weighted squares are
    total − 2 tr(gain · agreement) + tr(gain · scatter · gain · signal). The matrices are (s, s)."""

    total: float
    agreement: Array
    scatter: Array
    signal: Array

    @classmethod
    def of(cls, components: Components, test: Block, views: Sequence[Scaling]) -> Iterator["HeldOut"]:
        """For gains on each view's components."""
        exog = test.whitened(components.standardised(test.exog))
        points = test.whitened(test.points - components.centre)
        total, products = float(squared_norms(points).sum()), points @ components.cross.T
        for view in views:
            scores = exog @ view.loadings
            agreement = scores.T @ products @ view.rotation
            yield cls(total, agreement, scores.T @ scores, view.rotated(components.signal))

    def of_filters(self, filters: Array) -> Array:
        """(F,) for the diagonal gains (F, s)."""
        return self.total + np.vecdot(
            filters @ (self.scatter * self.signal) - 2 * self.agreement.diagonal(), filters
        )

    def of_ranks(self, directions: Array) -> Array:
        """(F, k) for the gains D Dᵀ, where D is the first 1, 2, ... columns of (F, s, k) directions."""
        pairs = (directions.mT @ self.scatter @ directions) * (directions.mT @ self.signal @ directions)
        agreement = ((self.agreement @ directions) * directions).sum(axis=1)
        steps = 2 * (np.tril(pairs).sum(axis=2) - agreement) - np.einsum("fkk->fk", pairs)
        return self.total + steps.cumsum(axis=1)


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
        components = Components.learn(training)
        (held_out,) = HeldOut.of(components, test, [Scaling.plain(components)])
        return held_out.of_filters(self.filters(components.strengths))

    def rule(self, training: Standardised, blend: Blend) -> SpectralRule:
        components = Components.learn(training)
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
