"""Typical values of a formula's variables, over all partitions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.inputs.columns import Column
from frechetreg.inputs.dask.moments import Moments
from frechetreg.inputs.dask.partitions import Part, Partitions, join_parts, take_rows
from frechetreg.inputs.formula.design import RightSide
from frechetreg.inputs.formula.expressions import Columns
from frechetreg.inputs.formula.predictors import FormulaPredictors
from frechetreg.inputs.tables import Table
from frechetreg.inputs.typical import nearest, typical_levels, typical_values

#: Of a variable's values in one partition: some rows that stand for them, and what else is needed.
Digest = Callable[[str, Column], tuple[Any, Any]]


class PartitionedFormulaPredictors(FormulaPredictors):
    """Learned from a sample. `complete` gives the columns and positions of a partition's complete rows."""

    def __init__(
        self,
        design: RightSide,
        columns: Columns,
        exog: Array,
        partitions: Partitions,
        complete: Callable[[Part], tuple[Columns, Array | None]],
    ) -> None:
        super().__init__(design, columns, exog)
        self._partitions, self._complete = partitions, complete

    def counterfactual(self, values: dict[str, Any], rows: Any) -> Any:
        def design(piece: Any) -> Array:
            table, kept = piece.align.table, piece.align.kept
            variables = {name: table.column(name).take(kept) for name in self._templates}
            return self._design_if(values, variables, len(piece.block))

        return rows.with_exog(design)

    def typical(self) -> dict[str, list[Any]]:
        """In one pass, and another for variables whose typical values must be ones that occur."""
        typical: dict[str, list[Any]] = {name: [None] for name in self._templates}
        targets = {}
        for name, (column, digests) in self._survey(list(typical), self._digest).items():
            observed = name in self._as_observed
            if self._has_levels(name, column):
                typical[name] = typical_levels(column, np.concatenate(digests))
            elif column.kind == "object" or (column.values.ndim > 1 and observed):
                typical[name] = typical_values(column, observed)
            elif column.values.ndim > 1:
                mean = Moments.join(*digests).mean[None]
                typical[name] = typical_values(Column(name, "number", mean, column.labels))
            else:
                typical[name] = Moments.join(*digests).typical()
                if observed or column.kind != "number":
                    targets[name] = typical[name]
        found = self._survey(
            list(targets), lambda name, own: (sorted(nearest(own.numbers(), targets[name])), None)
        )
        for name, (column, _) in found.items():
            typical[name] = column.values[nearest(column.numbers(), targets[name])].tolist()
        return typical

    def _has_levels(self, name: str, column: Column) -> bool:
        return name in self._as_levels or column.is_categorical or column.kind == "boolean"

    def _digest(self, name: str, column: Column) -> tuple[Any, Any]:
        if self._has_levels(name, column):
            codes = column.factorize()[0]
            first = pd.Series(codes).drop_duplicates()
            return first.index.to_numpy(), np.bincount(codes)[first.to_numpy()]
        return [0], None if column.kind == "object" else Moments.of(column.numbers())

    def _survey(self, names: list[str], digest: Digest) -> dict[str, tuple[Column, list[Any]]]:
        """For each variable that is ever present, the rows that `digest` picks and its other answers."""
        complete = self._complete

        def survey(part: Part) -> dict[str, tuple[Part, Any]]:
            columns, kept = complete(part)
            found = {}
            for name in names:
                present = np.flatnonzero(~columns[name].missing())
                if len(present):
                    rows, more = digest(name, columns[name].take(present))
                    rows = present[rows] if kept is None else kept[present[rows]]
                    found[name] = take_rows({"data": part["data"]}, rows), more
            return found

        answers = [answer for answer in self._partitions.survey(survey) if answer] if names else []
        digests = {name: [answer[name] for answer in answers if name in answer] for name in names}
        return {
            name: (
                Table(join_parts([rows for rows, _ in own])["data"]).column(name),
                [more for _, more in own],
            )
            for name, own in digests.items()
            if own
        }
