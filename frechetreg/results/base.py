"""What the results of every estimator share: fitted objects, residuals and measures of fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from frechetreg.arrays import Array, check_size, is_dask, refuse_dask
from frechetreg.data import ModelData
from frechetreg.exceptions import UnavailableError, listing, warn
from frechetreg.fitting import Fit
from frechetreg.folds import Folds
from frechetreg.inference.influence import Fits, View
from frechetreg.inference.sandwich import Sandwich
from frechetreg.results.plots import Plots
from frechetreg.results.prediction import Prediction
from frechetreg.results.queries import Queries
from frechetreg.rows import Block
from frechetreg.spaces import Space

if TYPE_CHECKING:
    from frechetreg.summary.page import Summary


class BaseResults(Plots, ABC):
    """A fitted Fréchet regression. Every quantity is computed on first use.

    Attributes
    ----------
    model : the model that was fitted
    method : the estimator's name
    """

    def __init__(self, model: Any, fit: Fit[Any], method: str, folds: Folds) -> None:
        self.model, self.method = model, method
        self._data: ModelData = model.data
        self._fit = fit
        #: Those of any tuning, and the defaults of all later cross-validation.
        self._folds = folds

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.method} fit in {self.space!r}, {self.nobs:,} rows>"

    @abstractmethod
    def summary(self) -> "Summary":
        """The fit on one page, as text, HTML, LaTeX or CSV."""

    @property
    def space(self) -> Space:
        """The response space, sized for the data."""
        return self._data.space

    @property
    def nobs(self) -> int:
        """Rows that were fitted; under `by`, groups."""
        return len(self._fit.sample)

    @property
    @abstractmethod
    def df_model(self) -> float:
        """Degrees of freedom of the fit, less the intercept."""

    @property
    def df_resid(self) -> float:
        """Rows less the fit's degrees of freedom."""
        return max(self.nobs - 1 - self.df_model, 0)

    @property
    def converged(self) -> bool:
        """Has every solve so far converged? Always so in a flat space."""
        return self._fit.sample.outcome().converged

    @property
    def n_iter(self) -> int:
        """The most iterations that a solve has taken so far; 0 where the mean has a closed form."""
        return self._fit.sample.outcome().n_iter

    # ---- Prediction

    def predict(self, new: Any = None, *, exog: Any = None) -> Any:
        """Fitted Fréchet means.

        Parameters
        ----------
        new : frame, dict, Series or (k, m) array, optional
            Predictor values, in the form that the model was given them. The training rows by default.
        exog : optional
            statsmodels' name for `new`.

        Returns
        -------
        One object of the space for each row, in order; NaN for a row with a missing value.
        Dask input gives a Dask collection that is not yet computed.
        """
        new = exog if new is None else new
        if new is None:
            return self._fitted()
        if is_dask(new):
            from frechetreg.partitioned import predict_lazily

            return predict_lazily(self.predict, new)
        queries = self._queries(new)
        return self.space.assemble(queries.spread(self._fit.entries(queries.exog)), queries.index)

    def get_prediction(self, new: Any = None, *, exog: Any = None) -> Prediction:
        """Fitted Fréchet means with their errors, intervals, bands and regions. `new` is as in `predict`."""
        return self._prediction(self._queries(exog if new is None else new))

    def _prediction(self, queries: Queries) -> Prediction:
        return Prediction(self, queries)

    def frechet_weights(self, new: Any = None) -> Any:
        """(k, n) the signed weight of each training row in each fit. Each row sums to 1."""
        queries = self._queries(new)
        check_size("frechet_weights", (len(queries.known), self.nobs), "Ask for fewer rows at a time.")
        training = self._fit.sample.coordinates.whole("frechet_weights")
        weights = queries.spread(self._fit.rule.weights(queries.exog, training))
        if queries.index is None:
            return weights
        return pd.DataFrame(weights, index=queries.index, columns=self._data.index)

    def _queries(self, new: Any) -> Queries:
        if new is None:
            exog, index = (
                self._fit.sample.rows.whole("Prediction at the training rows").exog,
                self._data.index,
            )
        else:
            refuse_dask(new, "The new data")
            exog, index = self._data.predictors.transform(new)
        known: Any = ~np.isnan(exog).any(axis=1)
        complete = np.flatnonzero(known)
        undetermined = complete[~self._fit.rule.determines(exog if known.all() else exog[known])]
        if len(undetermined):
            labels = listing(undetermined if index is None else index[undetermined])
            warn(f"Row {labels} has no fit and is NaN: {self._fit.rule.undetermined_reason}.")
            known[undetermined] = False
        return Queries(exog if known.all() else exog[known], known, index)

    @property
    def _sandwich(self) -> Sandwich:
        raise self._no_inference()

    def _estimates(self, exog: Array, anchors: Array, view: View) -> Fits:
        """The fits at these queries, for inference."""
        raise self._no_inference()

    def _no_inference(self) -> UnavailableError:
        return UnavailableError(
            "A shrunken fit is biased, so it has no standard errors, intervals or tests. "
            "Use fit() for those, or prediction_radius() for this fit's prediction regions."
        )

    # ---- Fit

    def _objects_by_row(self, entries: Callable[[Block], Array]) -> Any:
        space, rows = self.space, self._fit.sample.rows
        return rows.by_row(lambda block, index: space.assemble(entries(block), index), self._data.index)

    @cached_property
    def fittedvalues(self) -> Any:
        """The fit at each training row. In a curved space this takes time in proportion to n²."""
        return self._fitted()

    def _fitted(self) -> Any:
        fit = self._fit
        if self.space.flat:
            return self._objects_by_row(lambda block: fit.entries(block.exog))
        return self.space.assemble(self.space.decode(fit.training_anchors.copy()), self._data.index)

    @cached_property
    def resid(self) -> Any:
        """Response less fit, entry by entry; in a curved space, the velocity from the fit to the response."""
        space, fit = self.space, self._fit
        if not space.numeric:
            raise UnavailableError(f"Objects in {space!r} cannot be subtracted. Use resid_distance.")
        if space.flat:
            return self._objects_by_row(lambda b: space.decode(b.points.copy()) - fit.entries(b.exog))
        fitted = space.project(fit.training_anchors)
        entries = space.differential(fitted, space.log(fitted, fit.sample.block.points[:, None]))[:, 0]
        return space.assemble(entries, self._data.index)

    @cached_property
    def resid_distance(self) -> Any:
        """(n,) distance from each response to its fit."""
        fit = self._fit

        def distances(block: Block, index: pd.Index | None) -> Any:
            values = np.sqrt(fit.squared_distances(block) if fit.sample.space.flat else fit.squared_residuals)
            return values if index is None else pd.Series(values, index=index, name="resid_distance")

        return fit.sample.rows.by_row(distances, self._data.index)

    @cached_property
    def frechet_mean(self) -> Any:
        """The object nearest to all responses, predictors ignored."""
        entries = self.space.decode(self._fit.sample.mean_anchor.copy())[0]
        return self.space.assemble_one(entries, self._data.index is not None)

    @property
    def frechet_variance(self) -> float:
        """Mean squared distance from the responses to their Fréchet mean."""
        squares, weight = self._fit.sample.total_squares
        return squares / weight

    @property
    def ssr(self) -> float:
        """Weighted sum of squared distances from the responses to their fits."""
        return self._fit.residual_squares

    @property
    def rsquared(self) -> float:
        """1 − Σd²(Y, fit) / Σd²(Y, Fréchet mean); 1 if all responses are the same."""
        sample = self._fit.sample
        return sample.rsquared(self.ssr if sample.varies else 0)

    @property
    def rsquared_adj(self) -> float:
        """R² corrected for the degrees of freedom; NaN for a fit that passes through every row."""
        return 1 - (1 - self.rsquared) * (self.nobs - 1) / self.df_resid if self.df_resid > 1e-6 else np.nan

    def cv_error(
        self,
        cv: Any = None,
        groups: Any = None,
        gap: int | None = None,
        seed: Any = 0,
        *,
        retune: bool = True,
    ) -> float:
        """Mean squared distance from each response to a fit made without it: `compare_fits` for one fit.

        Parameters
        ----------
        cv : int, scikit-learn splitter or (train, test) pairs of positions
            By default, the fit's own, or ten folds.
        groups : column name or array, optional
            Rows to hold out together. By default, the fit's `groups`, or else its clusters.
        gap : int, optional
            Hold out consecutive rows, and leave this many unused on each side. By default, the fit's
            `gap`, or else HAC's lags.
        seed : int
        retune : bool
            Repeat in each fold any tuning that was cross-validated. False keeps this fit's, and flatters it.
        """
        from frechetreg.results.comparison import compare_fits

        return float(compare_fits({"": self}, cv, groups, gap, seed, retune=retune)["cv_error"].iloc[0])

    def _folds_with(self, cv: Any, groups: Any, gap: int | None, seed: Any) -> Folds:
        return self._folds.overridden(cv, self._data.labels(groups), gap, seed)

    @abstractmethod
    def _retuned(self, positions: Array) -> Fit[Any]:
        """What the call that gave these results would give on some of the rows, its tuning included."""


class UntestedResults(BaseResults):
    """Results without coefficient errors or tests, which say why when asked for them."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Only a global model's `fit()` has this."""
        raise self._no_inference()

    bse = tvalues = pvalues = property(_refuse)
    cov_params = conf_int = conf_band = get_contrast = get_influence = _refuse
    global_test = anova = compare_test = t_test = wald_test = f_test = mv_test = _refuse
