"""The values of a variable at which a summary shows fits."""

from typing import Any

import numpy as np
import pandas as pd

from frechetreg.arrays import Array
from frechetreg.inputs.columns import Column


def typical_levels(column: Column) -> list[Any]:
    """The commonest level, then the others in order."""
    codes, index = column.factorize()
    levels = index.tolist()
    commonest = levels.pop(np.bincount(codes[codes >= 0]).argmax())
    return [commonest, *levels]


def typical_numbers(values: Array) -> list[Any]:
    """The mean and a standard deviation either side, within the range; or two values, commonest first."""
    low, high = float(values.min()), float(values.max())
    if low == high:
        return [low]
    if ((values[:64] == low) | (values[:64] == high)).all():
        n_low, n_high = np.count_nonzero(values == low), np.count_nonzero(values == high)
        if n_low + n_high == len(values):
            return [low, high] if n_low >= n_high else [high, low]
    mean, deviation = float(values.mean()), float(values.std(ddof=1))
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
    nearest = dict.fromkeys(int(np.abs(numbers - target).argmin()) for target in targets)
    return column.values[list(nearest)].tolist()
