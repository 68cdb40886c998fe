"""New data for a formula model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.exceptions import FormulaError, InputTypeError, RowError, listing
from frechetreg.inputs.columns import Column, Columns, as_column
from frechetreg.inputs.complete import Selection
from frechetreg.inputs.formula.design import RightSide
from frechetreg.inputs.formula.scope import look_up, root_of
from frechetreg.inputs.formula.syntax import parse_code
from frechetreg.inputs.model_data import Predictors
from frechetreg.inputs.queries import Queries
from frechetreg.inputs.scans import stack
from frechetreg.inputs.tables import Table, new_table

_NO_ROWS = np.empty(0, dtype=np.intp)


class FormulaPredictors(Predictors):
    """A learned design, with the training `columns` and the `exog` that it made of them."""

    def __init__(self, design: RightSide, columns: Columns, exog: Array) -> None:
        self._design, self._exog = design, exog
        self.names, self.terms = design.names, design.terms
        self._templates = {name: columns[name].take(_NO_ROWS) for name in design.variables}
        categories = [factor.expression for factor in design.factors if factor.levels is not None]
        code = [expression for expression in design.expressions if not expression.is_variable]
        self.as_levels = frozenset(each.variables[0] for each in categories if each.is_variable)
        self.as_observed = frozenset(name for each in categories if each in code for name in each.variables)
        self._in_code = {name for each in code for name in each.variables}
        # A plain number is read back from its column of exog; other variables need a copy.
        position = {name: j for j, name in enumerate(self.names)}
        special = self.as_levels | self.as_observed
        self._training: dict[str, int | Column] = {
            name: position[name]
            if name in position and template.kind == "number" and name not in special
            else columns[name].copy()
            for name, template in self._templates.items()
        }

    @property
    def variables(self) -> Columns:
        return {
            name: Column(name, "number", self._exog[:, kept]) if isinstance(kept, int) else kept
            for name, kept in self._training.items()
        }

    def _coded(self, variables: Columns, n: int) -> Array:
        return self._design.apply(variables, n)

    def transform(self, new: Any) -> tuple[Array, pd.Index | None]:
        design = self._design
        table = new_table(new, design.variables)
        columns = {name: self._variable(table, name) for name in design.variables}
        selection = Selection(table.n, table.index, "drop")
        selection.require([columns[name] for name in design.required])
        if not selection.n_kept:
            return np.full((table.n, len(self.names)), np.nan), table.labels
        with selection.naming_rows():
            exog = design.apply(selection.take_each(columns), selection.n_kept)
        return Queries(exog, selection.is_kept, None).spread(exog), table.labels

    def _variable(self, table: Table, name: str) -> Column:
        template = self._templates[name]
        if name not in table and template.labels and all(str(label) in table for label in template.labels):
            parts = [table.column(str(label)).numbers() for label in template.labels]
            return replace(template, values=stack(parts, table.n))
        column = as_column(_find(table, name), name)
        if template.kind == "date" and column.kind in ("date", "text"):
            return _as_dates(column, template)
        if column.missing().all():
            return column
        if template.kind == "category" and name in self._in_code:
            return _as_categories(column, template, table)
        if column.kind == "category" and template.kind != "category":
            column = as_column(np.asarray(column.values, dtype=object), name)
        if column.kind == template.kind:
            return _in_order(column, template)
        if (template.kind, column.kind) == ("boolean", "number") and column.values.ndim == 1:
            numbers = column.numbers()
            if np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
                return replace(template, values=pd.array(numbers, dtype="boolean"))
        if name in self.as_levels or {column.kind, template.kind} == {"number", "boolean"}:
            return column  # Levels are matched by value, and unseen ones are refused.
        convert = {"date": "pd.to_datetime", "duration": "pd.to_timedelta", "text": ".astype(str)"}
        raise InputTypeError(
            f"{name!r} held {template.kind} values in the fit, but the new data has {column.kind} values "
            f"such as {listing(column.values[~column.missing()][:3])}. "
            f"Convert it with {convert.get(template.kind, 'pd.to_numeric')}."
        )


def _as_categories(column: Column, template: Column, table: Table) -> Column:
    """The fit's categories in their order, on which comparisons in code depend."""
    codes, seen = column.factorize()
    dtype = template.values.dtype
    found = np.append(dtype.categories.get_indexer(seen), -1)
    if (unseen := found[:-1] < 0).any():
        raise RowError(
            table.labels[(codes >= 0) & unseen[codes]],
            f"{column.name} has the level {listing(seen[unseen])}, which the fit did not see,",
            f"Use one of {listing(dtype.categories, 10)}.",
        )
    return replace(template, values=pd.Categorical.from_codes(found[codes], dtype=dtype))


def _find(table: Table, name: str) -> Any:
    """A column, or a part of one such as `X[:, 0]`."""
    if name not in table and not name.isidentifier():
        try:
            root = str(root_of(parse_code(name)))
            return look_up(name, {root: table.raw(root)} if root in table else {})
        except (FormulaError, LookupError):
            pass
    return table.raw(name)


def _in_order(column: Column, template: Column) -> Column:
    """Named columns of one variable, matched to those of the fit."""
    if template.labels is None or column.values.ndim != 2:
        return column
    if column.labels is None:
        return (
            replace(column, labels=template.labels)
            if len(template.labels) == column.values.shape[1]
            else column
        )
    position = {label: j for j, label in enumerate(column.labels)}
    if absent := [label for label in template.labels if label not in position]:
        raise InputTypeError(f"{column.name!r} has no column {listing(absent)} in the new data. Add it.")
    return replace(template, values=column.values[:, [position[label] for label in template.labels]])


def _as_dates(column: Column, template: Column) -> Column:
    """Dates in the fit's time zone or periods."""
    dates, training = column.values, template.values
    try:
        if column.kind == "text":
            offsets = dates.categories.astype(str).str.extract(r"(Z|[-+]\d\d:?\d\d)$", expand=False)
            is_mixed = offsets.nunique() > 1 and not offsets.hasnans
            text = np.asarray(dates, dtype=object)
            dates = pd.DatetimeIndex(pd.to_datetime(text, format="ISO8601", utc=is_mixed))
        if isinstance(dates, pd.PeriodIndex):
            dates = dates.to_timestamp()
        if isinstance(training, pd.PeriodIndex):
            return replace(template, values=dates.to_period(training.freq))
        if training.tz is None and dates.tz is not None:
            raise ValueError("they have a time zone and the fit's had none")
        if dates.tz is None and template.lacks_zone:
            raise ValueError("they have no UTC offset and the fit's had several")
        if dates.tz is None:
            return replace(template, values=dates.tz_localize(training.tz))
        # A bare offset, unlike a zone, does not say when the clocks change.
        is_other_offset = bool(training.tz.utcoffset(None)) and str(dates.tz) != str(training.tz)
        lacks_zone = template.lacks_zone or is_other_offset
        return replace(template, values=dates.tz_convert(training.tz), lacks_zone=lacks_zone)
    except ValueError as error:
        raise InputTypeError(
            f"The new values of {column.name!r} cannot be read as the fit's dates were: "
            f"{str(error).splitlines()[0].partition('. ')[0]}. Convert them with pd.to_datetime, like those."
        ) from None
