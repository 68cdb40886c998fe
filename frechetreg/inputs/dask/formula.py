"""A formula and a Dask frame, read into a model's rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from frechetreg.core.arrays import Array, is_dask
from frechetreg.core.rows import Block
from frechetreg.exceptions import FormulaError, check_choice
from frechetreg.inputs.alignment import Alignment
from frechetreg.inputs.complete import Selection
from frechetreg.inputs.dask.failures import check_flat
from frechetreg.inputs.dask.frames import Argument, DaskSource
from frechetreg.inputs.dask.long import LongReader, read_long
from frechetreg.inputs.dask.partitions import Part, is_name, join_parts, take_rows
from frechetreg.inputs.dask.reading import Reader, among_all, check_levels, first_of_each
from frechetreg.inputs.dask.rows import PartitionedRows, RowLabels, RowValues
from frechetreg.inputs.dask.transforms import Pending, evaluate_all, refuse_summaries, survey_and_learn
from frechetreg.inputs.dask.typical import PartitionedFormulaPredictors
from frechetreg.inputs.formula import syntax
from frechetreg.inputs.formula.design import RightSide
from frechetreg.inputs.formula.expressions import Columns, Expression
from frechetreg.inputs.formula.left import LeftSide
from frechetreg.inputs.formula.long import split_keys
from frechetreg.inputs.formula.reader import column_name, parse
from frechetreg.inputs.formula.scope import Namespace
from frechetreg.inputs.model_data import ModelData
from frechetreg.inputs.responses import encode
from frechetreg.inputs.tables import Table
from frechetreg.spaces import Space


def read_dask_formula(
    formula: str, data: Any, space: Space, *, by: Any, weights: Any, missing: str, scope: Mapping[str, Any]
) -> ModelData:
    """What `read_formula` gives, with the rows left where they are."""
    check_choice("missing", missing, ("drop", "raise"))
    source, weight, keys = DaskSource.of(data), None, []
    if weights is not None:
        source, weight = source.with_argument(weights, "weights")
    given = [] if by is None else split_keys(by, source.empty, None)
    for position, values in enumerate(given):
        source, key = source.with_argument(
            values, f"by[{position}]" if position and not is_name(values) else "by"
        )
        keys.append(key)
    table = source.empty
    left, design = parse(
        syntax.split(formula), Namespace(table, scope), set(map(column_name, [weights, *given]))
    )
    for name in (*left.variables, *design.variables):
        if name not in table and name in scope and not is_dask(scope[name]):
            raise FormulaError(
                f"With a Dask frame, {name!r} must be one of its columns. Add it with .assign()."
            )
        Namespace(table, scope).raw(name)
    source = source.with_names([*left.variables, *design.variables])
    if by is not None:
        return read_long(source, LongReader(left, design, keys, weight, missing), formula, space, scope)
    check_flat(space)
    return _read_rows(source, FormulaReader(space, left, design, weight, missing))


def _read_rows(source: DaskSource, reader: "FormulaReader") -> ModelData:
    partitions, design = source.partitions(), reader.design
    answers = survey_and_learn(partitions, reader.survey, reader.expressions)
    sizes = np.array([answer.size if answer else 0 for answer in answers])

    # The sample has every level, so the design learns from it what it would from all rows.
    surveyed = reader.survey(join_parts([answer.sample for answer in answers if answer]))
    assert isinstance(surveyed, Surveyed)
    names, selection, _, columns = reader.select(surveyed.sample)
    with selection.naming_rows():
        refuse_summaries(reader.expressions, columns, selection.n)
        exog = design.learn(columns, selection.n)
    space, entries = reader.left.read(reader.space, names, selection, learn=False)
    encode(space, entries, selection)  # Some spaces lay out their coordinates here.
    for factor in design.factors:
        check_levels(factor.name, len(factor.levels or ()))
    if surveyed.has_levels:
        check_levels(reader.left.name, space.shape[0])
        reader.preamble = surveyed.sample

    rows = PartitionedRows(partitions, reader, sizes, reader(take_rows(surveyed.sample, slice(1))))
    if design.must_span_intercept:
        spanning = rows.reduce(lambda block: _spanning(block.exog), lambda *both: _spanning(np.vstack(both)))
        design.check_spans_intercept(spanning)
    return ModelData(
        space=space,
        rows=rows,
        predictors=PartitionedFormulaPredictors(design, columns, exog, partitions, reader.complete),
        index=RowLabels(rows),
        response=reader.left.name,
        n_dropped=sum(partitions.sizes) - len(rows),
        align=partial(_align, source, reader),
        notes=design.notes,
    )


class Surveyed(NamedTuple):
    """How many of a partition's rows are complete, a sample of them, and whether the response has levels."""

    size: int
    sample: Part
    has_levels: bool


@dataclass
class FormulaReader(Reader):
    space: Space
    left: LeftSide
    design: RightSide
    weights: Argument | None
    missing: str

    @property
    def expressions(self) -> list[Expression]:
        return [*(factor.expression for factor in self.design.factors), *self.left.operands]

    def select(self, part: Part) -> tuple[Namespace, Selection, Array | None, Columns]:
        """A partition's variables, which rows are complete, and those rows' weights and columns."""
        table = Table(part["data"])
        names, selection = Namespace(table, {}), Selection(table.n, table.index, self.missing)
        selection.check_any_left()
        weights = None
        if self.weights is not None:
            weights = selection.weigh(
                Alignment(table.n, table.index, table).read(self.weights.of(part), "weights")
            )
        columns = {name: names.column(name) for name in (*self.design.variables, *self.left.variables)}
        selection.require([columns[name] for name in self.design.required])
        selection.require([columns[name] for each in self.left.operands for name in each.required])
        selection.check_any_left()
        kept = selection.kept
        columns = {name: column.take(kept) for name, column in columns.items()}
        return names, selection, None if weights is None else selection.take(weights), columns

    def complete(self, part: Part) -> tuple[Columns, Array | None]:
        """The complete rows' columns and positions."""
        _, selection, _, columns = self.select(part)
        return columns, selection.kept

    def survey(self, part: Part) -> Surveyed | Pending:
        names, selection, _, columns = self.select(part)
        kept, n = selection.kept, selection.n - selection.n_dropped
        with selection.naming_rows():
            values = evaluate_all(self.expressions, columns, n)
        if isinstance(values, Pending):
            return values
        responses = self.left.columns(names, selection, learn=False)
        with_levels = [column.take(kept) for column in responses if column.is_categorical]
        has_levels = bool(with_levels)
        if not has_levels:
            encode(*self.left.read(self.space, names, selection, learn=False), selection)
        with_levels += [
            c for factor, c in zip(self.design.factors, values, strict=False) if factor.has_levels(c)
        ]
        telling = [np.array([0, n - 1]), *(first_of_each(column.factorize()[0]) for column in with_levels)]
        return Surveyed(n, take_rows(part, among_all(kept, np.concatenate(telling))), has_levels)

    def _read(self, part: Part) -> tuple[Block, Array | None]:
        names, selection, weights, columns = self.select(part)
        points = encode(*self.left.read(self.space, names, selection, learn=False), selection)
        with selection.naming_rows():
            return Block(self.design.apply(columns, len(points)), points, weights), selection.kept


def _spanning(exog: Array) -> Array:
    """Rows of which all others are combinations, the intercept included."""
    scaled = exog / np.maximum(np.abs(exog).max(axis=0), np.finfo(float).tiny)
    order = linalg.qr(np.vstack([np.ones(len(exog)), scaled.T]), mode="r", pivoting=True)[1]
    return exog[order[: exog.shape[1] + 1]]


def _align(source: DaskSource, reader: FormulaReader, values: Any, what: str) -> Any:
    source, argument = source.with_argument(values, what)
    return RowValues(source.partitions(), reader, argument)
