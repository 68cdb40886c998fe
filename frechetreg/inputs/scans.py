"""Passes over many columns that read each byte once."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from frechetreg.core.arrays import Array, chunks

CACHE_CELLS = 2**17


def stack(columns: Sequence[Array], n: int) -> Array:
    """(n,) and (n, k) arrays side by side, in a new float matrix."""
    blocks = [column[:, None] if column.ndim == 1 else column for column in columns]
    edges = list(accumulate((block.shape[1] for block in blocks), initial=0))
    matrix = np.empty((n, edges[-1]), order="F")
    for rows in _passes(blocks, n):
        for block, (start, stop) in zip(blocks, pairwise(edges), strict=True):
            matrix[rows, start:stop] = block[rows]
    return matrix


def all_finite(arrays: Sequence[Array]) -> bool:
    """A quick test that no float is NaN or infinite. Huge values fail it too, so look closer if it fails."""
    if len(arrays) > 2 and (matrix := _shared_matrix(arrays)) is not None and all_finite([matrix]):
        return True
    for rows in _passes(arrays, len(arrays[0])) if arrays else ():
        for array in arrays:
            cells = array[rows].ravel("K")
            if not math.isfinite(np.vdot(cells, cells)):
                return False
    return True


def any_in_row(flags: Array) -> Array:
    """(n,) booleans from (n, ...) ones."""
    return flags if flags.ndim == 1 else np.asarray(flags.any(axis=tuple(range(1, flags.ndim))))


def _shared_matrix(arrays: Sequence[Array]) -> Array | None:
    """The matrix that all these are cut from, if reading it whole is quicker than reading them."""
    base = arrays[0].base
    if isinstance(base, np.ndarray) and base.dtype == float and base.size <= 4 * len(arrays) * arrays[0].size:
        return base if all(array.base is base for array in arrays) else None
    return None


def _passes(arrays: Sequence[Array], n: int) -> list[slice]:
    # Columns cut from a row-major matrix share cache lines, so they are read a few rows at a time.
    if n < CACHE_CELLS // 8 or all(array.flags.f_contiguous for array in arrays):
        return [slice(None)]
    width = sum(array.size // n for array in arrays)
    return chunks(n, min(width, 64), CACHE_CELLS)
