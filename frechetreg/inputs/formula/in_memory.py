"""A formula and a frame in memory, read into a model's rows."""

from collections.abc import Mapping
from typing import Any

from frechetreg.exceptions import InputError, InputTypeError
from frechetreg.inputs.formula import syntax
from frechetreg.inputs.formula.extras import ONE, split_extras
from frechetreg.inputs.formula.panel import PanelCases, PanelTerms
from frechetreg.inputs.formula.reader import Cases, parse
from frechetreg.inputs.formula.scope import Namespace
from frechetreg.inputs.grouping import gather, split_keys
from frechetreg.inputs.model_data import ModelData
from frechetreg.inputs.tables import DataTable, is_name
from frechetreg.spaces import Space


def read_formula(
    formula: str,
    data: Any,
    space: Space,
    *,
    by: Any,
    weights: Any,
    reading_weights: Any,
    missing: str,
    scope: Mapping[str, Any],
    time: Any = None,
    panel: Any = None,
) -> ModelData:
    """Validate and copy what a formula uses of `data`, and of the caller's `scope`."""
    sides, table = syntax.split(formula), DataTable(data)
    names, keys = Namespace(table, scope), split_keys(by, table, table.n)
    ordinary, extras = split_extras(sides[1], names)
    if not extras.lags and not (time is panel is None):
        raise InputError("time= and panel= are for formulas with lag(k). For effects of units, write x | id.")
    if extras.lags and extras.factors and time is panel is None:
        raise InputError(
            f"Say whose past a lag is: panel={extras.factors[0]!r} if each of its levels is a series, or "
            "time= for a single series."
        )
    for what, name in (("time", time), ("panel", panel)):
        if not (name is None or is_name(name)):
            raise InputTypeError(f"{what} must name a column of the data, not be a {type(name).__name__}.")
    baselines = [parse((tokens, ONE), names, [])[0] for tokens in extras.baselines.values()]
    special = [*extras.factors, *(name for side in baselines for name in side.variables)]
    left, design = parse(
        (sides[0], ordinary), names, [weights, reading_weights, time, panel, *keys, *special]
    )
    left.check_apart(special)
    arguments = left, design, names, keys, weights, missing, reading_weights
    cases = (
        PanelCases(PanelTerms(extras, left, baselines, time, panel), *arguments)
        if extras
        else Cases(*arguments)
    )
    if not keys:
        return cases.model_data(*cases.responses(space))
    readings, grouping = cases.readings(), cases.grouping()
    gathered = gather(
        readings.values, grouping.codes, len(grouping.keys), grouping.usable, cases.reading_weights
    )
    return cases.model_data_by_group(space, gathered, readings.labels, grouping, table.n)
