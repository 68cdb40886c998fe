"""The default shrunken fit: an average over scalings, filters and ranks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.core.rows import Block
from frechetreg.estimators.shrinkage.candidates import Blend, Candidates, FoldErrors, HeldOut
from frechetreg.estimators.shrinkage.rule import Components, SpectralRule, Standardised
from frechetreg.estimators.shrinkage.scalings import Scaling, importances, pilot_penalty, whitened_signal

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
#: A cut keeps at most this many directions, found among a few more.
MAX_RANK = 20
SEARCHED_DIRECTIONS = 24


@dataclass(frozen=True)
class Denoiser(Candidates):
    """Every scaling with every filter δ²ᵖ/(δ²ᵖ + αᵖ), cut at each rank up to `max_rank` or left uncut.

    Attributes
    ----------
    penalties : the α, from 0
    variances, nobs : the plain components' variances on all rows, and how many rows; for the prior
    """

    penalties: Array
    max_rank: int
    variances: Array
    nobs: int

    @classmethod
    def suited_to(cls, training: Block) -> "Denoiser":
        components = Components.learn(Standardised.of(training))
        variances = components.strengths**2
        least, most = variances.min(initial=1) / PENALTY_MARGIN, variances.max(initial=1) * PENALTY_MARGIN
        signal = np.linalg.eigvalsh(components.signal)
        rank = np.count_nonzero(signal > 1e-13 * signal.max(initial=0))
        penalties = np.append(0, PENALTIES[(least < PENALTIES) & (most > PENALTIES)])
        return cls(penalties, int(np.clip(rank - 1, 0, MAX_RANK)), variances, len(training))

    def grid(self) -> dict[str, Any]:
        ranks = [*range(1, self.max_rank + 1), np.inf]
        return {
            "scaling": list(SCALINGS),
            "sharpness": list(SHARPNESSES),
            "alpha": self.penalties,
            "rank": ranks,
        }

    def _filters(self, variances: Array) -> Array:
        ratios = self.penalties[:, None] / variances
        return 1 / (1 + np.vstack([ratios**power for power in SHARPNESSES]))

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
        rounding = 1e-14 * squared_norms(training.points).sum() + 1e-290
        by_fold = np.maximum(errors.by_fold, rounding)
        by_fold /= (errors.weights @ by_fold).min()
        means = errors.weights @ by_fold
        best = by_fold[:, [means.argmin()]]
        # A few outlying rows, or dependent ones, make the ranking of candidates less sure than n suggests.
        overall = max(1, 1.5 * self.nobs * errors.standard_error(best)[0] ** 2)
        paired = np.minimum(1 + np.sqrt(self.nobs) * errors.standard_error(by_fold - best) / 2, 3)
        shares = self._prior.ravel() * np.exp(-self.nobs * (means - 1) / (TEMPERATURE * overall * paired))
        return shares / shares.sum()

    def _scalings(self, components: Components, training: Standardised) -> list[tuple[Scaling, Array, Array]]:
        """For each scaling its view, (F, t) filters and (F, t, max_rank) directions."""
        penalty, plain = pilot_penalty(components, training), Scaling.plain(components)
        views = {
            name: Scaling.stretched(components, by) for name, by in importances(components, penalty).items()
        }
        scalings = []
        for name in SCALINGS:
            view = views.get(name, plain)
            filters = self._filters(view.strengths**2)
            directions = np.zeros((*filters.shape, self.max_rank))
            if self.max_rank:
                signal = whitened_signal(components, training) if name == "canonical" else components.signal
                found = _directions(_narrowed(view, signal, penalty), filters)[:, :, : self.max_rank]
                directions[:, :, : found.shape[2]] = found
            scalings.append((view, filters, directions))
        return scalings

    def squares(self, training: Standardised, test: Block) -> Array:
        components = Components.learn(training)
        views, filters, directions = zip(*self._scalings(components, training), strict=True)
        parts = zip(HeldOut.of(components, test, views), filters, directions, strict=True)
        return np.ravel(
            [np.column_stack([one.of_ranks(cut), one.of_filters(uncut)]) for one, uncut, cut in parts]
        )

    def rule(self, training: Standardised, blend: Blend) -> SpectralRule:
        components = Components.learn(training)
        size = len(components.strengths)
        transfer, smoother = np.zeros_like(components.axes), np.zeros((size, size))
        shares = blend.shares.reshape(self._prior.shape)
        # Direction j is in every cut of rank j or more.
        keeping = shares[:, :, :-1] @ np.tri(self.max_rank)
        for at, (view, filters, directions) in enumerate(self._scalings(components, training)):
            columns = np.hstack(list(directions * np.sqrt(keeping[at])[:, None]))
            gain = columns @ columns.T + np.diag(shares[at, :, -1] @ filters)
            transfer += view.loadings @ (gain @ view.rotation.T)
            smoother += view.rotation * (shares[at].sum(axis=1) @ filters) @ view.rotation.T
        kept = np.pad(keeping.sum(axis=(0, 1)), (0, size)) + shares[:, :, -1].sum()
        return SpectralRule(components, transfer, smoother, kept.clip(0, 1), blend)


def _narrowed(view: Scaling, signal: Array, penalty: float) -> Array:
    """(t, k) the view's cross-covariance along the directions that the pilot ridge finds strongest."""
    roots = view.strengths / np.sqrt(view.strengths**2 + penalty)
    half = view.rotated(signal) * roots
    squares, vectors = np.linalg.eigh(roots[:, None] * half)
    strongest = np.flatnonzero(squares > 1e-13 * squares.max(initial=0))[-SEARCHED_DIRECTIONS:]
    return half @ (vectors[:, strongest] / np.sqrt(squares[strongest]))


def _directions(cross: Array, filters: Array) -> Array:
    """(F, t, k) √f L, where L holds the left singular vectors of √f · cross, strongest first."""
    filtered = filters[:, :, None] * cross
    squares, right = np.linalg.eigh(cross.T @ filtered)
    squares = np.where(squares > 1e-13 * squares[:, -1:].clip(0), squares, np.inf)
    return (filtered @ (right / np.sqrt(squares)[:, None]))[:, :, ::-1]
