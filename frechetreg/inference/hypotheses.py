"""Global, term and nested-model tests in any space."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.exceptions import check_choice, check_count
from frechetreg.fitting.fit import Fit
from frechetreg.fitting.least_squares import GlobalRule
from frechetreg.fitting.sample import Term
from frechetreg.inference.covariance import Covariance
from frechetreg.inference.geodesic import geodesic_residuals
from frechetreg.inference.resampling import N_RESAMPLES
from frechetreg.inference.rsquared import ResidualSquares, residual_squares
from frechetreg.inference.significance import Significance


@dataclass(frozen=True)
class HypothesisTest:
    """The outcome of a test.

    Attributes
    ----------
    statistic, pvalue : float
    df : how many columns of the design, or constraints, are tested
    null : the null hypothesis, in words
    method : how the p-value was found, and what it takes the rows to be
    """

    statistic: float
    pvalue: float
    df: int
    null: str
    method: str

    def __repr__(self) -> str:
        return (
            f"H0: {self.null}\n"
            f"statistic = {self.statistic:.6g}, df = {self.df}, p-value = {self.pvalue:.4g} ({self.method})"
        )


class Hypothesis(NamedTuple):
    """The design's `columns` add nothing to those `given`."""

    columns: list[int]
    given: list[int]

    @classmethod
    def type_two(cls, term: Term, terms: Sequence[Term]) -> "Hypothesis":
        """A term after all others, except the interactions that contain it."""
        others = (other for other in terms if other is not term and not term.factors < other.factors)
        return cls(list(term.columns), [column for other in others for column in other.columns])


class TermTests:
    """Tests of the global fit on a sample. Each is reduced to one on flat responses."""

    def __init__(self, fit: Fit[GlobalRule], covariance: Covariance) -> None:
        self.fit, self.covariance = fit, covariance
        self._restricted_rules: dict[frozenset[int], GlobalRule] = {}

    @cached_property
    def on_coordinates(self) -> Significance:
        """Tests on the fixed coordinates."""
        return Significance.of(self.fit.rule.least_squares, self.fit.sample.coordinates, self.covariance)

    @property
    def curved(self) -> bool:
        space = self.fit.sample.space
        return space.numeric and not space.flat

    def _span(self, hypothesis: Hypothesis) -> Array:
        return self.fit.rule.design.added_span(*hypothesis)

    def df(self, hypothesis: Hypothesis) -> int:
        return self._span(hypothesis).shape[1]

    def statistic(self, hypothesis: Hypothesis) -> float:
        """The sum of squares that the tested columns explain.

        In a flat space it is the fall in the unprojected fits' residual squares, and from distances Gower's.
        In a curved space it is the total less `ssr` for the whole design, and otherwise the fall in the
        squares of the residuals that the p-value uses.
        """
        sample, rule, span = self.fit.sample, self.fit.rule.least_squares, self._span(hypothesis)
        if sample.space.flat:
            return rule.explained(span)
        if not self.curved:
            return sample.space.sum_of_squares(
                sample.block.points, rule.functional_weights(span.T, sample.block)
            )
        if span.shape[1] < rule.design.rank - 1:
            known = self._restricted_rules.get(frozenset(hypothesis.given))
            return (known or self._restricted(hypothesis.given).rule).explained(span)
        return max(sample.total_squares[0] - self.residual_squares.value, 0.0)

    @cached_property
    def residual_squares(self) -> ResidualSquares:
        """Of the global fit."""
        rule = self.fit.rule.least_squares
        return residual_squares(self.fit if rule is self.fit.rule else Fit(self.fit.sample, rule))

    def estimated(self, hypothesis: Hypothesis) -> bool:
        """Whether the statistic comes from a sample of the fits. The p-value never does."""
        whole = self.curved and self.df(hypothesis) == self.fit.rule.design.rank - 1
        return whole and self.residual_squares.solves > 0

    def pvalues(
        self,
        hypotheses: list[Hypothesis],
        method: str = "analytic",
        n_resamples: int = N_RESAMPLES,
        seed: Any = 0,
    ) -> Array:
        check_choice("method", method, ("analytic", "wild", "permutation"))
        check_count("n_resamples", n_resamples, 1)

        def on(tests: Significance, some: list[Hypothesis]) -> Array:
            return tests.pvalues(list(map(self._span, some)), method, n_resamples=n_resamples, seed=seed)

        if not self.curved:
            return on(self.on_coordinates, hypotheses)
        return np.array([on(self._restricted(one.given), [one])[0] for one in hypotheses])

    def _restricted(self, given: list[int]) -> Significance:
        """Tests on the residuals of the geodesic fit to some columns, carried to the Fréchet mean."""
        rows = self.fit.sample.block.with_points(geodesic_residuals(self.fit.sample, sorted(given)))
        rule = self._restricted_rules[frozenset(given)] = GlobalRule.learn(rows)
        return Significance.of(rule, rows, self.covariance)
