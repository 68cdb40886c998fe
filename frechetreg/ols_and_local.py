"""Models whose `fit` has one family of estimators in mind: least squares, or local fits."""

from copy import copy
from typing import Any, Self

from frechetreg.estimators.friso.stability import StabilitySelection, select_stable
from frechetreg.estimators.local.estimator import Local
from frechetreg.exceptions import check_choice
from frechetreg.fitting.estimator import is_cv
from frechetreg.model import FrechetModel
from frechetreg.results.base import Results
from frechetreg.results.friso_path import FrisoPath, friso_path
from frechetreg.results.linear import FrechetResults
from frechetreg.spaces import Space
from frechetreg.spaces.base import MAXITER


class FrechetOLS(FrechetModel):
    """Global Fréchet regression on arrays. The arguments are `FrechetModel`'s.

    Examples
    --------
    >>> import frechetreg as fr
    >>> fr.FrechetOLS([[0, 1], [1, 3], [2, 5], [3, 7]], [0, 1, 2, 3]).fit().predict([[4]]).round(6)
    array([[4., 9.]])
    """

    def fit(  # type: ignore[override]
        self,
        method: str = "global",
        *,
        tau: float | str | None = None,
        eps: float | None = None,
        **options: Any,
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
        **options
            `cov_type`, `cov_kwds`, the folds and the solver's limits, as in `FrechetModel.fit`.
        """
        check_choice("method", method, ("global", "multilabel", "denoised"))
        options |= {} if tau is None else {"tau": tau}
        return super().fit(method, eps=eps, **options)

    def fit_regularized(self, method: str = "spectral", **options: Any) -> Results:
        """Fit with shrinkage, for predictors that are many, collinear or weak.

        Parameters
        ----------
        method : "spectral", "ridge", "pcr" or "friso"
            The default filters the predictors' components and the cross-covariance's directions, and
            averages the filters by their cross-validated error. "friso" selects terms.
        **options
            `alpha` for "ridge", `n_components` for "pcr" or `budget` for "friso", each "cv" by default; and
            `cv`, `groups`, `gap`, `seed`, `tol` and `maxiter`, as in `FrechetModel.fit`.
        """
        check_choice("method", method, ("spectral", "ridge", "pcr", "friso"))
        tuned = [name for name in ("alpha", "n_components", "budget") if is_cv(options.get(name))]
        return super().fit(method, **{name: value for name, value in options.items() if name not in tuned})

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
        return friso_path(self.data, self._sample(maxiter=maxiter), budgets)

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
        return select_stable(
            self._sample(), n_terms, budget, threshold, n_pairs, self.data.labels(groups), seed
        )


class FrechetLocal(FrechetModel):
    """Local linear Fréchet regression on arrays, for one to four predictors.

    Parameters
    ----------
    endog, exog, space, weights, missing
        As in `FrechetModel`.
    bandwidth, kernel
        As in `Local`.
    **folds
        `cv`, `groups`, `gap` and `seed`: defaults for `fit`.

    Examples
    --------
    >>> import numpy as np, frechetreg as fr
    >>> x = np.linspace(0, 3, 100)
    >>> directions = np.column_stack([np.cos(x), np.sin(x)])
    >>> fr.FrechetLocal(directions, x, "sphere", bandwidth=0.3).fit().predict([[1.0]]).round(3)
    array([[0.54 , 0.841]])
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        space: Space | str = "euclidean",
        *,
        weights: Any = None,
        missing: str = "raise",
        **settings: Any,
    ) -> None:
        super().__init__(endog, exog, space, weights=weights, missing=missing)
        self._configured(**settings)

    def _configured(
        self,
        bandwidth: Any = "cv",
        kernel: str = "gaussian",
        cv: Any = None,
        groups: Any = None,
        gap: Any = None,
        seed: Any = 0,
    ) -> Self:
        checked = Local(bandwidth, kernel).checked(self._sample())
        self.data.labels(groups)
        self._estimator = Local("cv" if checked is None else checked, kernel)
        self._folds = {"cv": cv, "groups": copy(groups), "gap": gap, "seed": seed}
        return self

    def fit(self, **options: Any) -> Results:  # type: ignore[override]
        """Choose the bandwidth if need be, and fit the model. The options are those of `FrechetModel.fit`."""
        given = {name: value for name, value in options.items() if value is not None}
        return super().fit(self._estimator, **self._folds | given)


def frechet_ols(
    formula: str,
    data: Any,
    space: Space | str = "euclidean",
    *,
    by: Any = None,
    weights: Any = None,
    reading_weights: Any = None,
    time: Any = None,
    panel: Any = None,
    missing: str = "drop",
) -> FrechetOLS:
    """Global Fréchet regression from a formula. The arguments are `frechet_model`'s.

    Examples
    --------
    >>> import frechetreg as fr
    >>> model = fr.frechet_ols("bill_length_mm + bill_depth_mm ~ species + sex", fr.datasets.load_penguins())
    >>> round(model.fit().rsquared, 2)
    0.82
    """
    return FrechetOLS._from_formula(
        formula,
        data,
        space,
        by=by,
        weights=weights,
        reading_weights=reading_weights,
        time=time,
        panel=panel,
        missing=missing,
    )


def frechet_local(
    formula: str,
    data: Any,
    space: Space | str = "euclidean",
    *,
    by: Any = None,
    weights: Any = None,
    reading_weights: Any = None,
    missing: str = "drop",
    **settings: Any,
) -> FrechetLocal:
    """Local linear Fréchet regression from a formula. See `frechet_model` and `FrechetLocal`.

    Examples
    --------
    >>> import frechetreg as fr
    >>> penguins = fr.datasets.load_penguins()
    >>> results = fr.frechet_local("bill_length_mm + bill_depth_mm ~ flipper_length_mm", penguins).fit()
    >>> results.predict({"flipper_length_mm": [190, 220]}).round()
       bill_length_mm  bill_depth_mm
    0            40.0           18.0
    1            48.0           15.0
    """
    model = FrechetLocal._from_formula(
        formula, data, space, by=by, weights=weights, reading_weights=reading_weights, missing=missing
    )
    return model._configured(**settings)
