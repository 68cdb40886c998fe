"""Results with a value for each row, as Dask collections that are not yet computed."""

from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from frechetreg.exceptions import InputTypeError, RowError
from frechetreg.partitioned.failures import needs_memory
from frechetreg.partitioned.partitions import pieces
from frechetreg.partitioned.tasks import call, ship


def collect(tasks: list[Any], example: Any, sizes: Sequence[float], divisions: Any = None) -> Any:
    """The tasks' answers end to end. Each is shaped like `example`, with `sizes` rows (NaN if unknown)."""
    if isinstance(example, tuple):
        items = [
            collect([task[j] for task in tasks], item, sizes, divisions) for j, item in enumerate(example)
        ]
        return getattr(example, "_make", tuple)(items)
    if isinstance(example, pd.DataFrame | pd.Series):
        return dd.from_delayed(tasks, meta=example.iloc[:0], divisions=divisions, verify_meta=False)
    if not isinstance(example, np.ndarray):
        raise needs_memory("A prediction whose objects are not numbers")
    shapes = [(size, *example.shape[1:]) for size in sizes]
    return da.concatenate([da.from_delayed(*each, example.dtype) for each in zip(tasks, shapes, strict=True)])


def predict_lazily(predict: Callable[[Any], Any], new: Any) -> Any:
    """`predict` for each partition of a Dask frame, Series or array."""
    if isinstance(new, da.Array):
        new = new[:, None] if new.ndim == 1 else new
        empty, sizes, divisions = np.empty((0, *new.shape[1:]), new.dtype), new.chunks[0], None
    elif isinstance(new, dd.DataFrame | dd.Series):
        new = (new if new.ndim == 2 else new.to_frame()).optimize()
        empty, sizes = new._meta, [np.nan] * new.npartitions
        divisions = new.divisions if new.known_divisions else None
    else:
        raise InputTypeError(f"The new data must be a Dask frame or array, not a {type(new).__name__}.")

    def task(piece: Any, start: float) -> Any:
        try:
            return predict(piece)
        except RowError as error:
            raise error if np.isnan(start) or hasattr(piece, "index") else error.moved(int(start)) from None

    example, shipped = predict(empty), ship(task)
    starts = np.append(0, np.cumsum(sizes))
    return collect(
        [call(shipped, *each) for each in zip(pieces(new), starts, strict=False)], example, sizes, divisions
    )
