"""Levels that keep their order and their identity, however they were stored."""

import graphlib
import heapq
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.exceptions import InputError, listing


def united(name: str, dtypes: Sequence[pd.CategoricalDtype]) -> pd.CategoricalDtype:
    """The levels of a column's several runs, in an order that agrees with each run's and is else sorted."""
    if all(dtype.categories.equals(dtypes[0].categories) for dtype in dtypes):
        return dtypes[0]
    seen = dtypes[0].categories.append([dtype.categories for dtype in dtypes[1:]]).unique()
    levels = pd.Index(pd.factorize(seen, sort=True)[1])
    graph = graphlib.TopologicalSorter(dict.fromkeys(range(len(levels)), ()))
    for dtype in dtypes:
        for earlier, later in pairwise(levels.get_indexer(dtype.categories).tolist()):
            graph.add(later, earlier)
    order: list[int] = []
    ready: list[int] = []
    try:
        graph.prepare()
        is_settled = True
        while graph.is_active():
            for rank in graph.get_ready():
                heapq.heappush(ready, rank)
            is_settled &= len(ready) == 1
            order.append(heapq.heappop(ready))
            graph.done(order[-1])
        levels = levels[order]
    except graphlib.CycleError:
        levels, is_settled = seen, False
    is_ordered = any(dtype.ordered for dtype in dtypes)
    if is_ordered and not is_settled:
        raise InputError(
            f"The parts of {name!r} do not settle one order of its levels, {listing(levels, 10)}. "
            "Declare it with .astype(pd.CategoricalDtype(levels, ordered=True))."
        )
    return pd.CategoricalDtype(levels, is_ordered)


def from_dictionary(array: Any, name: str) -> pd.Categorical:
    """An Arrow dictionary array, whose chunks may each have their own dictionary."""
    runs = []
    for chunk in getattr(array, "chunks", [array]):
        codes, levels = pd.factorize(chunk.dictionary.to_pandas())
        codes = np.append(codes, -1)[chunk.indices.cast("int64").fill_null(-1).to_numpy()]
        runs.append(pd.Categorical.from_codes(codes, levels, array.type.ordered))
    if not runs:
        return pd.Categorical([])
    dtype = united(name, [run.dtype for run in runs])
    codes = np.concatenate([run.set_categories(dtype.categories).codes for run in runs])
    return pd.Categorical.from_codes(codes, dtype=dtype)


def as_typed(values: Any) -> Any:
    """Decimals of up to six digits as they were typed, where single precision has stored them.

    Widened to float64, a float32 of 0.3 is 0.30000001192..., which is above 0.3 and is another level.
    """
    if isinstance(values, list):
        return list(map(as_typed, values))
    if getattr(getattr(values, "dtype", None), "kind", "") != "f" and not isinstance(values, float):
        return values
    numbers = np.array(values, dtype=float)
    with np.errstate(all="ignore"):
        is_single = numbers.astype(np.float32) == numbers
        stored = numbers[is_single]
        scale = 10 ** np.clip(5 - np.floor(np.log10(np.abs(stored))), 0, 22)
        typed = np.round(stored * scale) / scale
        numbers[is_single] = np.where(typed.astype(np.float32) == stored, typed, stored)
    if isinstance(values, pd.Series):
        return pd.Series(numbers, values.index, name=values.name)
    return numbers if numbers.ndim else float(numbers)
