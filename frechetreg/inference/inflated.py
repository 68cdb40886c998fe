"""Weighted least squares whose weights were learned from its residuals, as an M-estimator's are."""

from dataclasses import dataclass, replace
from typing import Any

from frechetreg.core.arrays import Array
from frechetreg.core.rows import Block
from frechetreg.fitting.least_squares import GlobalRule
from frechetreg.fitting.scores import Scores
from frechetreg.inference.hypotheses import TermTests
from frechetreg.inference.significance import Significance


@dataclass(frozen=True)
class InflatedRule(GlobalRule):
    """Residuals are multiplied by `inflation`, mean(w) / mean(ψ′). That makes them Huber's
    pseudo-residuals, on which the sandwich and tests of least squares are the M-estimator's."""

    inflation: float

    @staticmethod
    def of(rule: GlobalRule, inflation: float) -> "InflatedRule":
        return InflatedRule(rule.design, rule.offset, rule.effects, inflation)

    def residuals(self, block: Block, basis: Array, columns: slice = slice(None)) -> Array:
        return self.inflation * super().residuals(block, basis, columns)

    def influences(self, functionals: Array, training: Block, tangents: Array) -> Scores:
        scores = super().influences(functionals, training, tangents)
        return replace(scores, vectors=self.inflation * scores.vectors)


class InflatedTests(TermTests):
    fit: Any

    def _restricted(self, given: list[int]) -> Significance:
        tests = super()._restricted(given)
        return Significance.of(
            InflatedRule.of(tests.rule, self.fit.rule.inflation), tests.rows, self.covariance
        )
