"""Global, term and nested-model tests in any space."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from frechetreg.arrays import Array
from frechetreg.data import Term
from frechetreg.exceptions import check_choice, check_count
from frechetreg.fitting import Fit, Sample
from frechetreg.groups import Grouped, Groups
from frechetreg.inference.covariance import Covariance
from frechetreg.inference.resampling import N_RESAMPLES
from frechetreg.inference.significance import Significance
from frechetreg.rows import Rows
from frechetreg.spaces import Euclidean
from frechetreg.weights.linear import GlobalRule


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


def common_size(sizes: Array) -> int:
    """The size that groups are brought to: the smallest, unless a few are far below the rest."""
    ordered = np.sort(sizes)
    low = ordered[min(max(1, len(sizes) // 20), len(sizes) - 1)]
    return int(ordered[2 * ordered >= low][0])


class TermTests:
    """Tests of the global fit on a sample. Each is reduced to one on flat responses."""

    def __init__(self, fit: Fit[GlobalRule], covariance: Covariance, groups: Grouped | None) -> None:
        self.fit, self.covariance = fit, covariance
        self.groups = groups if groups is not None and np.ptp(groups.sizes) else None
        self._reduced_fits: dict[frozenset[int], Fit[GlobalRule]] = {}

    @cached_property
    def resized(self) -> Sample:
        """Flat responses as the groups would give them at one size, so that size bias is no effect."""
        assert self.groups is not None
        sample, size = self.fit.sample, common_size(self.groups.sizes)
        large = self.groups.sizes >= size
        space, mean = sample.space, None if sample.space.flat else sample.mean_anchor

        def average(groups: Groups) -> Array:
            draws = space.resized_groups(groups, size)
            if mean is not None:
                draws = (space.log(mean, points[None])[0] for points in draws)
            total, count = next(draws), 1
            for points in draws:
                total, count = total + points, count + 1
            return total / count

        averages = self.groups.select(large).by_group(average)
        return Sample(space if space.flat else Euclidean(), sample.block.take(large).with_points(averages))

    @cached_property
    def on_coordinates(self) -> Significance:
        """Tests on the fixed coordinates, or on resized groups."""
        if self.groups is not None:
            return self._significance(self.resized.rows)
        return Significance.of(self.fit.rule.least_squares, self.fit.sample.coordinates, self.covariance)

    def _significance(self, rows: Rows) -> Significance:
        rule = GlobalRule.learn(rows)
        return Significance.of(rule, rows, self.covariance.on(rows, rule.design))

    @property
    def curved(self) -> bool:
        space = self.fit.sample.space
        return space.numeric and not space.flat

    def df(self, hypothesis: Hypothesis) -> int:
        return self.fit.rule.design.added_span(*hypothesis).shape[1]

    def statistic(self, hypothesis: Hypothesis) -> float:
        """The fall in the explained sum of squared distances."""
        if not self.fit.sample.space.flat:
            return self._explained(hypothesis.given + hypothesis.columns) - self._explained(hypothesis.given)
        return self.fit.rule.least_squares.explained(self.fit.rule.design.added_span(*hypothesis))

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
            spans = [tests.rule.design.added_span(*hypothesis) for hypothesis in some]
            return tests.pvalues(spans, method, n_resamples=n_resamples, seed=seed)

        if not self.curved or self.groups is not None:
            return on(self.on_coordinates, hypotheses)
        return np.array([on(self._significance(self._null_residuals(h.given)), [h])[0] for h in hypotheses])

    def _reduced(self, columns: list[int]) -> Fit[GlobalRule]:
        """The global fit on some columns."""
        sample, key = self.fit.sample, frozenset(columns)
        if len(key) == len(self.fit.rule.design.origin) and self.fit.rule.least_squares is self.fit.rule:
            return self.fit
        if key not in self._reduced_fits:
            rows = replace(sample.block, exog=sample.block.exog[:, sorted(key)])
            self._reduced_fits[key] = replace(sample, rows=rows).fit(GlobalRule.learn)
        return self._reduced_fits[key]

    def _fitted(self, columns: list[int]) -> Array:
        sample = self.fit.sample
        if columns:
            return self._reduced(columns).training_anchors
        return np.repeat(sample.mean_anchor, len(sample), axis=0)

    def _explained(self, columns: list[int]) -> float:
        sample = self.fit.sample
        if not columns:
            return 0.0
        fitted = sample.block.with_points(sample.space.project(self._fitted(columns)))
        return float(fitted.raw_weights @ sample.squared_distances(sample.mean_anchor, fitted))

    def _null_residuals(self, given: list[int]) -> Rows:
        """The restricted fit's residuals, carried to the Fréchet mean."""
        sample = self.fit.sample
        space, block = sample.space, sample.block
        if not given:
            return block.with_points(space.log(sample.mean_anchor, block.points[None])[0])
        fitted = self._fitted(given)
        residuals = space.log(fitted, block.points[:, None])[:, 0]
        return block.with_points(space.transport(fitted, sample.mean_anchor[0], residuals))
