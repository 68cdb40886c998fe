"""The shrunken fits that cross-validation chooses among, and their held-out errors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from frechetreg.arrays import Array, squared_norms
from frechetreg.rows import Block, Rows
from frechetreg.weights.spectral import Components, SpectralRule, Standardised, standardise

PENALTIES = np.append(0, np.logspace(-8, 3, 23))
FINE_PENALTIES = np.append(np.logspace(-10, 4, 113), np.inf)


@dataclass(frozen=True)
class HeldOut:
    """What a fold's test rows say about any gain: their weighted squares are
    total − 2 tr(gain · agreement) + tr(gain · scatter · gain · signal). The matrices are (s, s)."""

    total: float
    agreement: Array
    scatter: Array
    signal: Array

    @classmethod
    def of(cls, components: Components, test: Block) -> "HeldOut":
        scores = test.whitened(components.scores(test.exog))
        points = test.whitened(test.points - components.centre)
        cross = components.cross
        agreement = np.linalg.multi_dot([scores.T, points, cross.T])
        return cls(float(squared_norms(points).sum()), agreement, scores.T @ scores, cross @ cross.T)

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


class Candidates(ABC):
    """C fits that share one decomposition of the predictors."""

    @abstractmethod
    def table(self) -> pd.DataFrame:
        """Each candidate's settings."""

    @abstractmethod
    def squares(self, training: Standardised, test: Block) -> Array:
        """(C,) weighted sums of squared errors on the test rows."""

    @abstractmethod
    def rule(self, training: Standardised, blend: "Blend") -> SpectralRule:
        """The candidates' average."""

    def shares(self, errors: Array, training: Standardised) -> Array:
        """(C,) each candidate's share of the fit, given their mean held-out errors."""
        return 1.0 * (np.arange(len(errors)) == errors.argmin())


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
        return HeldOut.of(components, test).of_filters(self.filters(components.strengths))

    def rule(self, training: Standardised, blend: Blend) -> SpectralRule:
        components = Components.learn(training)
        return SpectralRule.filtered(components, blend.shares @ self.filters(components.strengths), blend)


@dataclass(frozen=True)
class Ridge(Filters):
    penalties: Array

    def table(self) -> pd.DataFrame:
        return pd.DataFrame({"alpha": self.penalties})

    def filters(self, strengths: Array) -> Array:
        return strengths**2 / (strengths**2 + self.penalties[:, None])


@dataclass(frozen=True)
class PrincipalComponents(Filters):
    counts: Array

    def table(self) -> pd.DataFrame:
        return pd.DataFrame({"n_components": self.counts})

    def filters(self, strengths: Array) -> Array:
        return 1.0 * (np.arange(len(strengths)) < self.counts[:, None])


@dataclass(frozen=True)
class Spectral(Candidates):
    """Every filter with every rank up to `max_rank`, and uncut."""

    max_rank: int

    @classmethod
    def suited_to(cls, training: Block) -> "Spectral":
        return cls(max(min(len(training) - 1, training.exog.shape[1], training.points.shape[1]) - 1, 0))

    def table(self) -> pd.DataFrame:
        levels = [[1, 2], PENALTIES, [*range(1, self.max_rank + 1), np.inf]]
        return pd.MultiIndex.from_product(levels, names=["sharpness", "alpha", "rank"]).to_frame(index=False)

    def _filters(self, strengths: Array) -> Array:
        ratios = PENALTIES[:, None] / strengths**2
        return 1 / (1 + np.vstack([ratios, ratios**2]))

    def _directions(self, cross: Array, filters: Array) -> Array:
        if cross.shape[1] > len(cross):
            cross = np.linalg.qr(cross.T, mode="r").T
        roots = np.sqrt(filters)[:, :, None]
        left = np.linalg.svd(roots * cross, full_matrices=False)[0][:, :, : self.max_rank]
        return np.pad(roots * left, [(0, 0), (0, 0), (0, self.max_rank - left.shape[2])])

    def squares(self, training: Standardised, test: Block) -> Array:
        components = Components.learn(training)
        held_out, filters = HeldOut.of(components, test), self._filters(components.strengths)
        cut = held_out.of_ranks(self._directions(components.cross, filters))
        return np.column_stack([cut, held_out.of_filters(filters)]).ravel()

    def shares(self, errors: Array, training: Standardised) -> Array:
        shares = np.exp(-len(training.exog) * (errors - errors.min()) / max(errors.min(), 1e-200))
        return shares / shares.sum()

    def rule(self, training: Standardised, blend: Blend) -> SpectralRule:
        components = Components.learn(training)
        filters = self._filters(components.strengths)
        shares = blend.shares.reshape(len(filters), -1)
        keeping = shares[:, -2::-1].cumsum(axis=1)[:, ::-1] if self.max_rank else shares[:, :0]
        directions = np.hstack(list(self._directions(components.cross, filters) * np.sqrt(keeping)[:, None]))
        gain = directions @ directions.T + np.diag(shares[:, -1] @ filters)
        kept = np.append(keeping.sum(axis=0), 0) + shares[:, -1].sum()
        return SpectralRule(components, gain, shares.sum(axis=1) @ filters, kept, blend)
