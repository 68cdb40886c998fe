"""Term tests beside effects and past objects: those of least squares on the working rows."""

from functools import cached_property
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, chunks
from frechetreg.estimators.panels.rule import PanelRule
from frechetreg.exceptions import UnavailableError
from frechetreg.fitting.fit import Fit
from frechetreg.fitting.sample import Sample
from frechetreg.inference.covariance import Covariance
from frechetreg.inference.hypotheses import TermTests
from frechetreg.inference.reference import FReference, PairSums, unit_references
from frechetreg.inference.rsquared import ResidualSquares, residual_squares
from frechetreg.inference.significance import NEGLIGIBLE, ClusterSignificance, Significance
from frechetreg.spaces import Euclidean


class PanelTests(TermTests):
    def __init__(self, fit: Fit[PanelRule], covariance: Covariance) -> None:
        self._in_space, self.rule = fit, fit.rule.variant(power=0.5, samples_effects=False)
        super().__init__(Fit(Sample(Euclidean(), self.rule.working), self.rule), covariance)

    @cached_property
    def residual_squares(self) -> ResidualSquares:
        return residual_squares(self._in_space)

    @cached_property
    def on_coordinates(self) -> Significance:
        rule = self.rule
        if rule.past or (rule.levels.rank and not rule.levels.nested_in(rule.working.clusters)):
            return _Matched(rule, rule.working, self.covariance)
        return super().on_coordinates


class _Matched(ClusterSignificance):
    """An F that is matched to the influences, where no flip of signs keeps the null distribution.

    That is so under a fitted β, and where absorbed effects tie each unit's residuals to those of others.
    """

    rule: PanelRule

    @property
    def untestable(self) -> Array:
        return super().untestable[:, : self.rule.design.rank]

    def pvalues(self, spans: list[Array], method: str = "analytic", **resampling: Any) -> Array:
        if method != "analytic":
            raise UnavailableError(
                "Resampling cannot follow lags, baselines, or absorbed effects that cross the clusters. Use "
                "method='analytic'."
            )
        return np.array([self._pvalue(span) if span.size else np.nan for span in map(self._testable, spans)])

    def _pvalue(self, span: Array) -> float:
        rule, estimates = self.rule, self.estimates(span)
        residuals = rule.working_residuals
        squares, rounding = np.vdot(residuals, residuals), NEGLIGIBLE * np.vdot(rule.effects, rule.effects)
        if squares <= rounding:
            return float(rule.explained(span) <= rounding)
        if self.covariance.pooled:
            df, dimension = self.covariance.df_resid, PairSums.of(residuals).dimension()
            weights = np.square(estimates.scores().hat).sum()
            match = FReference(weights * squares / df, span.shape[1] * dimension, df * dimension)
        else:
            match = unit_references(estimates, chunks(len(estimates), 0), self.covariance.dependence)[0][0]
        return match.pvalue(rule.explained(span))
