"""Models given as a response and a matrix of predictors."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.arrays import Array
from frechetreg.data import ModelData, Predictors, Term
from frechetreg.exceptions import InputError, InputTypeError, listing, warn
from frechetreg.inputs.alignment import Alignment
from frechetreg.inputs.columns import Column, as_cells, as_column, stack
from frechetreg.inputs.complete import Selection, check_distinct
from frechetreg.inputs.responses import encode, read_parts, read_response
from frechetreg.inputs.tables import Table, is_records, length, new_table, shared_index
from frechetreg.inputs.typical import typical_numbers
from frechetreg.rows import Block
from frechetreg.spaces import Space


class MatrixPredictors(Predictors):
    """Columns used as they are.

    Parameters
    ----------
    exog : (n, m) training rows, without the intercept
    given : names of the columns as they were given, or None for an unlabelled array
    constant : position among those and value of the column taken as the intercept, if any
    """

    def __init__(self, exog: Array, given: list[str] | None, constant: tuple[int, float] | None) -> None:
        self._exog, self._given, self._constant = exog, given, constant

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        if self._given is None:
            return [f"x{j + 1}" for j in range(self._exog.shape[1])]
        skipped = None if self._constant is None else self._constant[0]
        return [name for j, name in enumerate(self._given) if j != skipped]

    @cached_property
    def terms(self) -> list[Term]:  # type: ignore[override]
        return [Term(name, (j,), frozenset([name])) for j, name in enumerate(self.names)]

    def typical(self) -> dict[str, list[Any]]:
        return {name: typical_numbers(self._exog[:, j].copy()) for j, name in enumerate(self.names)}

    def transform(self, new: Any) -> tuple[Array, pd.Index | None]:
        matrix, index = self._read(new)
        m = self._exog.shape[1]
        if not m and self._constant is None:
            return np.empty((len(matrix), 0)), index
        has_constant = self._constant is not None and matrix.shape[1:] == (m + 1,)
        if matrix.shape[1:] != (m,) and not has_constant:
            raise InputError(
                f"The new data has shape {matrix.shape}, but the model has {m} predictors "
                f"({listing(self.names)}). Give a (k, {m}) array, or a frame with those columns."
            )
        selection = Selection(len(matrix), index, "drop")
        selection.require([Column("The new data", "number", matrix, None if has_constant else self.names)])
        if self._constant is not None and has_constant:
            position, value = self._constant
            differs = (matrix[:, position] != value) & ~np.isnan(matrix[:, position])
            if differs.any():
                warn(
                    f"Column {position} was {value:g} throughout the fit and stands for the intercept, so "
                    f"row {listing(np.flatnonzero(differs))}, where it differs, cannot be predicted."
                )
                selection.drop(differs, "the constant differs")
            matrix = np.delete(matrix, position, axis=1)
        else:
            matrix = matrix.copy()
        if selection.dropped is not None:
            matrix[selection.dropped] = np.nan
        return matrix, index

    def _read(self, new: Any) -> tuple[Array, pd.Index | None]:
        m, index = self._exog.shape[1], None
        if isinstance(new, pd.Series):
            by_name = not new.index.empty and any(str(label) in self.names for label in new.index[: m + 1])
            by_name = (by_name and not (m == 1 and len(new) > 2)) or (self._given is not None and m > 1)
            if not by_name:
                index = new.index if m <= 1 else pd.Index([0 if new.name is None else new.name])
        else:
            by_name = hasattr(new, "columns") or isinstance(new, Mapping) or is_records(new)
        if by_name:
            table = new_table(new, self.names)
            names = self.names
            if self._given is None and not any(name in table for name in names):
                names = list(table.keys)
            if self._given and self._constant and self._given[self._constant[0]] in table:
                names = self._given
            return stack([table.column(name).numbers() for name in names], table.n), table.labels
        matrix = as_column([new] if length(new) is None else new, "The new data").numbers()
        if matrix.ndim > 1:
            return matrix, index
        constant = self._constant
        with_constant = constant and len(matrix) == m + 1 and matrix[constant[0]] == constant[1]
        return (matrix[None] if m > 1 or (with_constant and index is None) else matrix[:, None]), index


def _frame(table: Table) -> pd.DataFrame:
    return pd.DataFrame({name: table.column(name).numbers() for name in table.keys}, index=table.labels)


def read_arrays(endog: Any, exog: Any, space: Space, *, weights: Any, missing: str) -> ModelData:
    """Validate and copy a response, (n, m) predictors or None, and case weights or None."""
    is_tuple = bool(space.n_parts)
    if is_tuple and not (isinstance(endog, tuple | list) and len(endog) == space.n_parts):
        raise InputTypeError(f"{space!r} needs endog as a tuple of {space.n_parts} parts, one row each.")
    sources = [*endog, exog] if is_tuple else [endog, exog]
    index = None
    for position, source in enumerate(sources):
        index = shared_index(index, source, "exog" if position == len(sources) - 1 else "endog")

    response = None if is_tuple else (as_column if space.numeric else as_cells)(endog, _name(endog) or "y")
    n = len(response) if response is not None else _count(endog)
    design, notes = _read_exog(exog, n)
    if index is None and (design.labels is not None or hasattr(endog, "columns") or _name(endog)):
        index = pd.RangeIndex(n)

    selection = Selection(n, index, missing)
    case_weights = None if weights is None else selection.weigh(Alignment(n, index).read(weights, "weights"))
    selection.require([design])
    if response is None:
        sized, entries = read_parts(space, tuple(endog), "endog", selection)
    else:
        if response.kind in ("number", "boolean") and response.values.ndim == 1 and not _name(endog):
            response = Column("y", "number", response.numbers()[:, None]) if space.numeric else response
        sized, entries = read_response(space, [response], _name(endog) or "endog", selection)
    points = encode(sized, entries, selection)

    matrix = selection.take(design.values)
    constant = _find_constant(matrix)
    if constant is not None:
        matrix = _without(matrix, constant[0])
    elif selection.dropped is None:
        matrix = matrix.copy(order="K")
    given = None if design.labels is None else list(map(str, design.labels))
    return ModelData(
        space=sized,
        rows=Block(matrix, points, None if case_weights is None else selection.take(case_weights)),
        predictors=MatrixPredictors(matrix, given, constant),
        index=None if index is None else selection.labels,
        response=_name(endog) or "y",
        n_dropped=selection.n_dropped,
        align=Alignment(n, index, None, selection.kept),
        notes=notes,
    )


def _name(values: Any) -> str:
    """A Series' name, or nothing."""
    name = None if hasattr(values, "columns") else getattr(values, "name", None)
    return "" if name is None else str(name)


def _count(parts: Any) -> int:
    return _count(parts[0]) if isinstance(parts[0], tuple) else length(parts[0]) or 0


def _read_exog(exog: Any, n: int) -> tuple[Column, tuple[str, ...]]:
    notes: tuple[str, ...] = ()
    if exog is None:
        return Column("exog", "number", np.empty((n, 0))), notes
    if isinstance(exog, Mapping):
        exog = _frame(Table(exog, "exog"))
    column = as_column(exog, _name(exog) or "exog")
    if column.values.ndim == 1:
        notes = column.unit_note()
        column = Column("exog", "number", column.numbers()[:, None], [_name(exog)] if _name(exog) else None)
    elif isinstance(exog, pd.DataFrame):
        dated = [j for j, dtype in enumerate(exog.dtypes) if dtype.kind in "mM"]
        notes = sum((as_column(exog.iloc[:, j], str(exog.columns[j])).unit_note() for j in dated), ())
    if column.values.ndim != 2:
        raise InputError(f"exog has shape {column.values.shape}. Give (n, m): one column a predictor.")
    if len(column) != n:
        raise InputError(f"endog has {n:,} rows and exog has {len(column):,}. Give both one row a case.")
    check_distinct(column.labels or (), "exog")
    return column, notes


def _find_constant(matrix: Array) -> tuple[int, float] | None:
    """Position and value of the first column of ones, or else of the first non-zero constant."""
    first = matrix[0]
    alike = first == matrix[-1]
    if not alike.any():
        return None
    candidates = np.flatnonzero(
        alike & (first != 0) & (matrix[:: len(matrix) // 64 + 1] == first).all(axis=0)
    )
    for j in sorted(candidates.tolist(), key=lambda j: first[j] != 1):
        if (matrix[:, j] == first[j]).all():
            return j, float(first[j])
    return None


def _without(matrix: Array, position: int) -> Array:
    rest = np.empty_like(matrix, shape=(len(matrix), matrix.shape[1] - 1))
    rest[:, :position], rest[:, position:] = matrix[:, :position], matrix[:, position + 1 :]
    return rest
