"""The scores of independent units, rows or clusters, corrected for what fitting takes from the residuals.

The correction is Bell and McCaffrey's (2002): a unit's residuals are multiplied by (I − H)^(−1/2), where H
is its block of the hat matrix. That is HC2 for rows and CR2 for clusters. Their degrees of freedom are
Satterthwaite's, under errors that are independent with one variance.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.fitting.scores import SATURATED, Scores

#: Degrees of freedom for clusters are exact while clusters × columns² is within this, and else a lower bound.
MAX_EXACT_CELLS = 2**22
#: Where every cluster's leverages sum to less than this, a power series is quicker than eigenvalues.
SMALL_LEVERAGE = 0.05


class Carriers(NamedTuple):
    """Sums over units, for k variance estimates: of each unit's expected square, and of the squares of those.

    `overlaps` are (G, k, ·) pieces, whose inner products are minus the covariances between the units' scores.
    """

    total: Array
    squares: Array
    overlaps: list[Array]

    @property
    def fitting_cosine(self) -> float:
        """For one variance, the mean squared cosine that fitting puts between the scores."""
        if not self.overlaps:
            # 1/df² is exact for a mean. Where few units carry the estimate it could be far too much.
            return min(float(satterthwaite(self.total, self.squares)[0]) ** -2, 0.02)
        lost = sum(np.square(squared_norms(piece)).sum() for piece in self.overlaps)
        pairs = self.total[0] ** 2 - self.squares[0] - lost
        return float((np.sum(self.between) - lost) / pairs) if pairs > 1e-12 * self.total[0] ** 2 else 0.0

    @property
    def between(self) -> Array | float:
        """(k,) sums of the squared inner products."""
        if not self.overlaps:
            return 0.0
        stacked = np.concatenate(self.overlaps).transpose(1, 0, 2)
        gram = stacked.mT @ stacked if stacked.shape[1] > stacked.shape[2] else stacked @ stacked.mT
        return np.einsum("kab,kab->k", gram, gram)


def satterthwaite(total: Array, squares: Array) -> Array:
    """2 (mean)² / variance of a variance estimate, and at least 1."""
    return np.maximum(total**2 / np.where(squares > 0, squares, np.inf), 1)


class Units(ABC):
    """The influence of some independent units on k estimates."""

    #: Before and after the correction. Each row of these scores is a unit.
    raw: Scores
    corrected: Scores

    @property
    @abstractmethod
    def unseen(self) -> Array:
        """(k,) the estimates' squared weights that no residual can show, as where a row has leverage 1."""

    @abstractmethod
    def own_directions(self) -> Array:
        """(b, r) orthonormal directions of the design that one unit settles alone."""

    @abstractmethod
    def carriers(self, together: slice | None = None) -> Carriers:
        """For each estimate's variance, or for the sum of the variances of those `together`."""

    @abstractmethod
    def cross_squares(self) -> float:
        """What `carriers` gives as `squares`, for the covariances between all the estimates."""


class RowUnits(Units):
    """Each row is a unit. Degrees of freedom take O(n), by a bound that is exact for a group's mean."""

    def __init__(self, scores: Scores) -> None:
        self.raw = scores
        self.slack = 1 - squared_norms(scores.basis)
        self.saturated = self.slack < SATURATED
        # A row with leverage 1 has no residual to inflate.
        self.slack[self.saturated] = 1

    @cached_property
    def corrected(self) -> Scores:  # type: ignore[override]
        return self.raw.scaled(self.slack**-0.5)

    @cached_property
    def shares(self) -> Array:
        return np.square(self.raw.hat)

    @property
    def unseen(self) -> Array:
        return np.vecdot(self.shares, self.saturated) if self.saturated.any() else np.zeros(len(self.shares))

    def own_directions(self) -> Array:
        return self.raw.basis[self.saturated]

    def carriers(self, together: slice | None = None) -> Carriers:
        if together is None:
            return self._apart
        slack = self.slack if self.slack.ndim == 1 else self.slack[together]
        return _row_carriers(self.shares[together].sum(axis=0, keepdims=True), slack)

    @cached_property
    def _apart(self) -> Carriers:
        return _row_carriers(self.shares, self.slack)

    @property
    def weighted_carriers(self) -> Carriers:
        """For the rows' weights as they are, not over `roots`."""
        roots = self.raw.roots
        return self._apart if roots is None else _row_carriers(self.shares * roots**2, self.slack)

    def cross_squares(self) -> float:
        return float(self.carriers(slice(None)).squares[0])


def _row_carriers(shares: Array, slack: Array) -> Carriers:
    return Carriers(shares.sum(axis=1), np.vecdot(shares / np.maximum(slack, 0.5), shares), [])


@dataclass(frozen=True)
class ClusterUnits(Units):
    """G clusters of m rows each, padded with zeros.

    Attributes
    ----------
    basis : (G, m, r)
    multipliers, hat : (G, m, k)
    vectors : (k or 1, G, m, D)
    codes : (G,)
    exact : whether degrees of freedom allow for the covariances between clusters, or only bound them
    """

    basis: Array
    multipliers: Array
    hat: Array
    vectors: Array
    codes: Array
    exact: bool

    def _summed(self, multipliers: Array) -> Scores:
        if len(self.vectors) == 1:
            return Scores.of((multipliers.mT @ self.vectors[0]).transpose(1, 0, 2))
        return Scores.of((multipliers.transpose(2, 0, 1)[:, :, None] @ self.vectors)[:, :, 0])

    @cached_property
    def raw(self) -> Scores:  # type: ignore[override]
        return self._summed(self.multipliers)

    @cached_property
    def corrected(self) -> Scores:  # type: ignore[override]
        if self.multipliers is self.hat:
            return self._summed(self._adjusted_hat)
        # Other influences are scaled up by as much as fitting shrinks their linear part.
        squares = np.einsum("gmk,gmk->gk", self.hat, self.hat)
        left = squares - squared_norms(self.hat.mT @ self.basis)
        seen = left > SATURATED * squares
        return self.raw.scaled(np.sqrt(np.where(seen, self._expected[0] / np.where(seen, left, 1), 1)).T)

    @cached_property
    def _leverages(self) -> Array:
        return np.einsum("gmr,gmr->g", self.basis, self.basis)

    @cached_property
    def _excess(self) -> Array:
        """((1 − λ)^(−1/2) − 1) / λ of the smaller of basis · basisᵀ and basisᵀ · basis."""
        basis, largest = self.basis, self._leverages.max()
        gram = basis.mT @ basis if basis.shape[1] > basis.shape[2] else basis @ basis.mT
        if largest < SMALL_LEVERAGE:
            powers = np.arange(1, 1 + np.log(1e-12) / np.log(max(largest, 1e-6)))
            coefficients, identity = np.cumprod(1 - 0.5 / powers), np.eye(gram.shape[1])
            series = coefficients[-1] * identity
            for coefficient in coefficients[-2::-1]:
                series = series @ gram + coefficient * identity
            return series
        values, vectors = np.linalg.eigh(gram)
        roots = np.sqrt(np.maximum(1 - values, SATURATED))
        excess = np.where(1 - values < SATURATED, -1 / values.clip(0.5), 1 / (roots * (1 + roots)))
        return (vectors * excess[:, None]) @ vectors.mT

    def adjusted(self, weights: Array) -> Array:
        """(I − H)^(−1/2) times (G, m, ·) weights, by the pseudo-inverse where that is singular."""
        basis = self.basis
        if basis.shape[1] > basis.shape[2]:
            return weights + basis @ (self._excess @ (basis.mT @ weights))
        return weights + self._excess @ (basis @ (basis.mT @ weights))

    @cached_property
    def _adjusted_hat(self) -> Array:
        return self.adjusted(self.hat)

    @cached_property
    def _overlaps(self) -> Array:
        return self._adjusted_hat.mT @ self.basis

    @cached_property
    def _expected(self) -> tuple[Array, Array]:
        """(G, k) expected squares of the corrected scores, and what fitting took from those."""
        lost = squared_norms(self._overlaps)
        return np.einsum("gmk,gmk->gk", self._adjusted_hat, self._adjusted_hat) - lost, lost

    @property
    def unseen(self) -> Array:
        if self._leverages.max() < 1 - SATURATED:
            return np.zeros(self.hat.shape[2])
        return np.einsum("gmk,gmk->k", self.hat, self.hat) - self._expected[0].sum(axis=0)

    def own_directions(self) -> Array:
        _, strengths, directions = np.linalg.svd(self.basis[self._leverages > 1 - SATURATED], False)
        return directions[1 - strengths**2 < SATURATED]

    def carriers(self, together: slice | None = None) -> Carriers:
        (own, lost), overlaps = self._expected, self._overlaps
        if together is not None:
            own, lost = (part[:, together].sum(axis=1, keepdims=True) for part in (own, lost))
            overlaps = overlaps[:, together].reshape(len(own), 1, -1)
        if self.exact:
            return Carriers(own.sum(axis=0), (own**2 - lost**2).sum(axis=0), [overlaps])
        return Carriers(own.sum(axis=0), (own * (own + np.minimum(lost, own))).sum(axis=0), [])

    def cross_squares(self) -> float:
        lost = self._overlaps @ self._overlaps.mT
        own = self._adjusted_hat.mT @ self._adjusted_hat - lost
        return float(np.vdot(own, own) + (-np.vdot(lost, lost) if self.exact else np.vdot(own, lost)))

    def compressed(self) -> "ClusterUnits":
        """At most r rows a cluster, rotated so that they give the same scores."""
        if self.basis.shape[1] <= self.basis.shape[2]:
            return self
        frame, basis = np.linalg.qr(self.basis)
        hat = frame.mT @ self.hat
        multipliers = hat if self.multipliers is self.hat else frame.mT @ self.multipliers
        return replace(self, basis=basis, multipliers=multipliers, hat=hat, vectors=frame.mT @ self.vectors)


class Totals(Units):
    """Scores that need no correction, on known degrees of freedom. They are made from `parts`, if any."""

    slack = np.ones(1)

    def __init__(self, scores: Scores, df: float, parts: Sequence[Units] = ()) -> None:
        self.raw = self.corrected = scores
        self.df, self._parts = df, parts

    @cached_property
    def _weights(self) -> Array:
        """The estimates' squared weights, which put these units on the scale of any others."""
        return np.sum([units.carriers().total for units in self._parts] or [squared_norms(self.raw.hat)], 0)

    @property
    def unseen(self) -> Array:
        return sum((units.unseen for units in self._parts), np.zeros(len(self.raw.hat)))

    def own_directions(self) -> Array:
        return np.vstack([units.own_directions() for units in self._parts])

    def carriers(self, together: slice | None = None) -> Carriers:
        total = self._weights if together is None else self._weights[together].sum(keepdims=True)
        return Carriers(total, total**2 / self.df, [])

    def cross_squares(self) -> float:
        return float(self._weights @ self._weights / self.df)
