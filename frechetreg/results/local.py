"""Results of `FrechetLocal.fit`."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from frechetreg.arrays import Array
from frechetreg.exceptions import UnavailableError
from frechetreg.fitting import Fit
from frechetreg.folds import Folds
from frechetreg.inference.covariance import Covariance
from frechetreg.inference.influence import Fits, View
from frechetreg.inference.sandwich import Sandwich
from frechetreg.results.base import UntestedResults
from frechetreg.results.prediction import Prediction
from frechetreg.results.queries import Queries
from frechetreg.rows import Block
from frechetreg.weights.bandwidth import Search, choose_bandwidth
from frechetreg.weights.design import Design
from frechetreg.weights.kernels import Kernel
from frechetreg.weights.linear import GlobalRule
from frechetreg.weights.local import LocalRule

if TYPE_CHECKING:
    from frechetreg.summary.page import Summary


def tune_bandwidth(block: Block, design: Design, kernel: Kernel, folds: Folds) -> tuple[LocalRule, Search]:
    """The best rule, and the search that found it. By default one row is left out at a time."""
    one_at_a_time = folds.cv is None and folds.labels is None and folds.gap is None
    search = choose_bandwidth(block, design.kept[1:], kernel, None if one_at_a_time else folds)
    return LocalRule(block, search.best, kernel, axes=search.axes), search


class LocalResults(UntestedResults):
    """A local linear fit. Errors, intervals and bands come from the local quadratic fit beside it.

    Attributes
    ----------
    cv_curve : DataFrame or None
        The bandwidths that were tried, and each one's `cv_error`. None if the bandwidth was given.

    Examples
    --------
    >>> import frechetreg as fr
    >>> results = fr.FrechetLocal([0, 1, 4, 9, 16, 25], [0, 1, 2, 3, 4, 5], bandwidth=0.5).fit()
    >>> results.bandwidth, round(results.df_model, 1)
    (0.5, 4.1)
    """

    _fit: Fit[LocalRule]

    def __init__(
        self,
        model: Any,
        fit: Fit[LocalRule],
        covariance: Covariance,
        folds: Folds,
        cv_curve: pd.DataFrame | None,
    ) -> None:
        super().__init__(model, fit, "local linear", folds)
        self._covariance, self.cv_curve = covariance, cv_curve
        self._quadratic = Fit(fit.sample, replace(fit.rule, degree=2))

    def summary(self, alpha: float = 0.05) -> "Summary":
        """The fit on one page, as text, HTML, LaTeX or CSV. `alpha` is for a `Metric` space's balls."""
        from frechetreg.summary.local import summarise

        return summarise(self, alpha)

    @property
    def bandwidth(self) -> Any:
        """In the predictors' own units: a float for one predictor, else one number for each.

        One chosen by cross-validation holds at the predictors' medians. See `bandwidth_at` for elsewhere.
        """
        bandwidth = self._fit.rule.bandwidth
        if len(bandwidth) == 1:
            return float(bandwidth[0])
        if self._data.index is None:
            return bandwidth.copy()
        return pd.Series(bandwidth, index=self._data.predictors.names, name="bandwidth", copy=True)

    def bandwidth_at(self, new: Any = None) -> Any:
        """(k, m) the bandwidths at these rows, in the predictors' units. They widen where rows are sparse."""
        queries = self._queries(new)
        bandwidths = queries.spread(self._fit.rule.bandwidths(queries.exog))
        if queries.index is None:
            return bandwidths
        return pd.DataFrame(bandwidths, index=queries.index, columns=self._data.predictors.names)

    @property
    def kernel(self) -> str:
        return self._fit.rule.kernel.name

    @property
    def cov_type(self) -> str:
        return self._covariance.name

    @cached_property
    def df_model(self) -> float:
        """The smoother's trace, less 1 for the intercept. Past 5,000 rows, estimated from some of them."""
        return self._fit.rule.trace() - 1

    params = property(UntestedResults._refuse)

    def _no_inference(self) -> UnavailableError:
        return UnavailableError(
            "A local fit has no coefficients, contrasts or tests. Use get_prediction() for its bands, or "
            "frechet_ols() with splines for tests."
        )

    def _prediction(self, queries: Queries) -> Prediction:
        return LocalPrediction(self, queries)

    def _retuned(self, positions: Array) -> Fit[Any]:
        if self.cv_curve is None:
            return self._fit.refit(positions)
        sample, kernel = self._fit.sample.select(positions), self._fit.rule.kernel
        block = sample.coordinates.whole("A local fit")
        rule, _ = tune_bandwidth(block, GlobalRule.design_of(block), kernel, self._folds.within(positions))
        return Fit(sample, rule)

    @cached_property
    def _sandwich(self) -> Sandwich:
        return Sandwich(self._covariance, _why_unmeasured)

    def _estimates(self, exog: Array, anchors: Array, view: View) -> Fits:
        return Fits(self._quadratic, exog, anchors, view)


class LocalPrediction(Prediction):
    """Local linear fits, with intervals and errors from the local quadratic ones."""

    _results: LocalResults

    @cached_property
    def _centres(self) -> Array:
        quadratic, exog = self._results._quadratic, self._queries.exog
        centres, known = self._anchors.copy(), quadratic.rule.determines(exog)
        centres[known] = quadratic.anchors(exog[known])
        return centres


def _why_unmeasured() -> str:
    return (
        "Too few rows or clusters lie near some queries to measure the noise, so their errors are "
        "NaN. Widen the bandwidth, or stay within the data."
    )
