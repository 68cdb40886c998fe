"""Results of `FrechetOLS.fit_regularized`."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from frechetreg.arrays import Array, check_size, squared_norms
from frechetreg.exceptions import UnavailableError
from frechetreg.fitting import Fit, Sample
from frechetreg.folds import Folds
from frechetreg.inference.reference import PairSums
from frechetreg.results.base import UntestedResults
from frechetreg.results.regularized_recipe import Recipe
from frechetreg.results.regularized_theta import RegularizedTheta
from frechetreg.weights.spectral import Components, SpectralRule

if TYPE_CHECKING:
    from frechetreg.summary.page import Summary


class RegularizedResults(UntestedResults):
    """A shrunken fit. It gives predictions, diagnostics and prediction regions, but no errors or tests.

    Examples
    --------
    >>> import frechetreg as fr
    >>> meat = fr.datasets.load_tecator()
    >>> results = fr.frechet_ols("water + fat + protein ~ .", meat[:129]).fit_regularized()
    >>> results.predict(meat[129:]).shape
    (86, 3)
    """

    _fit: Fit[SpectralRule]

    def __init__(self, model: Any, sample: Sample, recipe: Recipe, folds: Folds) -> None:
        self._recipe, self._tuned = recipe, recipe.tune(sample, folds)
        super().__init__(model, Fit(sample, self._tuned.rule), recipe.method, folds)
        self._data = replace(self._data, predictors=self._data.predictors.for_shrinkage())
        self._fit.solve_once(self._components.mean)

    def _retuned(self, positions: Array) -> Fit[Any]:
        sample = self._fit.sample.select(positions)
        return Fit(sample, self._recipe.tune(sample, self._folds.within(positions)).rule)

    def summary(self) -> "Summary":
        """The fit on one page, as text, HTML, LaTeX or CSV."""
        from frechetreg.summary.regularized import summarise

        return summarise(self)

    @cached_property
    def cv_curve(self) -> pd.DataFrame | None:
        """One row a candidate: its settings, `cv_error` and `share` of the fit. None if tuning was given."""
        return self._tuned.curve()

    @cached_property
    def tuning(self) -> dict[str, Any]:
        """The settings of the candidate with the largest share, such as `{"alpha": 0.1}`."""
        return self._tuned.candidates.table().iloc[[self._tuned.shares.argmax()]].to_dict("records")[0]

    @cached_property
    def params(self) -> Any:
        """(p, q) coefficients, `Intercept` first. Collinear columns share an effect; a constant one has 0."""
        space = self.space
        if not space.flat:
            raise UnavailableError(
                f"{space!r} is not flat, so the fit has no coefficients. Compare predict() at two settings."
            )
        rule, terms = self._fit.rule, self.model.exog_names
        check_size("params", (len(terms), len(rule.components.centre)), "Use predict().")
        values = rule.coefficients() / space.coordinate_scale()
        return values if self._data.index is None else pd.DataFrame(values, terms, space.coordinate_names())

    @cached_property
    def theta(self) -> RegularizedTheta:
        """Each direction's strength and the share retained, and the effective rank."""
        space = self.space
        labels = self._data.predictors.names, space.coordinate_names() if space.flat else None
        scale = space.coordinate_scale() if space.flat else 1.0
        return RegularizedTheta(self._fit.rule, scale, None if self._data.index is None else labels)

    @cached_property
    def df_model(self) -> float:
        """Effective degrees of freedom for each response, the intercept left out.

        The trace of the hat matrix, plus the cost of having learned which directions to keep: a fit of
        rank r on d components and q independent responses has about r (d + q − r) / q.
        """
        rule = self._fit.rule
        trace = np.vdot(rule.components.root.T, rule.transfer)
        concentration = self._fit.sample.coordinates.reduce(
            lambda block: PairSums.of(block.whitened(block.points - rule.averages(block.exog)))
        ).cosine
        rank = rule.kept[: min(rule.components.cross.shape)].sum()
        return float(trace + (np.trace(rule.smoother) - trace) * min(1, rank * concentration))

    # ---- Collinearity

    @property
    def _components(self) -> Components:
        return self._fit.rule.components

    @cached_property
    def vif(self) -> Any:
        """(m,) variance inflation factors before shrinkage: infinite for a column that the others
        determine, and NaN for a constant one."""
        axes, strengths = self._components.axes, self._components.strengths
        inflation = np.where(squared_norms(axes) < 1 - 1e-9, np.inf, squared_norms(axes / strengths))
        inflation[self._components.inverse_sd == 0] = np.nan
        return self._by_column(inflation, "vif")

    def _by_column(self, values: Array, name: str) -> Any:
        return (
            values if self._data.index is None else pd.Series(values, self._data.predictors.names, name=name)
        )

    @property
    def condition_indices(self) -> Array:
        """Largest singular value of the centred, scaled predictors over each non-zero one, ascending."""
        return self._components.strengths[:1] / self._components.strengths

    @property
    def condition_number(self) -> float:
        """The largest condition index."""
        return float(self.condition_indices.max(initial=1))
