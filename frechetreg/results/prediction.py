"""Fitted Fréchet means with their uncertainty."""

from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.exceptions import InputError, check_number
from frechetreg.fitting.fit import Fit
from frechetreg.inference.conformal import PredictionBalls
from frechetreg.inference.influence import Estimates, Fits, Mapped, differences
from frechetreg.inference.metric_balls import bootstrap_radii
from frechetreg.inference.sandwich import Errors
from frechetreg.inputs.queries import Queries
from frechetreg.spaces.labelled import row_index


class Interval(NamedTuple):
    """Edges, each shaped like the estimate."""

    lower: Any
    upper: Any


class DensityBand(NamedTuple):
    """(k, S) arrays: response values, the fitted densities there, and simultaneous edges."""

    support: Array
    density: Array
    lower: Array
    upper: Array


class _Uncertain:
    """k estimates shaped like the space's objects, with errors and intervals."""

    def __init__(self, results: Any, queries: Queries) -> None:
        self._results, self._queries, self._space = results, queries, results.space

    entries: Array
    _estimates: Estimates

    def __repr__(self) -> str:
        return f"<{type(self).__name__} at {len(self._queries.known):,} rows; see summary_frame()>"

    def _edges(self, half_width: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def _objects(self, entries: Array) -> Any:
        return self._space.assemble(self._queries.spread(entries), self._queries.index)

    @cached_property
    def _errors(self) -> Errors:
        return self._results.sandwich.errors(self._estimates)

    @property
    def entry_errors(self) -> Array:
        return self._errors.se.reshape(self.entries.shape)

    @cached_property
    def cov(self) -> Array:
        """(k, D, D) covariance of each row's D entries."""
        if not len(self.entries):
            return self._queries.spread(np.empty((0, *[self.entries.shape[1]] * 2)))
        return self._queries.spread(self._results.sandwich.covariances(self._estimates, self._errors))

    def interval(self, alpha: float, *, simultaneous: bool = False, seed: int = 0) -> tuple[Array, Array]:
        """(k, D) edges for the entries of the rows that have a fit."""
        errors, unknown = self._errors, np.isnan(self.entry_errors)
        critical, se = errors.critical(alpha), np.where(unknown, 0, self.entry_errors)
        if not len(se):
            return se, se
        if simultaneous:
            # An entry that a boundary pins even at Bonferroni's level cannot miss, so it doesn't count.
            live = np.less(*self._edges(errors.critical(alpha / se.shape[1]) * se))
            critical = self._results.sandwich.band(self._estimates, errors, alpha, seed, live)
        lower, upper = self._edges(np.where(unknown, 0, critical * se))
        return np.where(unknown, np.nan, lower), np.where(unknown, np.nan, upper)

    def conf_int(self, alpha: float = 0.05) -> Interval:
        """Intervals that each cover their own entry with probability 1 − alpha."""
        return Interval(*map(self._objects, self.interval(alpha)))

    def conf_band(self, alpha: float = 0.05, seed: int = 0) -> Interval:
        """Intervals that cover all entries of a row at once with probability 1 − alpha."""
        return Interval(*map(self._objects, self.interval(alpha, simultaneous=True, seed=seed)))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate, error and pointwise interval, with one line for each row and entry."""
        queries = self._queries
        rows = pd.RangeIndex(len(queries.known)) if queries.index is None else queries.index.to_flat_index()
        index = pd.MultiIndex.from_product(
            [rows, self._space.entry_names()], names=[rows.name or "row", "response"]
        )
        columns = (self.entries, self.entry_errors, *self.interval(alpha))
        names = ("mean", "mean_se", "mean_ci_lower", "mean_ci_upper")
        return pd.DataFrame(
            {n: queries.spread(c).ravel() for n, c in zip(names, columns, strict=True)}, index
        )


class Prediction(_Uncertain):
    """Fits at k queries, from `get_prediction`.

    Examples
    --------
    >>> import frechetreg as fr
    >>> penguins = fr.datasets.load_penguins()
    >>> results = fr.frechet_ols("bill_length_mm + bill_depth_mm ~ species", penguins).fit()
    >>> results.get_prediction({"species": ["Gentoo"]}).conf_band().lower.round(1)
       bill_length_mm  bill_depth_mm
    0            46.9           14.8
    """

    @cached_property
    def anchors(self) -> Array:
        return self._results.fit.anchors(self._queries.exog)

    @cached_property
    def entries(self) -> Array:  # type: ignore[override]
        if not len(self.anchors):
            return self._results.fit.entries(self._queries.exog)
        return self._space.decode(self.anchors.copy())

    @cached_property
    def _centred(self) -> Fit[Any]:
        fit = self._results.fit
        return fit if fit.rule.centred is fit.rule else Fit(fit.sample, fit.rule.centred)

    @cached_property
    def _centres(self) -> Array:
        """The anchors that intervals and balls are built round."""
        if self._centred is self._results.fit:
            return self.anchors
        centres, known = self.anchors.copy(), self._centred.rule.determines(self._queries.exog)
        centres[known] = self._centred.anchors(self._queries.exog[known])
        return centres

    @cached_property
    def _estimates(self) -> Fits:  # type: ignore[override]
        fixed_weights, fit = self._results.sandwich.covariance.fixed_weights, self._centred
        return Fits(fit, fit.rule.functionals(self._queries.exog), self._centres, "entries", fixed_weights)

    @property
    def _tangents(self) -> Fits:
        return replace(self._estimates, view="tangents")

    @cached_property
    def predicted_mean(self) -> Any:
        """The fitted objects."""
        return self._objects(self.entries.copy())

    @cached_property
    def se_mean(self) -> Any:
        """Standard error of each entry. At a boundary of the space, that of the fit before projection."""
        return self._objects(self.entry_errors.copy())

    def _edges(self, half_width: Array) -> tuple[Array, Array]:
        return self._space.interval(self._centres, half_width)

    def density_band(self, alpha: float = 0.05, support: Any = None, seed: int = 0) -> DensityBand:
        """Fitted densities with simultaneous bands, by the delta method on the log scale.

        Parameters
        ----------
        alpha : float
        support : (S,) array, optional
            Response values. By default each row gets its own, across the bulk of its distribution.
        seed : int
        """
        if not len(self._centres):
            raise InputError("No row has a fit, so there is no density. Fill in the missing predictors.")
        sandwich, bands = self._results.sandwich, []
        for row, anchor in enumerate(self._centres):
            values, density, jacobian = self._space.density_map(anchor, support)
            slopes = jacobian / np.where(density > 0, density, np.inf)
            logs = Mapped(self._tangents[row : row + 1], partial(np.dot, b=slopes), len(values))
            errors = sandwich.errors(logs)
            factor = np.exp(np.minimum(sandwich.band(logs, errors, alpha, seed) * errors.se, 700))[0]
            below, above = np.exp(self._space.density_blur(anchor, values))
            bands.append((values, density, density / factor / below, density * factor * above))
        return DensityBand(*(self._queries.spread(np.array(part)) for part in zip(*bands, strict=True)))

    def confidence_radius(self, alpha: float = 0.05) -> Array:
        """(k,) radii of balls round the fits that hold the true fit with probability 1 − alpha."""
        sandwich, space = self._results.sandwich, self._space
        if not len(self.anchors):
            return self._queries.spread(np.empty(0))
        if space.numeric:
            radii = sandwich.radii(self._tangents, alpha)
        else:
            radii = bootstrap_radii(self._tangents, sandwich, alpha)
        if self._centres is not self.anchors:
            radii += np.sqrt(
                space.squared_distance(space.project(self.anchors), space.project(self._centres))
            )
        return self._queries.spread(radii)

    def contains(self, objects: Any, alpha: float = 0.05) -> Array:
        """(k,) booleans: is each object inside its row's confidence ball? One object serves every row."""
        space, known = self._space, self._queries.known
        radii = self.confidence_radius(alpha)
        if not known.any():
            return known.copy()
        batch = space.as_batch(objects)[0]
        count = len(space.read(batch)[1])
        if count not in (1, len(known)):
            raise InputError(f"There are {count} objects for {len(known)} rows. Give one, or one a row.")
        if self._queries.index is not None:
            row_index(
                [self._queries.index.to_series(), batch], "the queries and objects", reordered_only=True
            )
        points = space.encode_like(batch if count == 1 or known.all() else _take(batch, known))
        fitted = space.project(self.anchors)
        distances = np.sqrt(space.squared_distance(fitted, np.broadcast_to(points, fitted.shape)))
        if space.numeric and not self._results.fit.sample.varies:
            # A ball of radius 0 must still hold its own centre, after the trip to an object and back.
            distances[np.abs(points - fitted).max(axis=1) <= 1e-13 * np.abs(fitted).max()] = 0
        return self._queries.spread(distances) <= radii

    def prediction_radius(
        self,
        alpha: float = 0.05,
        *,
        cv: Any = None,
        groups: Any = None,
        gap: int | None = None,
        seed: Any = 0,
    ) -> Array:
        """(k,) radii of balls round the fits that hold a new response with probability 1 − alpha.

        Infinite with fewer than 1/alpha − 1 rows. `cv`, `groups`, `gap` and `seed` are as in `cv_error`.
        """
        check_number("alpha", alpha, 0, 1)
        fit = self._results.fit
        balls = PredictionBalls.calibrate(
            fit, fit.folds.overridden(cv, self._results.data.labels(groups), gap, seed)
        )
        return self._queries.spread(balls.radii(self._queries.exog, alpha)[:, 0])


def _take(batch: Any, wanted: Array) -> Any:
    if isinstance(batch, tuple):
        return tuple(_take(part, wanted) for part in batch)
    return list(compress(batch, wanted)) if isinstance(batch, list) else batch[wanted]


class Contrast(_Uncertain):
    """Entry-by-entry differences between fits at k pairs of queries, from `get_contrast`."""

    def __init__(self, first: Prediction, second: Prediction) -> None:
        count, other = len(first._queries.known), len(second._queries.known)
        if count != other and 1 not in (count, other):
            raise InputError(f"Cannot pair {count} rows with {other} reference rows. Give one, or one a row.")
        known = first._queries.known & second._queries.known
        mine, theirs = (
            np.broadcast_to(np.cumsum(side._queries.known) - 1, known.shape)[known]
            for side in (first, second)
        )
        index = (first if count >= other else second)._queries.index
        super().__init__(first._results, Queries(first._queries.exog[mine], known, index))
        self.entries = first.entries[mine] - second.entries[theirs]
        centres = [side._space.decode(side._centres.copy()) for side in (first, second) if known.any()]
        self._centre = centres[0][mine] - centres[1][theirs] if centres else self.entries
        pooled = first._results.sandwich.covariance.pooled
        self._estimates = differences(first._estimates[mine], second._estimates[theirs], pooled)

    def _edges(self, half_width: Array) -> tuple[Array, Array]:
        return self._centre - half_width, self._centre + half_width

    @property
    def difference(self) -> Any:
        """Fit less reference fit."""
        return self._objects(self.entries.copy())

    @property
    def se(self) -> Any:
        """Its standard errors."""
        return self._objects(self.entry_errors.copy())
