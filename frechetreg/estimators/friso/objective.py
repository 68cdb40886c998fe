"""FRiSO's objective (Tucker, Wu and Müller 2023) and its derivatives in the terms' allowances."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.core.rows import Block
from frechetreg.estimators.shrinkage.rule import Standardised, thin_svd

Projection = Callable[[Array], Array]
#: How far fits are moved towards their responses, as a share of the way, to differentiate a projection.
NUDGE = 1e-6


@dataclass(frozen=True)
class Trial:
    """The objective at one set of allowances.

    Attributes
    ----------
    allowances, gradient : (terms,)
    remainder : (s, s) I less the hat matrix, on the predictors' components
    leftover : (s, s) the cross-covariance that the fit leaves, times its transpose
    pull : (s, s) half the objective's gradient in the fit, times that transpose
    """

    allowances: Array
    value: float
    gradient: Array
    remainder: Array
    leftover: Array
    pull: Array


class Objective:
    """Mean squared distance to a ridge fit whose penalty on each term is the inverse of its allowance.

    A term's columns are made orthonormal, so a factor's baseline has no effect, and share its allowance.
    Without a projection the distance is between coordinates, and a trial never touches the rows.
    """

    def __init__(
        self, training: Standardised, terms: Sequence[Sequence[int]], project: Projection | None = None
    ) -> None:
        self.training, self.terms, self.project = training, terms, project
        self.components, self.total = training.components, training.total
        self.design = self.components.root.copy()
        self.term_of = np.zeros(self.design.shape[1], dtype=int)
        self._whitenings = []
        for number, term in enumerate(terms):
            columns = list(term)
            self.term_of[columns] = number
            if len(columns) > 1:
                _, strengths, axes = thin_svd(self.design[:, columns], len(columns))
                whitening = axes / (strengths * np.sqrt(len(strengths))) @ axes.T
                self.design[:, columns] = self.design[:, columns] @ whitening
                self._whitenings.append((columns, whitening))
        #: Terms that vary.
        self.usable = self._by_term(squared_norms(self.design.T)) > 0
        self._identity = np.eye(len(self.design))
        self._unreachable = max(self.total - np.trace(self.components.signal), 0)

    def _by_term(self, values: Array) -> Array:
        return np.bincount(self.term_of, values, len(self.terms))

    def by_column(self, allowances: Array) -> Array:
        """(..., m) each term's allowance split among its columns."""
        return (allowances / np.bincount(self.term_of))[..., self.term_of]

    def _remainder(self, allowances: Array) -> Array:
        if not len(self.design):
            return self._identity
        system = self.design * allowances[self.term_of] @ self.design.T + self._identity
        return lapack.dposv(system, self._identity)[1]

    def transfer(self, allowances: Array) -> Array:
        """(m, s) as in `SpectralRule`."""
        transfer = (self.design * allowances[self.term_of]).T @ self._remainder(allowances)
        for columns, whitening in self._whitenings:
            transfer[columns] = whitening @ transfer[columns]
        return transfer

    def at(self, allowances: Array) -> Trial:
        remainder = self._remainder(allowances)
        leftover = remainder @ self.components.signal @ remainder
        if self.project is None:
            value, pull = self._unreachable + leftover.trace(), -leftover
        else:
            left = remainder @ self.components.cross
            value, gradient = self._projected(self.project, self.components.cross - left)
            pull = gradient @ left.T
        gradient = 2 * self._by_term(np.vecdot(self.design.T, (remainder @ pull @ self.design).T))
        return Trial(allowances, float(value), gradient, remainder, leftover, pull)

    def hessian(self, trial: Trial, chosen: Array) -> Array:
        """Among the terms at these positions. It takes the projection to have no curvature of its own."""
        members = self.term_of[:, None] == chosen
        columns = members.any(axis=1)
        design, members = self.design[:, columns], 1.0 * members[columns]
        left = trial.remainder @ design
        mixed = left.T @ trial.pull @ design
        pairs = (left.T @ left) * (design.T @ trial.leftover @ design) - (left.T @ design) * (mixed + mixed.T)
        return 2 * members.T @ pairs @ members

    @cached_property
    def _rows(self) -> Block:
        """Scores for predictors, and the responses as given."""
        training, components = self.training, self.components
        scores = training.exog @ (components.axes / components.strengths) / training.roots
        return Block(scores, training.points / training.roots + training.centre, training.roots[:, 0] ** 2)

    def _projected(self, project: Projection, coefficients: Array) -> tuple[float, Array]:
        """The objective, and half its (s, q) gradient in the coefficients on the scores."""

        def sums(block: Block) -> tuple[float, Array]:
            anchors = block.exog @ coefficients
            anchors += self.components.centre
            fitted = project(anchors)
            residuals = block.points - fitted
            value = float(block.raw_weights @ squared_norms(residuals))
            # A projection's derivative is symmetric, so one nudge along the residual gives the gradient.
            residuals *= NUDGE
            residuals += anchors
            return value, block.weighted(block.exog).T @ (fitted - project(residuals)) / NUDGE

        return self._rows.reduce(sums)
