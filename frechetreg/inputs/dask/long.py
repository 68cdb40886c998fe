"""Long data in a Dask frame. Each partition is condensed to a few rows a group; the readings stay behind."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.inputs.complete import NothingLeft
from frechetreg.inputs.dask.failures import check_any_left
from frechetreg.inputs.dask.groups import PartitionedGroups
from frechetreg.inputs.dask.partitions import Part, Partitions, join_parts, take_rows
from frechetreg.inputs.dask.transforms import Pending, evaluate_all, survey_and_learn
from frechetreg.inputs.formula.expressions import Expression
from frechetreg.inputs.formula.reader import Cases
from frechetreg.inputs.model_data import ModelData
from frechetreg.inputs.tables import is_name
from frechetreg.spaces import Space

Opener = Callable[[Part], Cases]


class Condensed(NamedTuple):
    """Rows that say all that a partition does about its groups, apart from their readings.

    Attributes
    ----------
    codes : each row's group among the partition's own
    sizes : how many usable readings each of those groups has here
    failure : why none is usable, if so
    """

    rows: Part
    codes: Array
    sizes: Array
    failure: NothingLeft | None


def read_long(partitions: Partitions, open_: Opener, operands: list[Expression], space: Space) -> ModelData:
    """One pass finds the groups, and another brings each one's readings together and makes its object."""
    answers = survey_and_learn(partitions, partial(_condense, open_, {}), operands)
    found = {position: answer for position, answer in enumerate(answers) if answer}
    check_any_left([answer.failure for answer in found.values()], sum(partitions.sizes))
    cases = open_(join_parts([answer.rows for answer in found.values()]))
    evaluate_all(operands, cases)  # Code that depends on other rows may only show it across partitions.
    some, grouping = cases.readings(), cases.grouping()

    sizes, members = np.zeros(len(grouping.keys), dtype=np.intp), {}
    edges = np.cumsum([len(answer.codes) for answer in found.values()])
    for (position, answer), codes in zip(found.items(), np.split(grouping.codes, edges), strict=False):
        own = np.empty(len(answer.sizes) + 1, dtype=np.intp)
        own[answer.codes] = codes
        sizes[own[:-1]] += answer.sizes
        members[position] = np.where(answer.sizes > 0, own[:-1], -1)
    readings = PartitionedGroups(partitions, open_, members, sizes, some.values.shape[1])
    data = cases.model_data_by_group(space, readings, some.labels, grouping, sum(partitions.sizes))
    return replace(data, align=partial(_align, partitions, open_, cases.selection.kept))


def _condense(open_: Opener, arguments: dict[str, Any], part: Part) -> Condensed | Pending:
    """`arguments`, such as clusters, are further columns that must have one value in a group."""
    cases, failure = open_(part), None
    cases.selection.check_any_left()
    try:
        if isinstance(values := evaluate_all(cases.left.operands, cases), Pending):
            return values
        cases.readings()
    except NothingLeft as error:
        failure = error.with_traceback(None)
    grouping = cases.grouping()
    columns = [*cases.columns.values(), *([cases.weight] if cases.weight else [])]
    columns += [cases.align.read(part.get(what, name), what) for what, name in arguments.items()]

    # Usable rows of a group agree wherever they have values, so one row for each pattern of gaps will do.
    patterns = grouping.codes.astype(np.int64)
    for column in columns:
        grouping.collapse(column)
    for gaps in (~grouping.usable, *(column.missing() for column in columns)):
        if gaps.any():
            patterns = pd.factorize(2 * patterns + gaps)[0]
    last = np.full(patterns.max() + 1, -1)
    last[patterns] = np.arange(len(patterns))
    rows = np.sort(last[last >= 0])
    sizes = np.bincount(cases.selection.take(grouping.codes), minlength=len(grouping.keys))
    return Condensed(take_rows(part, rows), grouping.codes[rows], sizes, failure)


def _align(partitions: Partitions, open_: Opener, kept: Array | None, values: Any, what: str) -> Array:
    name = values if is_name(values) else None
    answers = partitions.including(what, values).survey(partial(_condense, open_, {what: name}))
    condensed = join_parts([answer.rows for answer in answers if answer])
    cases = open_(condensed)
    cases.readings()
    return replace(cases.align, kept=kept, grouping=cases.grouping())(condensed.get(what, name), what)
