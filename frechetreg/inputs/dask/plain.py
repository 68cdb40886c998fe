"""Models given as a response and a matrix of predictors, some of them in Dask."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.rows import Block
from frechetreg.exceptions import check_choice
from frechetreg.inputs import read_arrays
from frechetreg.inputs.alignment import Alignment
from frechetreg.inputs.columns import as_column
from frechetreg.inputs.dask.failures import check_flat
from frechetreg.inputs.dask.frames import Argument
from frechetreg.inputs.dask.moments import Moments
from frechetreg.inputs.dask.partitions import Part, Partitions, is_name, join_parts, take_rows
from frechetreg.inputs.dask.reading import Reader, among_all, check_levels, first_of_each
from frechetreg.inputs.dask.rows import PartitionedRows, RowLabels, RowValues
from frechetreg.inputs.matrix import MatrixPredictors
from frechetreg.inputs.model_data import ModelData
from frechetreg.spaces import Labels, Space


def read_dask_arrays(endog: Any, exog: Any, space: Space, *, weights: Any, missing: str) -> ModelData:
    """What `read_arrays` gives, in one pass that leaves the rows where they are."""
    check_flat(space)
    check_choice("missing", missing, ("drop", "raise"))
    is_tuple = space.n_parts and isinstance(endog, tuple | list)
    responses = {f"endog[{j}]": part for j, part in enumerate(endog)} if is_tuple else {"endog": endog}
    partitions = Partitions({**responses, "exog": exog, "weights": _array(weights, "weights")})
    reader = ArrayReader(space, missing)
    answers = partitions.survey(reader.survey)
    sizes = np.array([answer[0] if answer else 0 for answer in answers])

    # The sample has every level, and varies in every column that does.
    sample = reader.survey(join_parts([answer[1] for answer in answers if answer]))[1]
    data = reader.model_data(sample)
    assert isinstance(data.predictors, MatrixPredictors)
    given, constant = data.predictors._given, data.predictors._constant
    reader.constant = None if constant is None else constant[0]
    if reader.has_levels(sample):
        check_levels("endog", data.space.shape[0])
        reader.preamble = sample
    rows = PartitionedRows(partitions, reader, sizes, reader(take_rows(sample, slice(1))))
    return replace(
        data,
        rows=rows,
        predictors=PartitionedMatrixPredictors(rows, given, constant),
        index=None if data.index is None else RowLabels(rows),
        n_dropped=sum(partitions.sizes) - len(rows),
        align=partial(_align, rows),
    )


@dataclass
class ArrayReader(Reader):
    """`constant` is the position of the column that stands for the intercept."""

    space: Space
    missing: str
    constant: int | None = None

    def model_data(self, part: Part, space: Space | None = None, partial: bool = False) -> ModelData:
        endog = part.get("endog", tuple(part[name] for name in part if name.startswith("endog[")))
        options: dict[str, Any] = {
            "weights": part.get("weights"),
            "missing": self.missing,
            "partial": partial,
        }
        return read_arrays(endog, part.get("exog"), space or self.space, **options)

    def has_levels(self, part: Part) -> bool:
        return self.space.reads_categories and as_column(part["endog"], "endog").is_categorical

    def survey(self, part: Part) -> tuple[int, Part]:
        """How many rows are complete, and a sample of them."""
        has_levels = self.has_levels(part)
        block, kept = _rows(self.model_data(part, Labels() if has_levels else None, partial=True))
        telling = [[0], (block.exog != block.exog[0]).argmax(axis=0)]
        if has_levels:
            telling.append(first_of_each(block.points.argmax(axis=1)))
        return len(block), take_rows(part, among_all(kept, np.concatenate(telling)))

    def _read(self, part: Part) -> tuple[Block, Array | None]:
        block, kept = _rows(self.model_data(part, partial=True))
        if self.constant is not None:
            block = replace(block, exog=np.delete(block.exog, self.constant, axis=1))
        return block, kept


class PartitionedMatrixPredictors(MatrixPredictors):
    def __init__(self, rows: PartitionedRows, given: Any, constant: Any) -> None:
        super().__init__(rows.example.block.exog, given, constant)
        self._rows = rows

    def counterfactual(self, values: dict[str, Any], rows: Any) -> Any:
        def design(piece: Any) -> Array:
            variables = MatrixPredictors(piece.block.exog, self._given, self._constant).variables
            return self._design_if(values, variables, len(piece.block))

        return rows.with_exog(design)

    def typical(self) -> dict[str, list[Any]]:
        moments = self._rows.reduce(lambda block: Moments.of(block.exog), Moments.join)
        return {name: own.typical() for name, own in zip(self.names, moments.columns(), strict=True)}


def _rows(data: ModelData) -> tuple[Block, Array | None]:
    assert isinstance(data.align, Alignment)
    return data.rows.whole("A partition"), data.align.kept


def _array(values: Any, what: str) -> Any:
    if values is not None and is_name(values):
        Alignment(0, None).read(values, what)  # Raises, as there is no frame to look in.
    return values


def _align(rows: PartitionedRows, values: Any, what: str) -> Any:
    return RowValues(
        Partitions({**rows.partitions.inputs, what: _array(values, what)}), rows.read, Argument(what)
    )
