"""Results of `FrechetOLS.fit`."""

from dataclasses import replace
from functools import cached_property, partialmethod
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.core.entries import Entries
from frechetreg.core.rows import Block
from frechetreg.estimators.theta.cross_covariance import Spectrum
from frechetreg.estimators.theta.diagnostics import Theta
from frechetreg.exceptions import InputError, InputTypeError, UnavailableError, warn
from frechetreg.fitting.fit import Fit
from frechetreg.fitting.least_squares import GlobalRule
from frechetreg.fitting.sample import Sample
from frechetreg.inference import multiplicity
from frechetreg.inference.covariance import Covariance
from frechetreg.inference.distances import DistanceTests
from frechetreg.inference.hypotheses import Hypothesis, HypothesisTest, TermTests
from frechetreg.inference.resampling import N_RESAMPLES
from frechetreg.inputs.queries import Queries
from frechetreg.results import constraints, manova
from frechetreg.results.base import Results
from frechetreg.results.coefficients import Coefficients
from frechetreg.results.contrast import Contrast
from frechetreg.results.effects import LINEAR_STEP
from frechetreg.results.linear_findings import LinearFindings
from frechetreg.results.outliers import Influence
from frechetreg.results.prediction import Prediction
from frechetreg.results.residuals import residual_frame
from frechetreg.results.tidy import long_table
from frechetreg.results.uncertain import Interval

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults


class FrechetResults(Results):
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

    fit: Fit[GlobalRule]

    def __init__(self, model: Any, fit: Fit[GlobalRule], covariance: Covariance) -> None:
        super().__init__(model, fit, covariance)
        if self.method == "global":
            return
        if self.theta.cv_errors is not None and not self.theta.rank:
            warn(
                "Cross-validation keeps no direction of Θ, so this is the global fit. A number for tau "
                "forces the denoised estimator; fit_regularized() denoises."
            )
        if self.theta.retains_noise:
            warn(
                f"Θ retains directions beyond the {self.theta.tested_rank} that the rank test finds. They "
                "are noise, so this estimator has no limit and its errors do not shrink with n. Use "
                "method='global'."
            )

    @cached_property
    def findings(self) -> LinearFindings:
        return LinearFindings(self)

    def _why_unmeasured(self) -> str:
        return self.tests.on_coordinates.why_untestable(self.data.index)

    # ---- Coefficients

    @cached_property
    def coefficients(self) -> Coefficients:
        self._check_flat()
        return Coefficients(self.fit, self.sandwich, ["Intercept", *self.data.predictors.names])

    @property
    def _pairs(self) -> pd.MultiIndex:
        levels = [self.coefficients.responses, self.coefficients.terms]
        return pd.MultiIndex.from_product(levels, names=["response", "term"])

    @cached_property
    def bse(self) -> Any:
        """(p, q) standard errors."""
        return self.by_term(self.coefficients.errors.se)

    @cached_property
    def tvalues(self) -> Any:
        """(p, q) coefficients over their errors."""
        return self.by_term(self.coefficients.errors.ratios(self.coefficients.params))

    @cached_property
    def pvalues(self) -> Any:
        """(p, q) two-sided p-values."""
        return self.by_term(self.coefficients.errors.pvalues(self.coefficients.params))

    @cached_property
    def df_params(self) -> Any:
        """(p, q) degrees of freedom of each coefficient's t distribution."""
        return self.by_term(np.broadcast_arrays(*self.coefficients.errors)[1])

    def cov_params(self) -> Any:
        """(q·p, q·p) covariance of the coefficients, indexed by (response, term)."""
        covariance = self.coefficients.covariance()
        return covariance if self.data.index is None else pd.DataFrame(covariance, self._pairs, self._pairs)

    def conf_int(self, alpha: float = 0.05) -> Any:
        """(q·p, 2) pointwise intervals for the coefficients, indexed by (response, term)."""
        params, errors = self.coefficients.params, self.coefficients.errors
        half = errors.critical(alpha) * errors.se
        edges = np.column_stack([(params - half).T.ravel(), (params + half).T.ravel()])
        return edges if self.data.index is None else pd.DataFrame(edges, self._pairs, ["lower", "upper"])

    def conf_band(self, alpha: float = 0.05, seed: int = 0) -> Interval:
        """Edges shaped like `params` that cover a term's coefficients for all responses at once."""
        return Interval(*map(self.by_term, self.coefficients.band(alpha, seed)))

    def tidy(self, adjust: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """One line for each column of the design and distinct entry. The arguments are `Contrast.tidy`'s.

        A curved space has no coefficients, so there the estimates are the entries' slopes at the mean
        predictors, and there is no intercept.
        """
        if not self.space.flat:
            return self.slopes().tidy(adjust, alpha)
        found = self.coefficients
        entries = Entries.at(self.space.distinct_coordinates(), found.responses)
        table = long_table(found.terms, entries.names, *found.of_entries(entries), alpha)
        if adjust is not None:
            pvalues = table["pvalue"].to_numpy().reshape(len(found.terms), -1)
            table["adjusted_pvalue"] = multiplicity.adjusted(
                pvalues, adjust, self.sandwich, found.estimates, found.errors, entries.places
            ).ravel()
        return table

    def slopes(self) -> Contrast:
        """The fit's derivative in each column of the design, at the mean predictors."""
        design, names = self.fit.rule.design, pd.Index(self.data.predictors.names, name="term")
        kept, steps = design.kept[1:], LINEAR_STEP * design.sd[design.kept[1:]] / 2
        moves, index = np.eye(len(kept))[kept] * steps[:, None], None if self.data.index is None else names
        above, below = (
            Prediction(self, Queries(design.mean + side * moves, kept, index)) for side in (1, -1)
        )
        return Contrast(above, below, [np.arange(len(kept))] * 2, names, 2 * steps)

    def t_test(self, r_matrix: Any) -> "ContrastResults":
        """Test linear constraints on the coefficients one by one.

        Parameters
        ----------
        r_matrix : str, array or (array, values)
            Text such as "x1 = x2", or a matrix with p columns, is held for every response in turn.
            Text such as "y1:x1 = y2:x1", or a matrix with q·p columns, can span responses.
        """
        return constraints.t_test(r_matrix, self.coefficients)

    def wald_test(self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True) -> "ContrastResults":
        """Test linear constraints jointly. `r_matrix` is as in `t_test`; the statistic is always a scalar.

        The F allows for the noise in the covariance, as Hotelling's T² does. `use_f` defaults to `use_t`.
        """
        return constraints.wald_test(r_matrix, self.coefficients, self.use_t if use_f is None else use_f)

    f_test = partialmethod(wald_test, use_f=True)

    @property
    def use_t(self) -> bool:
        """Whether intervals and tests use t and F distributions, and not the normal and χ²."""
        return self.covariance.use_t

    @cached_property
    def _overall(self) -> "ContrastResults":
        if not self.space.flat or len(self.coefficients.responses) > 1:
            raise UnavailableError("The overall F is for one numeric response. Use global_test().")
        slopes = np.eye(len(self.coefficients.terms))[~self.coefficients.aliased][1:]
        if not len(slopes):
            raise UnavailableError("There is nothing to test: the model has no predictor.")
        return self.f_test(slopes)

    @property
    def fvalue(self) -> float:
        """For one response, Wald's F for all slopes. `global_test` serves any response."""
        return float(self._overall.statistic)

    @property
    def f_pvalue(self) -> float:
        """Its p-value."""
        return float(self._overall.pvalue)

    def compare_f_test(self, restricted: "FrechetResults") -> tuple[float, float, int]:
        """The classical F, its p-value and its df, for one response under `cov_type="nonrobust"`."""
        if not self.covariance.pooled or len(self.coefficients.responses) > 1:
            raise UnavailableError(
                "compare_f_test is for one response and cov_type='nonrobust'. Use compare_test()."
            )
        test = self.compare_test(restricted)
        return test.statistic / test.df / self.scale, test.pvalue, test.df

    def mv_test(self, hypotheses: Any = None, skip_intercept_test: bool = False) -> manova.MultivariateTests:
        """The four classical MANOVA tests of the global fit, which assume equal variances.

        Parameters
        ----------
        hypotheses : list of (name, L[, M[, C]]), optional
            That L · params · M = C, as in statsmodels. By default, that each term is zero.
        skip_intercept_test : bool
        """
        tested = self.coefficients
        if hypotheses is None:
            columns = {term.name: np.add(term.columns, 1) for term in self.data.predictors.terms}
            columns = columns if skip_intercept_test else {"Intercept": np.array([0]), **columns}
            rows = {name: np.eye(len(tested.terms))[at[~tested.aliased[at]]] for name, at in columns.items()}
            hypotheses = [(name, matrix) for name, matrix in rows.items() if len(matrix)]
        return manova.mv_test(hypotheses, tested, self.tests.on_coordinates)

    # ---- Tests in any space

    @cached_property
    def tests(self) -> TermTests:
        kind = DistanceTests if hasattr(self.space, "squares_among") else TermTests
        return kind(self.fit, self.covariance)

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
            raise UnavailableError(self.sandwich.why_unmeasured())
        method = f"{options[0]}, {self.covariance.assumption(options[0])}"
        method += "; statistic estimated" * tests.estimated(hypothesis)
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
        everything = Hypothesis(list(range(len(self.data.predictors.names))), [])
        null = "the Fréchet mean does not depend on the predictors"
        return self._test(self.tests, everything, null, method, n_resamples, seed)

    def anova(self, method: str = "analytic", n_resamples: int = N_RESAMPLES, seed: Any = 0) -> pd.DataFrame:
        """Type II test of each term: the sum of squares that it adds to the others. See `global_test`.

        `rsquared` is that sum's share of the total.
        """
        terms, tests = self.data.predictors.terms, self.tests
        hypotheses = [Hypothesis.type_two(term, terms) for term in terms]
        pvalues = tests.pvalues(hypotheses, method, n_resamples, seed)
        table = pd.DataFrame(
            {
                "df": np.array([tests.df(hypothesis) for hypothesis in hypotheses], dtype=int),
                "statistic": np.array([tests.statistic(hypothesis) for hypothesis in hypotheses]),
                "pvalue": pvalues,
            },
            index=[term.name for term in terms],
        )
        table["rsquared"] = table["statistic"] / (self._total_squares or np.inf)
        table.attrs["null"] = "the term adds nothing to the others, interactions that contain it aside"
        table.attrs["estimated"] = any(map(tests.estimated, hypotheses))
        return table

    @property
    def _total_squares(self) -> float:
        """About the Fréchet mean; from distances alone, Gower's."""
        sample = self.fit.sample
        if self.space.numeric:
            return sample.total_squares[0] * sample.varies
        weights = sample.block.raw_weights
        if isinstance(self.tests, DistanceTests):
            return weights @ self.tests.squares @ weights / (2 * weights.sum())
        centring = np.eye(len(weights)) - weights / weights.sum()
        return self.space.sum_of_squares(sample.block.points, np.sqrt(weights)[:, None] * centring)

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
        mine, theirs = self.fit.sample.rows, restricted.fit.sample.rows
        if len(mine) != len(theirs):
            raise InputError(
                f"The models were fitted to {len(mine)} and {len(theirs)} rows. "
                "Drop incomplete rows before fitting either."
            )
        space, other, split = self.space, restricted.space, len(restricted.data.predictors.names)
        width = len(self.data.predictors.names)
        same_terms = (
            len({getattr(one.data.predictors.structure, "random", None) for one in (self, restricted)}) == 1
        )

        def side_by_side(large: Block, small: Block) -> Block:
            same_responses = space.holds_same(large.points, other, small.points)
            if not (same_responses and np.array_equal(large.raw_weights, small.raw_weights)):
                raise InputError(
                    "The models differ in their responses, space or weights. Change only the predictors."
                )
            if not (same_terms and np.array_equal(large.exog[:, width:], small.exog[:, split:])):
                raise InputError("The models differ in their effects, lags or baselines. Give both the same.")
            return replace(large, exog=np.hstack([small.exog[:, :split], large.exog]))

        both = mine.paired(theirs, side_by_side)
        sample = replace(self.fit.sample, rows=both)
        tests = self._tests_on(sample)
        if tests.fit.rule.design.rank > self.fit.rule.design.rank:
            raise InputError(
                "The restricted model is not nested in this one. Call compare_test on the larger."
            )
        columns = list(range(split + width))
        hypothesis = Hypothesis(columns[split:], columns[:split])
        return self._test(tests, hypothesis, "the restricted model is right", method, n_resamples, seed)

    def _tests_on(self, sample: Sample) -> TermTests:
        return TermTests(Fit(sample, GlobalRule.learn(sample.coordinates)), self.covariance)

    # ---- Diagnostics

    @cached_property
    def theta(self) -> Theta:
        """Θ diagnostics. Under "global" they show what the threshold would keep; Θ is not in the weights."""
        fit = self.tests.fit
        spectrum = Spectrum.learn(fit.rule.least_squares, fit.sample.coordinates, self.tuning["eps"])
        return Theta(spectrum.thresholded(float(self.tuning["tau"])), self.tests, self.cv_curve, self.by_term)

    @cached_property
    def vif(self) -> Any:
        """(m,) variance inflation factors; NaN for aliased columns."""
        return self.by_column(self.fit.rule.design.variance_inflation(), "vif")

    @cached_property
    def condition_indices(self) -> Array:
        """Largest singular value of the centred, scaled predictors over each one, ascending."""
        return self.fit.rule.design.condition_indices()

    @property
    def condition_number(self) -> float:
        """The largest condition index."""
        return float(self.condition_indices.max(initial=1))

    def get_influence(self) -> Influence:
        """Leverage and Cook's distance of each row."""
        return Influence(self.fit, self.data.index)

    def diagnostics(self) -> pd.DataFrame:
        influence = self.get_influence()
        frame = residual_frame(self.fit, influence.resid_studentized)
        return frame.assign(leverage=influence.hat_matrix_diag, cooks_distance=influence.cooks_distance[0])
