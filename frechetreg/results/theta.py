"""Θ diagnostics, and the choice of τ by cross-validation."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.arrays import Array
from frechetreg.fitting import Fit
from frechetreg.folds import Folds
from frechetreg.inference.hypotheses import TermTests
from frechetreg.inference.rank import rank_pvalues
from frechetreg.rows import Block, Rows
from frechetreg.weights.spectrum import Spectrum
from frechetreg.weights.theta import ThetaRule

RANK_TEST_LEVEL = 0.05
#: In a curved space each held-out row costs a solve for each candidate, so only this many a fold are scored.
CURVED_ROWS_SCORED = 50


def tune_threshold(fit: Fit[ThetaRule], folds: Folds) -> tuple[Spectrum, Array]:
    """Θ at the threshold of least held-out error, and the error for each number of directions kept."""
    errors = _held_out_errors(fit, folds)
    return fit.rule.spectrum.keeping(int(errors.argmin())), errors


def _held_out_errors(fit: Fit[ThetaRule], folds: Folds) -> Array:
    """Mean squared held-out distance when Θ keeps 0, 1, ... directions, up to its numerical rank."""
    sample, counts = fit.sample, range(fit.rule.spectrum.numerical_rank + 1)
    totals = np.zeros(len(counts) + 1)
    for train, test in folds:
        training = sample.select(train)
        rule = fit.rule.refit(training.coordinates)
        candidates = [Fit(training, rule.with_spectrum(rule.spectrum.keeping(count))) for count in counts]

        def errors(block: Block, candidates: list[Fit[ThetaRule]] = candidates) -> Array:
            block = block.take(candidates[0].rule.determines(block.exog))
            if not len(block):
                return np.zeros(len(candidates) + 1)
            squares = [one.sample.squared_distances(one.anchors(block.exog), block) for one in candidates]
            return np.array([*squares, np.ones(len(block))]) @ block.raw_weights

        held_out: Rows = sample.rows.select(test)
        totals += (held_out if sample.space.flat else held_out.spaced(CURVED_ROWS_SCORED)).reduce(errors)
    return totals[:-1] / totals[-1] if totals[-1] else np.zeros(len(counts))


class Theta:
    """The thresholded inverse of the cross-covariance C = U diag(σ) Vᵀ of predictors and coordinates.

    Directions are in the order of σ, strongest first.

    Attributes
    ----------
    sigma : C's singular values
    singular_values : Θ's before thresholding, 1/σ; 0 where σ is zero to rounding
    retained : booleans, set where 1/σ ≥ tau
    rank : how many are retained
    tau, eps : the threshold, and what is added to every singular value
    cv_errors : if tau was cross-validated, the mean squared distance for each number of directions kept
    """

    def __init__(self, spectrum: Spectrum, tests: TermTests, cv_errors: Array | None, labels: Any) -> None:
        self._spectrum, self._tests, self._labels = spectrum, tests, labels
        self.sigma, self.singular_values, self.retained = (
            spectrum.sigma.copy(),
            spectrum.inverse,
            spectrum.retained.copy(),
        )
        self.rank, self.tau, self.eps = int(spectrum.retained.sum()), float(spectrum.tau), float(spectrum.eps)
        self.cv_errors = None
        if cv_errors is not None:
            self.cv_errors = pd.Series(cv_errors, name="cv error").rename_axis("directions kept")

    @cached_property
    def matrix(self) -> Any:
        """(m, q) Θ itself."""
        spectrum = self._spectrum
        matrix = spectrum.left * spectrum.values @ spectrum.right.T
        return matrix if self._labels is None else pd.DataFrame(matrix, *self._labels)

    @cached_property
    def rank_pvalues(self) -> Array:
        """For each k, the p-value of "C has rank below k". It counts directions, and belongs to no one σ."""
        return rank_pvalues(self._tests.on_coordinates, len(self.sigma))

    @property
    def tested_rank(self) -> int:
        """The rank that the tests find: how many in a row reject at 5%."""
        return int(np.cumprod(self.rank_pvalues < RANK_TEST_LEVEL).sum())

    @property
    def retains_noise(self) -> bool:
        """Is a direction beyond the tested rank retained?"""
        return bool(self.retained.any() and self.retained[self.tested_rank :].any())

    @property
    def truncation_error(self) -> float:
        """Frobenius norm of what the threshold removes from C's inverse (Lemma 2.7)."""
        return float(np.linalg.norm(self.singular_values[~self.retained]))

    @property
    def condition_number(self) -> float:
        """Of the centred and scaled predictors, aliased ones left out."""
        return float(self._tests.fit.rule.design.condition_indices().max(initial=1))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row a direction."""
        columns = {
            "sigma": self._spectrum.sigma,
            "singular value": self._spectrum.inverse,
            "retained": self._spectrum.retained,
            "rank p-value": self.rank_pvalues,
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(1, len(self.sigma) + 1, name="direction"))

    def __repr__(self) -> str:
        kept = f"{self.rank} of {len(self.sigma)} directions retained"
        return f"Θ: {kept}, τ = {self.tau:.4g}, ε = {self.eps:.3g}\n{self.table}"
