"""A formula and a frame, read into a model's rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from frechetreg.core.arrays import Array
from frechetreg.core.readings import Grouped
from frechetreg.core.rows import Block
from frechetreg.exceptions import FormulaError, InputError, listing
from frechetreg.inputs.alignment import Alignment
from frechetreg.inputs.columns import Column
from frechetreg.inputs.complete import Selection
from frechetreg.inputs.formula import syntax
from frechetreg.inputs.formula.design import RightSide
from frechetreg.inputs.formula.factors import Factor
from frechetreg.inputs.formula.left import LeftSide
from frechetreg.inputs.formula.long import describe_groups, gather, read_groups, read_keys
from frechetreg.inputs.formula.predictors import FormulaPredictors
from frechetreg.inputs.formula.scope import Namespace
from frechetreg.inputs.grouping import Grouping
from frechetreg.inputs.model_data import ModelData
from frechetreg.inputs.responses import encode, join
from frechetreg.inputs.tables import Table, name_of
from frechetreg.spaces import Space


def read_formula(
    formula: str,
    data: Any,
    space: Space,
    *,
    by: Any,
    weights: Any,
    missing: str,
    scope: Mapping[str, Any],
    gather: Callable[[Array, Grouping], Grouped] = gather,
) -> ModelData:
    """Validate and copy what a formula uses of `data`, and of the caller's `scope`."""
    sides = syntax.split(formula)
    table = Table(data)
    names, align = Namespace(table, scope), Alignment(table.n, table.index, table.snapshot())
    keys = [] if by is None else read_keys(by, align)
    weight = None if weights is None else align.read(weights, "weights")
    reserved = {name_of(key.name) for key in keys} | {column_name(weights)}
    left, design = parse(sides, names, reserved)
    columns = {name: names.column(name) for name in design.variables}

    selection = Selection(table.n, table.index, missing)
    selection.check_any_left()
    groups, notes = None, []
    if keys:
        if missing == "raise":
            selection.require([columns[name] for name in design.required] + ([weight] if weight else []))
        selection.require(keys)
        readings = read_readings(left, names, selection)
        usable = None if selection.dropped is None else ~selection.dropped
        grouping = replace(Grouping.from_keys(keys), usable=usable)
        groups = gather(readings.values, grouping)
        # From here on, a row is a group.
        columns = {name: grouping.collapse(column) for name, column in columns.items()}
        weight = None if weight is None else grouping.collapse(weight)
        align = replace(align, grouping=grouping)
        selection = Selection(len(grouping.keys), grouping.keys, missing, "group")
        selection.drop(groups.sizes == 0, "every reading is missing")
    case_weights = None if weight is None else selection.weigh(weight)
    selection.require([columns[name] for name in design.required])

    if groups is None:
        sized, entries = left.read(space, names, selection)
        points = encode(sized, entries, selection)
    else:
        selection.check_any_left()
        groups = groups if selection.dropped is None else groups.select(~selection.dropped)
        with selection.naming_rows():
            sized, entries, estimated = read_groups(space, groups, readings)
            points = sized.encode(entries)
        notes += [describe_groups(groups, keys, table.n), *estimated]

    kept = selection.kept
    columns = {name: column.take(kept) for name, column in columns.items()}
    with selection.naming_rows():
        exog = design.learn(columns, len(points))
    return ModelData(
        space=sized,
        rows=Block(exog, points, None if case_weights is None else selection.take(case_weights)),
        predictors=FormulaPredictors(design, columns, exog),
        index=selection.labels,
        response=left.name,
        n_dropped=selection.n_dropped,
        align=replace(align, kept=kept),
        groups=groups,
        notes=(*notes, *design.notes),
        in_order=align.grouping is None or align.grouping.keeps_order(),
    )


def parse(
    sides: tuple[tuple[syntax.Token, ...], ...], names: Namespace, reserved: set[str]
) -> tuple[LeftSide, RightSide]:
    """Both sides with their names resolved and nothing learned. Patterns skip the `reserved` columns."""
    available = [name for name in names.table.keys if name not in reserved]
    responses: set[str] = set()

    def expand(patterns: tuple[str, ...]) -> list[str]:
        if not patterns:
            return [name for name in available if name not in responses]
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in available):
                raise FormulaError(
                    f"cols({pattern!r}) matches no column. Use * for any text and ? for one character; "
                    f"the columns are {listing(available, 10)}."
                )
        return [name for name in available if any(fnmatchcase(name, pattern) for pattern in patterns)]

    left = LeftSide(syntax.left_items(sides[0], expand), syntax.spelled(sides[0]), names)
    responses.update(left.variables, *map(names.column_names, left.variables))
    terms, intercept, removed = syntax.right_terms(sides[1], expand)
    for source in removed:
        for name in Factor(source, names).expression.variables:
            if not names.has_rows(name):
                raise names.unknown(name)
    design = RightSide(terms, intercept, names)
    left.check_apart(design.variables)
    return left, design


def column_name(weights: Any) -> str:
    """The column that weights come from, whether given as `"w"` or as `data["w"]`."""
    return name_of(weights if isinstance(weights, str | int) else getattr(weights, "name", ""))


def read_readings(left: LeftSide, names: Namespace, selection: Selection, learn: bool = True) -> Column:
    """The (N, c) response of long data. Incomplete readings are struck off `selection`."""
    readings = join(left.columns(names, selection, learn), left.name)
    if readings.values.ndim != 2:
        raise InputError(f"With by=, {left.name!r} must be readings, not matrices. Leave by= out.")
    selection.require([readings])
    selection.check_any_left()
    return readings
