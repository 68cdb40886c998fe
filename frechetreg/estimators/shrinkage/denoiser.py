"""The default shrunken fit: an average over scalings, filters and ranks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.rows import Block
from frechetreg.estimators.shrinkage import scalings
from frechetreg.estimators.shrinkage.candidates import Blend, Candidates, FoldErrors, HeldOut
from frechetreg.estimators.shrinkage.rule import SpectralRule, Standardised, condensed
from frechetreg.estimators.shrinkage.scalings import Scalings

#: Prior weights. The scalings that learn from the response can overfit, so they must earn their place.
SCALINGS = {"plain": 1.0, "canonical": 2.0, "noise": 1.0, "correlation": 0.1, "slope": 0.02}
SHARPNESSES = {1: 1.0, 2: 0.5}
#: The prior weight of no cut, against 1 for all ranks together.
UNCUT = 2.0
TEMPERATURE = 0.8
#: What each degree of freedom takes off a candidate's log prior.
DF_COST = 0.05
PENALTIES = np.logspace(-12, 8, 41)
#: Penalties reach this factor beyond the components' variances; further out they change nothing.
PENALTY_MARGIN = 50
#: A cut keeps at most this many directions.
MAX_RANK = 20
#: Whitening finds the response's quiet directions, so they need only this share of the pilot's penalty.
CANONICAL_PENALTY = 0.01


@dataclass(frozen=True)
class Denoiser(Candidates):
    """Every scaling with every filter δ²ᵖ/(δ²ᵖ + αᵖ), cut at each rank up to `max_rank` or left uncut.

    Attributes
    ----------
    penalties : the α, from 0
    pilot : the penalty of the ridge fit that ranks the predictors and the response's directions
    variances, nobs : the plain components' variances on all rows, and how many rows; for the prior
    """

    penalties: Array
    pilot: float
    max_rank: int
    variances: Array
    nobs: int

    @classmethod
    def suited_to(cls, training: Standardised) -> "Denoiser":
        variances = training.components.strengths**2
        least, most = variances.min(initial=1) / PENALTY_MARGIN, variances.max(initial=1) * PENALTY_MARGIN
        rank = np.count_nonzero(scalings.principal_axes(training.components.cross, MAX_RANK + 1)[0])
        penalties = np.append(0, PENALTIES[(least < PENALTIES) & (most > PENALTIES)])
        pilot = scalings.pilot_penalty(training)
        return cls(penalties, pilot, max(int(rank) - 1, 0), variances, len(training.exog))

    def grid(self) -> dict[str, Any]:
        ranks = [*range(1, self.max_rank + 1), np.inf]
        return {
            "scaling": list(SCALINGS),
            "sharpness": list(SHARPNESSES),
            "alpha": self.penalties,
            "rank": ranks,
        }

    def _filters(self, variances: Array) -> Array:
        """(..., F, t) for (..., t) variances."""
        powers, penalties = self._settings
        own = variances[..., None, :] ** powers
        return own / (own + penalties)

    @cached_property
    def _settings(self) -> tuple[Array, Array]:
        """(F, 1) each filter's p, and its αᵖ, kept above 0 so that an absent component passes nothing."""
        powers = np.repeat(list(SHARPNESSES), len(self.penalties))[:, None]
        return powers, np.tile(self.penalties, len(SHARPNESSES))[:, None] ** powers + 1e-290

    @cached_property
    def _prior(self) -> Array:
        """(scalings, filters, ranks)."""
        df = self._filters(self.variances).sum(axis=1)
        # At a penalty of rank/n, signal and noise are equally strong. Far from there is less likely.
        odds = self.penalties * self.nobs / max(len(self.variances), 1)
        penalties = (odds / (1 + odds) + 0.02) * (1 / np.sqrt(1 + odds) + 0.1)
        filters = np.outer(list(SHARPNESSES.values()), penalties).ravel()
        filters *= np.exp(-np.minimum(DF_COST * df, 20)) * (1 - df / self.nobs)
        ranks = 1 / np.arange(1, self.max_rank + 1) ** 2
        prior = np.einsum("i,j,k", list(SCALINGS.values()), filters, np.append(ranks / ranks.sum(), UNCUT))
        prior[list(SCALINGS).index("canonical"), :, -1] = 0  # Uncut, it is the plain fit.
        return prior

    def shares(self, errors: FoldErrors, training: Standardised) -> Array:
        """Prior × exp(−n · relative excess error / temperature), hotter where the folds disagree."""
        rounding = 1e-14 * training.total + 1e-290
        by_fold = np.maximum(errors.by_fold, rounding)
        by_fold /= (errors.weights @ by_fold).min()
        means = errors.weights @ by_fold
        best = by_fold[:, [means.argmin()]]
        # A few outlying rows, or dependent ones, make the ranking of candidates less sure than n suggests.
        overall = max(1, 1.5 * self.nobs * errors.standard_error(best)[0] ** 2)
        paired = np.minimum(1 + np.sqrt(self.nobs) * errors.standard_error(by_fold - best) / 2, 3)
        shares = self._prior.ravel() * np.exp(-self.nobs * (means - 1) / (TEMPERATURE * overall * paired))
        return shares / shares.sum()

    def _families(self, training: Standardised) -> Iterator[tuple[Scalings, Array, Array]]:
        """The plain and canonical scalings, then the stretched ones, each with the directions of its cuts."""
        components, penalty = training.components, self.pilot
        plain, crosses = Scalings.plain(components), [components.cross, scalings.whitened_cross(training)]
        penalties = penalty * np.array([[1], [CANONICAL_PENALTY]])
        yield plain, *self._directions(np.array(crosses), plain.variances, penalties)
        stretched = Scalings.stretched(components, penalty)
        yield (
            stretched,
            *self._directions(stretched.rotation.mT @ components.cross, stretched.variances, penalty),
        )

    def _directions(self, cross: Array, variances: Array, penalty: Array | float) -> tuple[Array, Array]:
        """(v, t, max_rank) twice: left = cross · V / σ and right = diag(g) · left.

        Here g is the pilot's ridge filter, and σ and V are the singular values and right vectors of
        diag(√g) · cross. So the first r columns give left · rightᵀ · cross = cross · Vᵣ Vᵣᵀ.
        """
        passed = (variances / (variances + penalty))[:, :, None]
        left = np.zeros((*cross.shape[:2], self.max_rank))
        _, inverses, axes = scalings.principal_axes(np.sqrt(passed) * cross, self.max_rank)
        left[:, :, : axes.shape[2]] = cross @ (axes * inverses[:, None])
        return left, passed * left

    def squares(self, training: Standardised, test: Block) -> Array:
        test, squares = condensed(test), []
        for family, left, right in self._families(training):
            held_out, filters = HeldOut.of(training.components, test, family), self._filters(family.variances)
            found = np.empty((len(left), filters.shape[1], self.max_rank + 1))
            found[:, :, :-1] = held_out.of_ranks(filters, left, right)
            found[:, :, -1] = held_out.of_filters(filters)
            squares.append(found)
        return np.concatenate(squares).ravel()

    def rule(self, training: Standardised, blend: Blend) -> SpectralRule:
        components, size = training.components, len(training.components.strengths)
        transfer, smoother = np.zeros_like(components.axes), np.zeros((size, size))
        # Direction j is in every cut of rank j or more.
        shares = blend.shares.reshape(self._prior.shape)
        keeping = shares[:, :, :-1] @ np.tri(self.max_rank)
        for at, (family, left, right) in zip(
            (slice(2), slice(2, None)), self._families(training), strict=True
        ):
            filters, back = self._filters(family.variances), family.rotation.mT
            uncut, passed = (
                filters.mT @ own[:, :, None] for own in (shares[at, :, -1], shares[at].sum(axis=2))
            )
            gains = filters.mT @ keeping[at] * left @ (right.mT @ back) + uncut * back
            transfer += (family.loadings @ gains).sum(axis=0)
            smoother += (family.rotation @ (passed * back)).sum(axis=0)
        kept = np.pad(keeping.sum(axis=(0, 1)), (0, size)) + shares[:, :, -1].sum()
        return SpectralRule(components, transfer, smoother, kept.clip(0, 1), blend)
