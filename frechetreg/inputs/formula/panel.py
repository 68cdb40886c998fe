"""Rows with factors and past objects beside their design, in training and in new data."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.core.readings import Grouped
from frechetreg.core.rows import Block
from frechetreg.estimators.panels.levels import is_nested
from frechetreg.estimators.panels.structure import Structure
from frechetreg.exceptions import InputError, listing, warn
from frechetreg.inputs.columns import Column
from frechetreg.inputs.complete import Selection
from frechetreg.inputs.formula.extras import Extras
from frechetreg.inputs.formula.left import LeftSide
from frechetreg.inputs.formula.predictors import FormulaPredictors
from frechetreg.inputs.formula.reader import Cases
from frechetreg.inputs.formula.scope import Namespace
from frechetreg.inputs.grouping import Grouping, gather
from frechetreg.inputs.history import History, as_times
from frechetreg.inputs.model_data import ModelData
from frechetreg.inputs.queries import Queries
from frechetreg.inputs.responses import join
from frechetreg.inputs.tables import DataTable, name_of, new_table
from frechetreg.spaces import Space
from frechetreg.spaces.base import MAXITER, TOL


@dataclass(frozen=True)
class PanelTerms:
    """A formula's `Extras` with their objects resolved, and the model's `time` and `panel`."""

    extras: Extras
    response: LeftSide
    baselines: list[LeftSide]
    time: Any
    panel: Any


def _like_response(side: LeftSide, space: Space, objects: Any, labels: Any) -> Array:
    """Points in the response's sized space. The two have their own names, so entries pair by position."""
    mine = getattr(space, "labels", None)
    if labels is not None and mine is not None and set(labels) == set(mine) and list(labels) != list(mine):
        raise InputError(f"{side.name!r} has the response's variables in another order. Reorder them.")
    try:
        return space.encode_like(objects)
    except InputError as error:
        raise InputError(f"{side.name!r} must be objects like the response. {error}") from None


def _read_objects(side: LeftSide, space: Space, names: Namespace, selection: Selection, width: int) -> Array:
    """(n, P) points, NaN for the rows that are not in `selection` or are struck off it."""
    points = np.full((selection.n, width), np.nan)
    other, entries = side.read(space, names, selection)
    if selection.n_kept:
        with selection.naming_rows():
            objects = other.assemble(selection.take(entries))
            points[selection.is_kept] = _like_response(side, space, objects, getattr(other, "labels", None))
    return points


class PanelCases(Cases):
    """A row that lacks a predictor can still be another's past, so under lags those are required last."""

    def __init__(self, terms: PanelTerms, *arguments: Any) -> None:
        self.terms = terms
        super().__init__(*arguments)

    def _require_predictors(self) -> None:
        extras = self.terms.extras
        self._factors = [self._by_row(self.names.column(name)) for name in extras.factors]
        self._time, self._panel = (
            None if given is None else self._by_row(self.align.read(given, what))
            for what, given in (("time", self.terms.time), ("panel", self.terms.panel))
        )
        self.selection.require([column for column in (self._time, self._panel) if column is not None])
        if not extras.lags:
            self._require_rest()

    def _require_rest(self) -> None:
        super()._require_predictors()
        self.selection.require(self._factors)

    def _by_row(self, column: Column) -> Column:
        return column if self.align.grouping is None else self.align.grouping.collapse(column)

    def model_data_by_group(
        self, space: Space, readings: Grouped, labels: Any, grouping: Grouping, n_readings: int
    ) -> ModelData:
        if self.terms.extras.lags and self.terms.time is None and not grouping.keeps_order():
            raise InputError("by= sorts its text keys out of the data's order. Name the periods with time=.")
        data = super().model_data_by_group(space, readings, labels, grouping, n_readings)
        known: Any = data.groups
        vars(data.predictors).update(history_readings=known)
        return replace(data, groups=known if self._fitted.all() else known.select(self._fitted))

    def _history(self, points: Array) -> tuple[History, Array]:
        """Of the rows that have a response; and their times, which are comparable between series."""
        selection = self.selection
        units, names = (np.zeros(selection.n, int), None) if self._panel is None else self._panel.factorize()
        times = selection.take(_counted(units) if self._time is None else as_times(self._time))
        used, units = np.unique(selection.take(units), return_inverse=True)
        names = None if names is None else names[used].rename(self._panel and self._panel.name)
        history = History.of(units, times, points, names)
        longest = max(self.terms.extras.lags)
        if longest > history.last.max():
            raise InputError(
                f"{history.naming(history.last.argmax())} has {history.last.max() + 1:,} periods, and "
                f"none has more, so lag({longest}) reaches before the start. Use a shorter lag."
            )
        return history, times

    def _periods_note(self, history: History, only_past: int) -> str:
        period, time = "one row", self._time
        if time is not None and (history.spelling or time.kind in ("date", "duration", "text")):
            count, unit = (history.step, "day") if history.step > 0.9 else (24 * history.step, "hour")
            period = f"{count:.3g} {unit}{'s' * (f'{count:.3g}' != '1')}"
        elif time is not None:
            period = f"{history.step:.4g} in {time.name}"
        note = f"A period is {period}. Rows that serve only as the past, at the start or after a gap: "
        short = np.flatnonzero(history.last < max(self.terms.extras.lags))
        return f"{note}{only_past:,}." + (
            f" {history.naming(short)} is too short for any row to be fitted." if len(short) else ""
        )

    def _baseline(self, side: LeftSide, space: Space, width: int) -> Array:
        selection, grouping = self.selection, self.align.grouping
        if not space.numeric:
            raise InputError(f"Objects in {space!r} have no coordinates for a baseline. Use lag(1) instead.")
        if grouping is None:
            return _read_objects(side, space, self.names, selection, width)
        table = self.names.table
        readings = Selection(table.n, table.index, selection.missing)
        column = join(side.columns(self.names, readings), side.name)
        readings.require([column])
        usable = readings.is_kept & (grouping.codes < selection.n)
        if self.reading_weights is not None:
            usable &= self.reading_weights > 0
        groups = gather(column.values, grouping.codes, selection.n, usable, self.reading_weights)
        selection.drop(groups.sizes == 0, f"every reading of {side.name!r} is missing")
        selection.check_any_left()
        points = np.full((selection.n, width), np.nan)
        with selection.naming_rows():
            objects = space.estimate(groups.select(selection.is_kept))[0]
            points[selection.is_kept] = _like_response(side, space, objects, None)
        return points

    def model_data(self, space: Space, points: Array) -> ModelData:
        selection, extras, notes = self.selection, self.terms.extras, tuple[str, ...]()
        known, lags, width = selection.is_kept, tuple(sorted(extras.lags)), points.shape[1]
        history, times = self._history(points) if lags else (None, np.empty(0))
        if history:
            self._require_rest()
        baselines = [self._baseline(side, space, width)[known, None] for side in self.terms.baselines]
        pasts, complete = [np.empty((len(points), 0, width)), *baselines], selection.n_kept
        if history:
            pasts[0], lacking = history.before(history.units, history.ticks, lags), np.zeros_like(known)
            lacking[known] = np.isnan(pasts[0][:, :, 0]).any(axis=1)
            selection.drop(lacking, "a lag falls before the start or in a gap")
            notes = (self._periods_note(history, complete - selection.n_kept),)
        selection.check_any_left()
        fitted = self._fitted = selection.is_kept[known]
        data = super().model_data(space, points if fitted.all() else points[fitted])
        rows, past = data.rows.whole("A panel"), np.concatenate(pasts, axis=1)[fitted]
        shares = rows.raw_weights[None] / rows.raw_weights.sum()
        typical = [space.barycentres(each, shares, TOL, MAXITER).anchors for each in past.swapaxes(0, 1)]
        structure = Structure(
            tuple(extras.factors),
            extras.random,
            lags,
            extras.past_names,
            np.reshape(typical, (-1, width)),
            *((history.units[fitted], history.ticks[fitted], times[fitted]) if history else ()),
        )
        factors = [column.take(selection.kept).factorize() for column in self._factors]
        exog = np.column_stack([rows.exog, past.reshape(len(rows), -1), *(codes for codes, _ in factors)])
        return replace(
            data,
            rows=replace(rows, exog=exog, positions=np.arange(len(rows))),
            predictors=PanelPredictors(data.predictors, structure, self.terms, factors, history, space),
            n_dropped=selection.n - complete,
            notes=data.notes + notes,
        )


class PanelPredictors(FormulaPredictors):
    """New data gives the past objects and the factors that it has columns for. See `Structure`."""

    structure: Structure
    design_only: FormulaPredictors
    #: Under `by`, the readings behind the history's objects.
    history_readings: Grouped | None = None
    _measure: Callable[..., Array] | None = None

    def __init__(
        self,
        design: Any,
        structure: Structure,
        terms: PanelTerms,
        factors: list[tuple[Array, pd.Index]],
        history: History | None,
        space: Space,
    ) -> None:
        vars(self).update(vars(design), design_only=design)
        self.structure, self.history, self._terms, self._space = structure, history, terms, space
        self.levels = {name: levels for name, (_, levels) in zip(structure.factors, factors, strict=True)}
        self._width = structure.typical.shape[1]
        #: Each series' level of each factor, which a forecast keeps; −1 if some series changes level.
        self.lasting_levels = np.full((len(factors), len(history.last) if history else 0), -1)
        for lasting, (codes, _) in zip(self.lasting_levels, factors, strict=True):
            if history and is_nested(structure.units, codes):
                lasting[structure.units] = codes
        self.time, self.panel = (
            None if each is None else name_of(each) for each in (terms.time, terms.panel)
        )

    def at(self, rows: list[dict[str, Any]]) -> Array:
        return self.design_only.at(rows)

    def transform(self, new: Any) -> tuple[Array, pd.Index | None]:
        exog, index = super().transform(new)
        table = new_table(new, self._design.variables)
        queries = self.queries(exog, table)
        if self.history and (lagged := self._lagged(self.history, table)) is not None:
            self.structure.split(queries)[1][: lagged.shape[1]] = lagged.swapaxes(0, 1)
        return (exog if np.array_equal(queries, self.structure.widened(exog), True) else queries), index

    def queries(self, exog: Array, table: DataTable) -> Array:
        """With the table's baselines and levels, but not yet its lags."""
        queries = self.structure.widened(exog)
        _, pasts, codes = self.structure.split(queries)
        for side, past in zip(self._terms.baselines, pasts[len(self.structure.lags) :], strict=True):
            if any(name in table for name in side.variables):
                past[:] = self._objects(side, table)
        for own, (name, levels) in zip(codes, self.levels.items(), strict=True):
            if name in table:
                own[:] = places(table.column(name), levels, "that effect is at its average")
        return queries

    def _objects(self, side: LeftSide, table: DataTable) -> Array:
        selection = Selection(table.n, table.index, "drop")
        points = _read_objects(side, self._space, Namespace(table, {}), selection, self._width)
        if self._measure is None:
            return points
        return Queries(points, selection.is_kept, None).spread(self._measure(selection.take(points)))

    def measured(self, measure: Callable[..., Array], rows: Block) -> tuple[Self, Block]:
        """These predictors and the training rows, with a `measure` of each past object in its place."""
        other, structure = copy(self), self.structure
        exog, pasts, codes = structure.split(rows.exog)
        values = [measure(past) for past in pasts[len(structure.lags) :]]
        if self.history:
            other.history = replace(self.history, points=measure(self.history.points, self.history_readings))
            values[:0] = other.history.before(structure.units, structure.ticks, structure.lags).swapaxes(0, 1)
        other.structure = replace(structure, typical=np.average(values, axis=1, weights=rows.weights))
        other._measure = measure
        return other, replace(rows, exog=np.column_stack([exog, *values, codes.T]))

    def future(self, steps: int, new: Any) -> tuple[Array, Array]:
        """(steps, k, ·) queries for the periods after k series' last, and those series' numbers.

        A lag that falls among those periods is left NaN.
        """
        history, structure, variables = self.history, self.structure, self._design.variables
        assert history is not None
        if new is None and variables:
            raise InputError(
                f"A forecast needs the coming values of {listing(variables)}. Give them as new=."
            )
        new = pd.DataFrame(index=range(steps)) if new is None else new
        table, units = new_table(new, variables), np.arange(len(history.last))
        times = as_times(table.column(str(self.time))) if _has(table, self.time) else np.arange(table.n)
        if _has(table, self.panel):
            own = self.units_of(table)
            units, counts = np.unique(own[own >= 0], return_counts=True)
            rows = np.lexsort([times, own])[np.count_nonzero(own < 0) :]
            fits = len(units) and (counts == steps).all()
        else:
            rows = np.tile(times.argsort(), len(units)) if table.n == steps else np.arange(table.n)
            fits = len(rows) == len(units) * steps
        if not fits:
            raise InputError(f"new has {table.n:,} rows. Give {steps:,} for each series, one for each step.")
        ticks, series = (history.last[units, None] + np.arange(1, steps + 1)).ravel(), units.repeat(steps)
        if _has(table, self.time) and (wrong := history.ticks_of(series, times[rows]) != ticks).any():
            raise InputError(
                f"{history.naming(series[wrong])} has times in new that are not the {steps:,} periods "
                f"after its last. Correct them, or leave {self.time!r} out."
            )
        queries = self.queries(super().transform(new)[0], table)[rows]
        _, pasts, codes = structure.split(queries)
        pasts[: len(structure.lags)] = history.before(series, ticks, structure.lags).swapaxes(0, 1)
        for own, lasting in zip(codes, self.lasting_levels, strict=True):
            own[:] = np.where(own < 0, lasting[series], own)
        return queries.reshape(len(units), steps, -1).swapaxes(0, 1).copy(), units

    def units_of(self, table: DataTable) -> Array:
        """Each row's series in the history, or −1."""
        if self.history is None or self.history.names is None:
            return np.zeros(table.n, dtype=int)
        return places(table.column(str(self.panel)), self.history.names, "it has no past here")

    def _lagged(self, history: History, table: DataTable) -> Array | None:
        """(k, J, P) from the table's own responses if it has any, and from the training rows at its times."""
        lags, response = self.structure.lags, self._terms.response
        timed = _has(table, self.time) and (self.panel is None or _has(table, self.panel))
        lagged = None
        if timed:
            units, times = self.units_of(table), as_times(table.column(str(self.time)))
            lagged = history.before(units, history.ticks_of(units, np.where(units < 0, np.nan, times)), lags)
        readable = self._space.numeric and self.history_readings is None
        if not (readable and (timed or self.time is None) and all(v in table for v in response.variables)):
            return lagged
        units = np.zeros(table.n, int) if self.panel is None else table.column(self.panel).factorize()[0]
        ticks = _counted(units)
        if timed:
            clock = pd.Series(history.clock(times))
            ticks = ((clock - clock.groupby(units).transform("min")) / history.step).round().to_numpy()
        placed = (units >= 0) & ~np.isnan(ticks)
        units, ticks, points = (
            units[placed],
            ticks[placed].astype(int),
            self._objects(response, table)[placed],
        )
        own = np.full((table.n, len(lags), points.shape[1]), np.nan)
        # Rows may repeat a time, to try several predictors there.
        first = ~pd.MultiIndex.from_arrays([units, ticks]).duplicated()
        if first.any():
            theirs = replace(history, units=units[first], ticks=ticks[first], points=points[first])
            own[placed] = theirs.before(units, ticks, lags)
        return own if lagged is None else np.where(np.isnan(own), lagged, own)


def _has(table: DataTable, name: str | None) -> bool:
    return name is not None and name in table


def _counted(units: Array) -> Array:
    """How many earlier rows each row's series has."""
    return pd.Series(units).groupby(units).cumcount().to_numpy(float)


def places(column: Column, levels: pd.Index, consequence: str) -> Array:
    """Each value's position among the training levels; −1 if it is missing or, with a warning, new."""
    codes, seen = column.factorize()
    found = levels.get_indexer(seen)
    if (found < 0).any():
        warn(f"The fit did not see {column.name} = {listing(seen[found < 0])}, so {consequence}.")
    return np.append(found, -1)[codes]
