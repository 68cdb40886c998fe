"""Local linear Fréchet regression models, from a formula or from arrays."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.arrays import Array, as_floats
from frechetreg.exceptions import InputError, listing
from frechetreg.fitting import Fit
from frechetreg.formula import read_formula
from frechetreg.inference.covariance import choose_covariance
from frechetreg.model import Model, caller_scope, warn_of_idle_groups
from frechetreg.results.local import LocalResults, tune_bandwidth
from frechetreg.spaces import Space, as_space
from frechetreg.spaces.base import MAXITER, TOL
from frechetreg.weights.kernels import as_kernel
from frechetreg.weights.linear import GlobalRule
from frechetreg.weights.local import LocalRule

MAX_PREDICTORS = 4


class FrechetLocal(Model):
    """Local linear Fréchet regression on arrays, for one to four predictors.

    Parameters
    ----------
    endog : n objects
        In the form that the space takes, such as (n, q) vectors or (n, d, d) matrices.
    exog : (n,) or (n, m) array or frame
    space : Space or its lower-case name
    bandwidth : "cv", a number, or one for each predictor (in order, or by name)
        In the predictors' own units; for dates, days. A number holds everywhere, while "cv" widens the
        kernel where rows are sparse, and may smooth a skewed predictor on a log-like scale.
    kernel : str
        "gaussian", which is exp(−u²/2), or one that ends at |u| = 1: "epanechnikov", "uniform",
        "triangular", "biweight", "triweight", "tricube" or "cosine".
    weights : (n,) array, optional
        Case weights, as in weighted least squares.
    missing : "raise" or "drop"
        What to do with incomplete rows.
    cv, groups, gap, seed
        For bandwidth="cv"; see `FrechetResults.cv_error`. By default one row is left out at a time, or
        ten folds are used if there are `groups` or a `gap`.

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
        bandwidth: Any = "cv",
        kernel: str = "gaussian",
        weights: Any = None,
        missing: str = "raise",
        cv: Any = None,
        groups: Any = None,
        gap: int | None = None,
        seed: Any = 0,
    ) -> None:
        super().__init__(endog, exog, space, weights=weights, missing=missing)
        self._configure(bandwidth, kernel, cv=cv, groups=groups, gap=gap, seed=seed)

    def _configure(self, bandwidth: Any, kernel: str, **validation: Any) -> None:
        self._check_predictors()
        self._bandwidth = _read_bandwidth(bandwidth, self.data.predictors.names)
        self._kernel = as_kernel(kernel)
        self._validation = self._aligned(validation)

    def _aligned(self, validation: dict[str, Any]) -> dict[str, Any]:
        """The options that were given, with a group label for each row of the model."""
        given = {name: value for name, value in validation.items() if value is not None}
        if "groups" in given:
            given["groups"] = self.data.align(given["groups"], "groups")
        return given

    def _check_predictors(self) -> None:
        predictors, exog = self.data.predictors, self.data.rows.whole("A local fit").exog
        if not np.ptp(exog, axis=0).any():
            raise InputError(
                "A local fit needs a predictor that varies. For the mean alone, use frechet_ols."
            )
        for term in predictors.terms:
            if len(term.columns) > 1 and np.isin(exog[:, term.columns], (0, 1)).all():
                raise InputError(
                    f"{term.name!r} has more than two levels, which no kernel can put in order. "
                    "Fit each level apart, or use frechet_ols."
                )
        if exog.shape[1] > MAX_PREDICTORS:
            raise InputError(
                f"A local fit takes at most {MAX_PREDICTORS} predictors, as few rows are near each other in "
                f"more; there are {exog.shape[1]}: {listing(predictors.names)}. Drop some, or use "
                "frechet_ols with splines."
            )

    def fit(
        self,
        *,
        cov_type: str = "robust",
        cov_kwds: dict[str, Any] | None = None,
        tol: float = TOL,
        maxiter: int = MAXITER,
        cv: Any = None,
        groups: Any = None,
        gap: int | None = None,
        seed: Any = None,
    ) -> LocalResults:
        """Choose the bandwidth if need be, and fit the model.

        Parameters
        ----------
        cov_type : str
            "robust", "cluster", "HAC", "HC0" to "HC3", "CR1" or "bootstrap".
        cov_kwds : dict, optional
            As in `FrechetOLS.fit`. Clusters are the default `groups`, and HAC's lags the default `gap`.
        tol, maxiter
            When the solver stops, in a curved space.
        cv, groups, gap, seed
            In place of the model's own.

        Returns
        -------
        LocalResults
        """
        kind, name, options = choose_covariance(cov_type, cov_kwds)
        if kind.pooled or kind.fixed_weights:
            raise InputError(f"cov_type={name!r} is for global fits. Use 'robust'.")
        clusters = self._take_clusters(options)
        sample = self._sample(tol, maxiter, clusters)
        block = sample.coordinates.whole("A local fit")
        design = GlobalRule.design_of(block)
        if len(block) <= design.rank:
            raise InputError(f"A local fit needs more than {design.rank} rows here; there are {len(block)}.")
        covariance = kind(name, options, sample.rows, design.rank)

        given = self._validation | self._aligned({"cv": cv, "groups": groups, "gap": gap, "seed": seed})
        labels = given.get("groups")
        folds = self._folds(
            covariance, clusters, given.get("cv"), labels, given.get("gap"), given.get("seed", 0)
        )
        if self._bandwidth is None:
            rule, search = tune_bandwidth(block, design, self._kernel, folds)
            curve = self._curve(search.bandwidths, search.errors)
        else:
            rule, curve = LocalRule(block, self._bandwidth, self._kernel), None
            if labels is not None and clusters is None:
                warn_of_idle_groups()

        fit = Fit(sample, rule)
        fit.solve_once(block.exog[0])
        return LocalResults(self, fit, covariance, folds, curve)

    def _curve(self, tried: Array, errors: Array) -> pd.DataFrame:
        names = self.data.predictors.names
        columns = ["bandwidth"] if len(names) == 1 else [f"bandwidth[{name}]" for name in names]
        table = np.column_stack([tried, errors])[~np.isnan(errors)]
        return pd.DataFrame(table[::-1], columns=[*columns, "cv_error"])


def _read_bandwidth(bandwidth: Any, names: list[str]) -> Array | None:
    """(m,) positive numbers, or None for "cv"."""
    if isinstance(bandwidth, str) and bandwidth == "cv":
        return None
    wanted = f"bandwidth must be 'cv', a positive number, or one for each of {listing(names)}"
    values = bandwidth
    if isinstance(bandwidth, Mapping) or (
        isinstance(bandwidth, pd.Series) and bandwidth.index.dtype.kind != "i"
    ):
        named = {str(name): value for name, value in bandwidth.items()}
        if set(named) != set(names):
            raise InputError(f"{wanted}; it names {listing(named)}.")
        values = [named[name] for name in names]
    if isinstance(values, timedelta | np.timedelta64):
        values = pd.Timedelta(values) / pd.Timedelta(days=1)
    values = np.nan if isinstance(values, str | bool) else values
    values = as_floats(values, "bandwidth")
    if values.shape not in ((), (1,), (len(names),)) or not (values > 0).all():
        raise InputError(f"{wanted}, not {bandwidth!r}.")
    return np.broadcast_to(values, len(names)).copy()


def frechet_local(
    formula: str,
    data: Any,
    space: Space | str = "euclidean",
    *,
    bandwidth: Any = "cv",
    kernel: str = "gaussian",
    by: Any = None,
    weights: Any = None,
    missing: str = "drop",
    cv: Any = None,
    groups: Any = None,
    gap: int | None = None,
    seed: Any = 0,
) -> FrechetLocal:
    """Local linear Fréchet regression from a formula, for one to four predictors.

    Parameters
    ----------
    formula, data, space, by, weights, missing
        As in `frechet_ols`.
    bandwidth, kernel, cv, groups, gap, seed
        As in `FrechetLocal`.

    Returns
    -------
    FrechetLocal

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
    scope = caller_scope()
    model = FrechetLocal._of(
        read_formula(formula, data, as_space(space), by=by, weights=weights, missing=missing, scope=scope)
    )
    model._configure(bandwidth, kernel, cv=cv, groups=groups, gap=gap, seed=seed)
    return model
