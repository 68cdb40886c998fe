"""Results of `FrechetOLS.fit`."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from frechetreg.arrays import Array
from frechetreg.exceptions import InputError, InputTypeError, UnavailableError
from frechetreg.fitting import Fit
from frechetreg.folds import Folds
from frechetreg.inference.covariance import Covariance
from frechetreg.inference.hypotheses import Hypothesis, HypothesisTest, TermTests
from frechetreg.inference.influence import Fits, View
from frechetreg.inference.resampling import N_RESAMPLES
from frechetreg.inference.sandwich import Sandwich
from frechetreg.results import constraints, manova
from frechetreg.results.base import BaseResults
from frechetreg.results.coefficients import Coefficients
from frechetreg.results.outliers import Influence
from frechetreg.results.prediction import Contrast, Interval
from frechetreg.results.theta import Theta, tune_threshold
from frechetreg.rows import Block
from frechetreg.weights.linear import GlobalRule
from frechetreg.weights.spectrum import Spectrum

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults

    from frechetreg.summary.page import Summary


class FrechetResults(BaseResults):
    """A global, multilabel or denoised fit, with sandwich inference.

    Coefficients exist in flat spaces. They are terms × responses, in the space's coordinates.

    Examples
    --------
    >>> import frechetreg as fr
    >>> results = fr.frechet_ols("bill_length_mm + bill_depth_mm ~ sex", fr.datasets.load_penguins()).fit()
    >>> results.params.round(2)
                 bill_length_mm  bill_depth_mm
    Intercept             42.10          16.43
    sex[T.male]            3.76           1.47
    """

    _fit: Fit[GlobalRule]

    def __init__(
        self,
        model: Any,
        fit: Fit[GlobalRule],
        method: str,
        covariance: Covariance,
        folds: Folds,
        threshold: tuple[float, float | None],
        cv_errors: Array | None = None,
    ) -> None:
        super().__init__(model, fit, method, folds)
        self._covariance, self._threshold, self._cv_errors = covariance, threshold, cv_errors

    def summary(self, alpha: float = 0.05) -> "Summary":
        """The fit on one page, as text, HTML, LaTeX or CSV, with intervals at level 1 − alpha."""
        from frechetreg.summary.linear import summarise

        return summarise(self, alpha)

    @property
    def cov_type(self) -> str:
        return self._covariance.name

    @property
    def df_model(self) -> int:
        """Rank of the design, less the intercept."""
        return self._fit.rule.design.rank - 1

    @cached_property
    def _sandwich(self) -> Sandwich:
        return Sandwich(self._covariance, partial(self._tests.why_untestable, self._data.index))

    def _retuned(self, positions: Array) -> Fit[Any]:
        fit: Fit[Any] = self._fit.refit(positions)
        if self.method != "denoised" or self._cv_errors is None:
            return fit
        spectrum, _ = tune_threshold(fit, self._folds.within(positions))
        return Fit(fit.sample, fit.rule.with_spectrum(spectrum))

    def _estimates(self, exog: Array, anchors: Array, view: View) -> Fits:
        return Fits(
            self._fit, self._fit.rule.design.basis(exog), anchors, view, self._covariance.fixed_weights
        )

    def get_contrast(self, new: Any, reference: Any) -> Contrast:
        """The fits at `new` less those at `reference` (one row, or one for each), with errors and bands."""
        return Contrast(self.get_prediction(new), self.get_prediction(reference))

    # ---- Coefficients

    @cached_property
    def _coefficients(self) -> Coefficients:
        if not self.space.flat:
            raise UnavailableError(
                f"{self.space!r} is not flat, so the fit has no coefficients. "
                "Use get_contrast() for a predictor's effect, and anova() to test it."
            )
        return Coefficients(self._fit, self._sandwich, ["Intercept", *self._data.predictors.names])

    def _by_term(self, values: Array) -> Any:
        if self._data.index is None:
            return values.copy()
        return pd.DataFrame(values, self._coefficients.terms, self._coefficients.responses, copy=True)

    @property
    def _pairs(self) -> pd.MultiIndex:
        levels = [self._coefficients.responses, self._coefficients.terms]
        return pd.MultiIndex.from_product(levels, names=["response", "term"])

    @cached_property
    def params(self) -> Any:
        """(p, q) coefficients, `Intercept` first; NaN for aliased terms."""
        return self._by_term(self._coefficients.params)

    @cached_property
    def bse(self) -> Any:
        """(p, q) standard errors."""
        return self._by_term(self._coefficients.errors.se)

    @cached_property
    def tvalues(self) -> Any:
        """(p, q) coefficients over their errors."""
        return self._by_term(self._coefficients.errors.ratios(self._coefficients.params))

    @cached_property
    def pvalues(self) -> Any:
        """(p, q) two-sided p-values."""
        return self._by_term(self._coefficients.errors.pvalues(self._coefficients.params))

    @cached_property
    def df_params(self) -> Any:
        """(p, q) degrees of freedom of each coefficient's t distribution."""
        return self._by_term(np.broadcast_arrays(*self._coefficients.errors)[1])

    def cov_params(self) -> Any:
        """(q·p, q·p) covariance of the coefficients, indexed by (response, term)."""
        covariance = self._coefficients.covariance()
        return covariance if self._data.index is None else pd.DataFrame(covariance, self._pairs, self._pairs)

    def conf_int(self, alpha: float = 0.05) -> Any:
        """(q·p, 2) pointwise intervals for the coefficients, indexed by (response, term)."""
        params, errors = self._coefficients.params, self._coefficients.errors
        half = errors.critical(alpha) * errors.se
        edges = np.column_stack([(params - half).T.ravel(), (params + half).T.ravel()])
        return edges if self._data.index is None else pd.DataFrame(edges, self._pairs, ["lower", "upper"])

    def conf_band(self, alpha: float = 0.05, seed: int = 0) -> Interval:
        """Edges shaped like `params` that cover a term's coefficients for all responses at once."""
        return Interval(*map(self._by_term, self._coefficients.band(alpha, seed)))

    def t_test(self, r_matrix: Any) -> "ContrastResults":
        """Test linear constraints on the coefficients one by one.

        Parameters
        ----------
        r_matrix : str, array or (array, values)
            Text such as "x1 = x2", or a matrix with p columns, is held for every response in turn.
            Text such as "y1:x1 = y2:x1", or a matrix with q·p columns, can span responses.
        """
        return constraints.t_test(r_matrix, self._coefficients)

    def wald_test(self, r_matrix: Any, use_f: bool = True, scalar: bool = True) -> "ContrastResults":
        """Test linear constraints jointly. `r_matrix` is as in `t_test`; the statistic is always a scalar.

        The F allows for the noise in the covariance, as Hotelling's T² does.
        """
        return constraints.wald_test(r_matrix, self._coefficients, use_f)

    f_test = wald_test

    def mv_test(self, hypotheses: Any = None, skip_intercept_test: bool = False) -> manova.MultivariateTests:
        """The four classical MANOVA tests of the global fit, which assume equal variances.

        Parameters
        ----------
        hypotheses : list of (name, L[, M[, C]]), optional
            That L · params · M = C, as in statsmodels. By default, that each term is zero.
        skip_intercept_test : bool
        """
        tested = self._coefficients
        if hypotheses is None:
            columns = {term.name: np.add(term.columns, 1) for term in self._data.predictors.terms}
            columns = columns if skip_intercept_test else {"Intercept": np.array([0]), **columns}
            rows = {name: np.eye(len(tested.terms))[at[~tested.aliased[at]]] for name, at in columns.items()}
            hypotheses = [(name, matrix) for name, matrix in rows.items() if len(matrix)]
        return manova.mv_test(hypotheses, tested, self._tests.on_coordinates)

    # ---- Tests in any space

    @cached_property
    def _tests(self) -> TermTests:
        return TermTests(self._fit, self._covariance)

    def _test(self, tests: TermTests, hypothesis: Hypothesis, null: str, *options: Any) -> HypothesisTest:
        if not (df := tests.df(hypothesis)):
            raise UnavailableError(
                "There is nothing to test: the model has no predictor that the null lacks."
            )
        pvalue = float(tests.pvalues([hypothesis], *options)[0])
        if np.isnan(pvalue) and not len(tests.on_coordinates.untestable):
            raise UnavailableError(
                "The residuals are too degenerate or extreme to test. Rescale the response."
            )
        if np.isnan(pvalue):
            raise UnavailableError(self._sandwich.why_unmeasured())
        method = f"{options[0]}, {self._covariance.assumption(options[0])}"
        return HypothesisTest(tests.statistic(hypothesis), pvalue, df, null, method)

    def global_test(
        self, method: str = "analytic", n_resamples: int = N_RESAMPLES, seed: Any = 0
    ) -> HypothesisTest:
        """Test that no predictor moves the fit. The statistic is the sum of squares that they explain.

        Like `anova` and `compare_test`, it tests the global fit, whatever estimator was chosen.

        Parameters
        ----------
        method : "analytic", "wild" or "permutation"
            The default gives the wild bootstrap's answer without drawing.
        n_resamples, seed
            For the other two.
        """
        everything = Hypothesis(list(range(len(self._data.predictors.names))), [])
        null = "the Fréchet mean does not depend on the predictors"
        return self._test(self._tests, everything, null, method, n_resamples, seed)

    def anova(self, method: str = "analytic", n_resamples: int = N_RESAMPLES, seed: Any = 0) -> pd.DataFrame:
        """Type II test of each term: the sum of squares that it adds to the others. See `global_test`."""
        terms, tests = self._data.predictors.terms, self._tests
        hypotheses = [Hypothesis.type_two(term, terms) for term in terms]
        table = pd.DataFrame(
            {
                "df": np.array([tests.df(hypothesis) for hypothesis in hypotheses], dtype=int),
                "statistic": np.array([tests.statistic(hypothesis) for hypothesis in hypotheses]),
                "pvalue": tests.pvalues(hypotheses, method, n_resamples, seed),
            },
            index=[term.name for term in terms],
        )
        table.attrs["null"] = "the term adds nothing to the others, interactions that contain it aside"
        return table

    def compare_test(
        self,
        restricted: "FrechetResults",
        method: str = "analytic",
        n_resamples: int = N_RESAMPLES,
        seed: Any = 0,
    ) -> HypothesisTest:
        """Test a nested model, fitted to the same rows, against this one. See `global_test`."""
        if not isinstance(restricted, FrechetResults):
            raise InputTypeError("compare_test takes the results of fit() for a smaller model.")
        mine, theirs = self._fit.sample.rows, restricted._fit.sample.rows
        if len(mine) != len(theirs):
            raise InputError(
                f"The models were fitted to {len(mine)} and {len(theirs)} rows. "
                "Drop incomplete rows before fitting either."
            )
        space, other = self.space, restricted.space

        def side_by_side(large: Block, small: Block) -> Block:
            same_responses = space.holds_same(large.points, other, small.points)
            if not (same_responses and np.array_equal(large.raw_weights, small.raw_weights)):
                raise InputError(
                    "The models differ in their responses, space or weights. Change only the predictors."
                )
            return replace(large, exog=np.hstack([small.exog, large.exog]))

        both = mine.paired(theirs, side_by_side)
        fit = replace(self._fit.sample, rows=both).fit(GlobalRule.learn)
        if fit.rule.design.rank > self._fit.rule.design.rank:
            raise InputError(
                "The restricted model is not nested in this one. Call compare_test on the larger."
            )
        tests = TermTests(fit, self._covariance.on(both, fit.rule.design.rank))
        columns, split = list(range(len(fit.rule.design.origin))), len(restricted._data.predictors.names)
        hypothesis = Hypothesis(columns[split:], columns[:split])
        return self._test(tests, hypothesis, "the restricted model is right", method, n_resamples, seed)

    # ---- Diagnostics

    @cached_property
    def theta(self) -> Theta:
        """Θ diagnostics. Under "global" they show what the threshold would keep; Θ is not in the weights."""
        rule, (tau, eps) = self._fit.rule, self._threshold
        spectrum = Spectrum.learn(rule.least_squares, self._fit.sample.coordinates, eps).thresholded(tau)
        labels: tuple[list[str], list[Hashable] | None] | None = None
        if self._data.index is not None:
            labels = self._data.predictors.names, self._coefficients.responses if self.space.flat else None
        return Theta(spectrum, self._tests, self._cv_errors, labels)

    @cached_property
    def vif(self) -> Any:
        """(m,) variance inflation factors; NaN for aliased columns."""
        inflation = self._fit.rule.design.variance_inflation()
        return (
            inflation
            if self._data.index is None
            else pd.Series(inflation, self._data.predictors.names, name="vif")
        )

    @cached_property
    def condition_indices(self) -> Array:
        """Largest singular value of the centred, scaled predictors over each one, ascending."""
        return self._fit.rule.design.condition_indices()

    @property
    def condition_number(self) -> float:
        """The largest condition index."""
        return float(self.condition_indices.max(initial=1))

    def get_influence(self) -> Influence:
        """Leverage and Cook's distance of each row."""
        return Influence(self._fit, self._data.index)
