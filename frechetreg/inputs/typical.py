"""The values of a variable at which a summary shows fits."""

from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.inputs.columns import Column


def typical_levels(column: Column, repeats: Array | None = None) -> list[Any]:
    """The commonest level, then the others in order. Each row may stand for several, as `repeats` says."""
    codes, index = column.factorize()
    levels = index.tolist()
    commonest = levels.pop(np.bincount(codes.astype(np.intp) + 1, repeats)[1:].argmax())
    return [commonest, *levels]


def typical_numbers(values: Array) -> list[Any]:
    """The mean and a standard deviation either side, within the range; or two values, commonest first."""
    low, high = float(values.min()), float(values.max())
    if low == high:
        return [low]
    if ((values[:64] == low) | (values[:64] == high)).all():
        n_low, n_high = np.count_nonzero(values == low), np.count_nonzero(values == high)
        if n_low + n_high == len(values):
            return commoner_first(low, high, n_low, n_high)
    return around(float(values.mean()), float(values.std(ddof=1)), low, high)


def commoner_first(low: float, high: float, n_low: Any, n_high: Any) -> list[Any]:
    return [low, high] if n_low >= n_high else [high, low]


def around(mean: float, deviation: float, low: float, high: float) -> list[Any]:
    return [min(max(value, low), high) for value in (mean, mean - deviation, mean + deviation)]


def typical_values(column: Column, observed: bool = False) -> list[Any]:
    """Typical values of any column; if `observed`, the nearest that occur in it."""
    column = column.take(np.flatnonzero(~column.missing()))
    if not len(column):
        return [None]
    if column.is_categorical or column.kind == "boolean":
        return typical_levels(column)
    if column.kind == "object":
        return [column.values[0]]
    if column.values.ndim > 1:
        usual = column.values[0] if observed else column.values.mean(axis=0)
        return [usual if column.labels is None or usual.ndim > 1 else pd.Series(usual, index=column.labels)]
    numbers = column.numbers()
    targets = typical_numbers(numbers)
    if column.kind == "number" and not observed:
        return targets
    return column.values[nearest(numbers, targets)].tolist()


def nearest(numbers: Array, targets: list[float]) -> list[int]:
    """Distinct positions of the numbers that are nearest to each target."""
    return list(dict.fromkeys(int(np.abs(numbers - target).argmin()) for target in targets))
