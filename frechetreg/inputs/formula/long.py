"""Long data: one row a reading, one group a row of the model."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from frechetreg.core.arrays import Array, is_dask
from frechetreg.core.readings import Grouped, Groups
from frechetreg.exceptions import InputError
from frechetreg.inputs.alignment import Alignment
from frechetreg.inputs.columns import Column
from frechetreg.inputs.grouping import Grouping
from frechetreg.inputs.tables import Table, length
from frechetreg.spaces import Space

MAX_LIKELY_KEYS = 8


def split_keys(by: Any, table: Table | None, n: int | None) -> list[Any]:
    """The names or arrays in `by`, for data of n rows if that is known. A list of labels is one array."""
    if hasattr(by, "columns") and len(by.shape) == 2:
        by = [by[key] for key in by.columns]
    if not isinstance(by, list | tuple):
        return [by]
    if not by:
        raise InputError("by is empty. Name the column that says which group each reading belongs to.")

    def is_key(key: Any) -> bool:
        return is_dask(key) or length(key) is not None or str(key) in (table or ())

    # What is neither keys nor n labels is taken for the likelier mistake, so that the error fits it.
    several = all(map(is_key, by)) or (len(by) != n and (len(by) <= MAX_LIKELY_KEYS or is_key(by[0])))
    return list(by) if several else [by]


def read_keys(by: Any, rows: Alignment) -> list[Column]:
    """The columns that `by` names or holds: a name, an array, or a list of either."""
    keys = []
    for key in split_keys(by, rows.table, rows.n):
        column = rows.read(key, "by")
        name = getattr(key, "name", None)
        keys.append(replace(column, name=name) if isinstance(name, str) and name else column)
    return keys


def gather(readings: Array, grouping: Grouping) -> Groups:
    """The usable readings group by group, in a new array. A group without any has size 0."""
    codes = grouping.codes
    if grouping.usable is not None:
        codes, readings = codes[grouping.usable], readings.compress(grouping.usable, axis=0)
    if (codes[1:] >= codes[:-1]).all():
        edges = np.searchsorted(codes, np.arange(len(grouping.keys) + 1, dtype=codes.dtype))
        return Groups(readings.copy() if grouping.usable is None else readings, np.diff(edges))
    # Transposing a sparse matrix is a stable counting sort, which is faster than argsort and take.
    index = np.int32 if len(codes) < 2**31 else np.int64
    by_reading = readings[:, 0], codes.astype(index), np.arange(len(codes) + 1, dtype=index)
    table = sparse.csc_array(by_reading, shape=(len(grouping.keys), len(codes))).tocsr()
    gathered = table.data[:, None] if readings.shape[1] == 1 else readings.take(table.indices, axis=0)
    return Groups(gathered, np.diff(table.indptr).astype(np.intp))


def read_groups(space: Space, groups: Grouped, readings: Column) -> tuple[Space, Array, tuple[str, ...]]:
    """The sized space, each group's entries, and notes on how they were estimated."""
    objects, notes = space.estimate(groups)
    # The variables name the sides of a matrix, but not the levels of a quantile function.
    is_vector = isinstance(objects, np.ndarray) and objects.ndim == 2
    return *space.read(objects, None if is_vector else readings.labels), notes


def describe_groups(groups: Grouped, keys: list[Column], n: int) -> str:
    """The note for a summary, where the data had n rows."""
    sizes, total = groups.sizes, int(groups.sizes.sum())
    spread = f"{sizes.min():,} to {sizes.max():,} each, median {np.median(sizes):,.10g}"
    names = ", ".join(key.name for key in keys if key.name != "by")
    return (
        f"{total:,} readings in {len(sizes):,} groups{' by ' + names if names else ''} "
        f"({f'{sizes[0]:,} each' if sizes.min() == sizes.max() else spread})"
        + (f"; {n - total:,} more {'was' if n - total == 1 else 'were'} dropped." if total < n else ".")
    )
