"""Long data in a Dask frame. Each partition is condensed to a few rows a group; the readings stay behind."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.inputs.alignment import Alignment
from frechetreg.inputs.columns import Column
from frechetreg.inputs.complete import NothingLeft, Selection
from frechetreg.inputs.dask.failures import check_any_left
from frechetreg.inputs.dask.frames import Argument, DaskSource
from frechetreg.inputs.dask.groups import PartitionedGroups
from frechetreg.inputs.dask.partitions import Part, join_parts, take_rows
from frechetreg.inputs.dask.transforms import Pending, evaluate_all, refuse_summaries, survey_and_learn
from frechetreg.inputs.formula import read_formula
from frechetreg.inputs.formula.design import RightSide
from frechetreg.inputs.formula.left import LeftSide
from frechetreg.inputs.formula.long import describe_groups, read_keys
from frechetreg.inputs.formula.reader import read_readings
from frechetreg.inputs.formula.scope import Namespace
from frechetreg.inputs.grouping import Grouping
from frechetreg.inputs.model_data import ModelData
from frechetreg.inputs.tables import Table
from frechetreg.spaces import Space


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


@dataclass(frozen=True)
class LongReader:
    left: LeftSide
    design: RightSide
    keys: list[Argument]
    weights: Argument | None
    missing: str

    def by(self, part: Part) -> list[Any]:
        return [key.of(part) for key in self.keys]

    def open(self, part: Part) -> tuple[Namespace, Alignment, Selection, list[Column]]:
        """A partition's variables and keys, with the rows that have no key or no reading struck off."""
        table = Table(part["data"])
        names, align = Namespace(table, {}), Alignment(table.n, table.index, table)
        selection = Selection(table.n, table.index, self.missing)
        selection.check_any_left()
        keys = read_keys(self.by(part), align)
        if self.missing == "raise":
            weights = [align.read(self.weights.of(part), "weights")] if self.weights else []
            selection.require([*map(names.column, self.design.required), *weights])
        selection.require(keys)
        selection.check_any_left()
        selection.require([names.column(name) for each in self.left.operands for name in each.required])
        return names, align, selection, keys

    def left_columns(self, names: Namespace, selection: Selection) -> tuple[dict[str, Column], int]:
        kept = selection.kept
        columns = {name: names.column(name).take(kept) for name in self.left.variables}
        return columns, selection.n - selection.n_dropped

    def readings(self, part: Part) -> tuple[Array, Grouping]:
        names, _, selection, keys = self.open(part)
        return read_readings(self.left, names, selection, learn=False).values, _grouping(keys, selection)

    def condense(self, part: Part, extra: Argument | None = None) -> Condensed | Pending:
        names, align, selection, keys = self.open(part)
        failure = None
        try:
            selection.check_any_left()
            with selection.naming_rows():
                values = evaluate_all(self.left.operands, *self.left_columns(names, selection))
            if isinstance(values, Pending):
                return values
            read_readings(self.left, names, selection, learn=False)
        except NothingLeft as error:
            failure = error.with_traceback(None)
        grouping = _grouping(keys, selection)
        columns = [names.column(name) for name in self.design.variables]
        columns += [align.read(each.of(part), each.what) for each in (self.weights, extra) if each]

        # Usable rows of a group agree wherever they have values, so one row for each pattern of gaps will do.
        patterns = grouping.codes.astype(np.int64)
        for column in columns:
            grouping.collapse(column)
        for flags in (selection.dropped, *(column.missing() for column in columns)):
            if flags is not None and flags.any():
                patterns = pd.factorize(2 * patterns + flags)[0]
        last = np.full(patterns.max() + 1, -1)
        last[patterns] = np.arange(len(patterns))
        rows, count = np.sort(last[last >= 0]), len(grouping.keys)
        sizes = np.bincount(selection.take(grouping.codes), minlength=count)
        return Condensed(take_rows(part, rows), grouping.codes[rows], sizes, failure)


def read_long(
    source: DaskSource, reader: LongReader, formula: str, space: Space, scope: Mapping[str, Any]
) -> ModelData:
    """One pass finds the groups, and another brings each one's readings together and makes its object."""
    partitions = source.partitions()
    answers = survey_and_learn(partitions, reader.condense, reader.left.operands)
    found = {position: answer for position, answer in enumerate(answers) if answer}
    check_any_left([answer.failure for answer in found.values()], sum(partitions.sizes))
    condensed = join_parts([answer.rows for answer in found.values()])
    names, _, selection, keys = reader.open(condensed)
    with selection.naming_rows():
        refuse_summaries(reader.left.operands, *reader.left_columns(names, selection))

    def leave_partitioned(readings: Array, grouping: Grouping) -> PartitionedGroups:
        sizes, members = np.zeros(len(grouping.keys), dtype=np.intp), {}
        edges = np.cumsum([len(answer.codes) for answer in found.values()])
        for (position, answer), codes in zip(found.items(), np.split(grouping.codes, edges), strict=False):
            own = np.empty(len(answer.sizes) + 1, dtype=np.intp)
            own[answer.codes] = codes
            sizes[own[:-1]] += answer.sizes
            members[position] = np.where(answer.sizes > 0, own[:-1], -1)
        return PartitionedGroups(partitions, reader.readings, members, sizes, readings.shape[1])

    # Columns that were not read keep their names, for patterns and terms that the formula removes.
    unread = source.frame.columns.difference(condensed["data"].columns, sort=False)
    columns = source.frame.columns.unique() if len(unread) else condensed["data"].columns
    data = read_formula(
        formula,
        condensed["data"].reindex(columns=columns),
        space,
        by=reader.by(condensed),
        weights=reader.weights.of(condensed) if reader.weights else None,
        missing=reader.missing,
        scope=scope,
        gather=leave_partitioned,
    )
    assert data.groups is not None and isinstance(data.align, Alignment)
    return replace(
        data,
        align=partial(_align, source, reader, data.align.kept),
        notes=(describe_groups(data.groups, keys, sum(partitions.sizes)), *data.notes[1:]),
    )


def _grouping(keys: list[Column], selection: Selection) -> Grouping:
    return replace(Grouping.from_keys(keys), usable=None if selection.dropped is None else ~selection.dropped)


def _align(source: DaskSource, reader: LongReader, kept: Array | None, values: Any, what: str) -> Array:
    source, argument = source.with_argument(values, what)
    answers = source.partitions().survey(partial(reader.condense, extra=argument))
    condensed = join_parts([answer.rows for answer in answers if answer])
    _, align, selection, keys = reader.open(condensed)
    return replace(align, kept=kept, grouping=_grouping(keys, selection))(argument.of(condensed), what)
