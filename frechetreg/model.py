"""Global Fréchet regression models, from a formula or from arrays."""

import sys
from collections import ChainMap
from typing import Any, Self

import numpy as np

from frechetreg.arrays import Array, is_dask
from frechetreg.data import ModelData
from frechetreg.exceptions import InputError, check_choice, check_number, warn
from frechetreg.fitting import Fit, Sample
from frechetreg.folds import DEFAULT_FOLDS, Folds
from frechetreg.formula import read_formula
from frechetreg.inference.covariance import Covariance, choose_covariance
from frechetreg.inputs import read_arrays
from frechetreg.results.friso import FrisoPath, FrisoResults, friso_path
from frechetreg.results.friso_stability import StabilitySelection, select_stable
from frechetreg.results.linear import FrechetResults
from frechetreg.results.regularized import RegularizedResults
from frechetreg.results.regularized_recipe import Recipe
from frechetreg.results.theta import tune_threshold
from frechetreg.spaces import Space, as_space
from frechetreg.spaces.base import MAXITER, TOL, check_solver
from frechetreg.weights.linear import GlobalRule
from frechetreg.weights.spectrum import Spectrum
from frechetreg.weights.theta import ThetaRule


def caller_scope() -> ChainMap[str, Any]:
    """The names visible where the function that calls this one was called."""
    frame = sys._getframe(2)
    return ChainMap(frame.f_locals, frame.f_globals)


class Model:
    """Responses in a space and their predictors, validated and copied."""

    _takes_dask = False

    def __init__(
        self,
        endog: Any,
        exog: Any,
        space: Space | str = "euclidean",
        *,
        weights: Any = None,
        missing: str = "raise",
    ) -> None:
        read = read_arrays
        if self._takes_dask and any(map(is_dask, (exog, *(endog if type(endog) is tuple else [endog])))):
            from frechetreg.partitioned import read_dask_arrays as read  # type: ignore[assignment]
        self.data = read(endog, exog, as_space(space), weights=weights, missing=missing)

    @classmethod
    def _of(cls, data: ModelData) -> Self:
        model = cls.__new__(cls)
        model.data = data
        return model

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {self.data.response} in {self.space!r}, {len(self.data.rows):,} rows>"
        )

    @property
    def space(self) -> Space:
        """The response space, sized for the data."""
        return self.data.space

    @property
    def exog_names(self) -> list[str]:
        """The design's columns, the intercept first."""
        return ["Intercept", *self.data.predictors.names]

    @property
    def endog_names(self) -> list[Any]:
        """The response's entries."""
        return self.space.entry_names()

    @property
    def exog(self) -> Array:
        """(n, p) a copy of the design for the rows that were kept, the intercept first."""
        exog = self.data.rows.whole("exog").exog
        return np.column_stack([np.ones(len(exog)), exog])

    @property
    def endog(self) -> Any:
        """A copy of the responses for the rows that were kept; under `by`, one object a group."""
        points = self.data.rows.whole("endog").points
        return self.space.assemble(self.space.decode(points.copy()), self.data.index)

    def _sample(self, tol: float, maxiter: int, clusters: Any = None) -> Sample:
        check_solver(tol, maxiter)
        rows = self.data.rows
        return Sample(self.space, rows if clusters is None else rows.with_clusters(clusters), tol, maxiter)

    def _take_clusters(self, options: dict[str, Any]) -> Any:
        """A cluster label for each row, or None. The covariance's `options` keep only that there are some."""
        clusters = self.data.labels(options.get("groups"))
        if clusters is not None:
            options["groups"] = True
        return clusters

    def _folds(
        self, covariance: Covariance, clusters: Any, cv: Any, labels: Any, gap: int | None, seed: Any
    ) -> Folds:
        """Folds that respect the covariance's clusters and lags, unless `labels` or `gap` is given."""
        gap = covariance.maxlags if gap is None else gap
        labels = clusters if labels is None else labels
        return Folds(len(self.data.rows), cv, labels, gap, seed, self.data.in_order)


def warn_of_idle_groups() -> None:
    """For `groups` given to a fit that has nothing to tune and no clusters."""
    warn(
        "groups only sets the folds of cross-validation, so these errors are not clustered. For clustered "
        "errors use cov_type='cluster' and cov_kwds={'groups': ...}."
    )


class FrechetOLS(Model):
    """Global Fréchet regression on arrays.

    Parameters
    ----------
    endog : n objects
        In the form that the space takes, such as (n, q) vectors or (n, d, d) matrices.
    exog : (n, m) array or frame
        There is always an intercept; a constant column is taken as that intercept.
    space : Space or its lower-case name
    weights : (n,) array, optional
        Case weights, as in weighted least squares.
    missing : "raise" or "drop"
        What to do with incomplete rows.

    Examples
    --------
    >>> import frechetreg as fr
    >>> fr.FrechetOLS([[0, 1], [1, 3], [2, 5], [3, 7]], [0, 1, 2, 3]).fit().predict([[4]]).round(6)
    array([[4., 9.]])
    """

    _takes_dask = True

    def fit(
        self,
        method: str = "global",
        *,
        tau: float | str | None = None,
        eps: float | None = None,
        cov_type: str = "robust",
        cov_kwds: dict[str, Any] | None = None,
        tol: float = TOL,
        maxiter: int = MAXITER,
        cv: Any = DEFAULT_FOLDS,
        groups: Any = None,
        gap: int | None = None,
        seed: Any = 0,
    ) -> FrechetResults:
        """Fit the model.

        Parameters
        ----------
        method : "global", "multilabel" or "denoised"
            Only "global" estimates the conditional Fréchet mean. The others are the paper's ζ̂ and Λ̂.
        tau : float or "cv", optional
            Θ keeps the directions with 1/σ ≥ tau. By default "cv" under "denoised", and 0 otherwise.
        eps : float, optional
            Added to each of Θ's singular values; by default 1e-8/σ₁.
        cov_type : str
            "robust", "cluster" or "HAC", which hold their level in small samples; or the textbook's
            "HC0" to "HC3", "CR1", "HAC" with `maxlags`, "nonrobust", "bootstrap" or "fixed_weights".
        cov_kwds : dict, optional
            `groups` for "cluster" and "CR1"; `maxlags` for "HAC"; `groups`, `n_resamples`, `seed` and
            `n_jobs` for "bootstrap".
        tol, maxiter
            When the solver stops, in a curved space.
        cv, groups, gap, seed
            The folds for tau="cv", as in `FrechetResults.cv_error`. The first three become the results'
            defaults. `groups` does not cluster the errors: `cov_type` does.

        Returns
        -------
        FrechetResults
        """
        check_choice("method", method, ("global", "multilabel", "denoised"))
        tau, eps = _threshold(method, tau, eps)
        kind, name, options = choose_covariance(cov_type, cov_kwds)
        if kind.pooled and not (self.space.flat and method == "global"):
            raise InputError("cov_type='nonrobust' needs a flat space and method='global'. Use 'robust'.")
        clusters = self._take_clusters(options)
        sample = self._sample(tol, maxiter, clusters)

        fit = sample.fit(GlobalRule.learn)
        design = fit.rule.design
        if design.rank >= len(sample) and len(sample) > 1:
            raise InputError(
                f"The design has rank {design.rank} with the intercept, on {len(sample)} rows, which leaves "
                "nothing to estimate the noise from. Use fit_regularized(), or fewer predictors."
            )
        if len(sample) == 1:
            raise InputError("Only one row is left, and a regression needs at least two. Give more rows.")
        covariance = kind(name, options, sample.rows, design.rank)
        folds = self._folds(covariance, clusters, cv, self.data.labels(groups), gap, seed)
        if groups is not None and clusters is None and tau is not None:
            warn_of_idle_groups()

        cv_errors = None
        if method != "global" or tau is None:
            spectrum = Spectrum.learn(fit.rule, sample.coordinates, eps)
            rule = ThetaRule.on(fit.rule, spectrum, sample.coordinates)
            if tau is None:
                tuned, cv_errors = tune_threshold(Fit(sample, rule), folds)
                tau = tuned.tau
            if method != "global":
                fit = Fit(sample, rule.with_spectrum(spectrum.thresholded(tau)))

        fit.solve_once(design.mean)
        results = FrechetResults(self, fit, method, covariance, folds, (tau, eps), cv_errors)
        if method != "global":
            _warn_about_theta(results)
        return results

    def fit_regularized(
        self,
        method: str = "spectral",
        *,
        alpha: float | str = "cv",
        n_components: int | str = "cv",
        budget: float | str = "cv",
        cv: Any = DEFAULT_FOLDS,
        groups: Any = None,
        gap: int | None = None,
        seed: Any = 0,
        tol: float = TOL,
        maxiter: int = MAXITER,
    ) -> RegularizedResults:
        """Fit with shrinkage, for predictors that are many, collinear or weak.

        Parameters
        ----------
        method : "spectral", "ridge", "pcr" or "friso"
            The default filters the predictors' components and the cross-covariance's directions, and
            averages the filters by their cross-validated error. "friso" selects terms.
        alpha : float or "cv"
            For "ridge": what is added to the diagonal of the predictors' correlation matrix.
        n_components : int or "cv"
            For "pcr": how many principal components of the scaled predictors to keep.
        budget : float or "cv"
            For "friso": the sum of the terms' allowances; see `friso_path`.
        cv, groups, gap, seed
            The folds, as in `cv_error`. The first three become the results' defaults.
        tol, maxiter
            When the solver stops, in a curved space.

        Returns
        -------
        RegularizedResults
            Under "friso" they also have `budget`, `allowances` and `selected`.
        """
        terms = self.data.predictors.terms
        recipe = Recipe.checked(method, terms, alpha=alpha, n_components=n_components, budget=budget)
        kind = FrisoResults if method == "friso" else RegularizedResults
        folds = Folds(len(self.data.rows), cv, self.data.labels(groups), gap, seed, self.data.in_order)
        return kind(self, self._sample(tol, maxiter), recipe, folds)

    def friso_path(self, budgets: Any, *, maxiter: int = MAXITER) -> FrisoPath:
        """Select terms by FRiSO (Tucker, Wu and Müller 2023) at each of several budgets.

        Each term gets an allowance, the inverse of its ridge penalty. They sum to the budget and minimise
        the mean squared distance from responses to fits; in a curved space, between fixed coordinates.

        Parameters
        ----------
        budgets : (k,) numbers
            An allowance of 1 halves the slope of a predictor that is uncorrelated with the others.
        maxiter : int
            Most Newton steps for one budget.

        Returns
        -------
        FrisoPath
            With `allowances` (k, m), `objective` (k,) and `selected`.

        Examples
        --------
        >>> import frechetreg as fr
        >>> formula = "bill_length_mm + bill_depth_mm ~ species + island + sex"
        >>> fr.frechet_ols(formula, fr.datasets.load_penguins()).friso_path([0.2, 10]).selected
        [['species'], ['species', 'sex']]
        """
        return friso_path(self.data, self._sample(TOL, maxiter), budgets)

    def stability_selection(
        self,
        n_terms: int | None = None,
        *,
        budget: float | None = None,
        threshold: float = 0.9,
        n_pairs: int = 50,
        groups: Any = None,
        seed: Any = 0,
    ) -> StabilitySelection:
        """Keep the terms that FRiSO picks in most random halves of the data, on unprojected coordinates.

        Parameters
        ----------
        n_terms : int, optional
            Each half picks the first this many terms on its path. By default, as many as keeps the
            expected number of false selections within 1.
        budget : float, optional
            Instead, each half picks the terms that are in at this budget.
        threshold : float
            The share of halves that must pick a term; above 0.5.
        n_pairs : int
            How many times the rows are split into two halves.
        groups : column name or array, optional
            Rows that stay in the same half.
        seed : int

        Returns
        -------
        StabilitySelection
            With `selected`, `probabilities` and `error_bound`.
        """
        block = self._sample(TOL, MAXITER).coordinates.whole("stability_selection")
        terms = self.data.predictors.terms
        return select_stable(
            block, terms, n_terms, budget, threshold, n_pairs, self.data.labels(groups), seed
        )


def _threshold(method: str, tau: Any, eps: Any) -> tuple[float | None, float | None]:
    """Checked values, with None for a tau to cross-validate."""
    if eps is not None:
        check_number("eps", eps, closed=True)
    by_cv = isinstance(tau, str) and tau == "cv"
    if tau is not None and not by_cv:
        check_number("tau", tau, closed=True)
    if method == "multilabel":
        if tau or eps:
            warn("method='multilabel' has no threshold, so tau and eps are ignored. Use method='denoised'.")
        return 0.0, 0.0
    return (None if by_cv or (tau is None and method == "denoised") else float(tau or 0)), eps


def _warn_about_theta(results: FrechetResults) -> None:
    theta = results.theta
    if theta.cv_errors is not None and not theta.rank:
        warn(
            "Cross-validation keeps no direction of Θ, so this is the global fit. A number for tau forces "
            "the denoised estimator; fit_regularized() denoises."
        )
    if theta.retains_noise:
        warn(
            f"Θ retains directions beyond the {theta.tested_rank} that the rank test finds. They are "
            "noise, so this estimator has no limit and its errors do not shrink with n. Use method='global'."
        )


def frechet_ols(
    formula: str,
    data: Any,
    space: Space | str = "euclidean",
    *,
    by: Any = None,
    weights: Any = None,
    missing: str = "drop",
) -> FrechetOLS:
    """Global Fréchet regression from a formula.

    Parameters
    ----------
    formula : str
        Such as "y1 + y2 ~ x1 + x2" or 'cols("q_*") ~ x'.
    data : pandas, polars or Dask frame, or dict of columns
    space : Space or its lower-case name
    by : column name, list of names or array, optional
        For long data: each group of readings becomes one object, and one row of the model.
    weights : column name or array, optional
        Case weights, as in weighted least squares.
    missing : "drop" or "raise"
        What to do with incomplete rows.

    Returns
    -------
    FrechetOLS

    Examples
    --------
    >>> import frechetreg as fr
    >>> model = fr.frechet_ols("bill_length_mm + bill_depth_mm ~ species + sex", fr.datasets.load_penguins())
    >>> round(model.fit().rsquared, 2)
    0.82
    """
    scope, read = caller_scope(), read_formula
    if is_dask(data):
        from frechetreg.partitioned import read_dask_formula as read  # type: ignore[assignment]
    return FrechetOLS._of(
        read(formula, data, as_space(space), by=by, weights=weights, missing=missing, scope=scope)
    )
