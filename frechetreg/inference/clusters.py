"""Sums within clusters, merged across blocks of rows."""

import numpy as np
from scipy import sparse

from frechetreg.arrays import Array

#: Pieces of (codes, sums); a code may appear in several.
ClusterSums = list[tuple[Array, Array]]


def sum_by(codes: Array, values: Array, count: int) -> Array:
    """(count, ...) sums of the (n, ...) values that share each code."""
    rows = len(codes)
    indicator = sparse.csc_array((np.ones(rows), codes, np.arange(rows + 1)), shape=(count, rows))
    return (indicator @ values.reshape(rows, -1)).reshape(count, *values.shape[1:])


def cluster_sums(codes: Array | None, values: Array) -> ClusterSums:
    """One piece, with only the clusters that are present."""
    assert codes is not None
    present, positions = np.unique(codes, return_inverse=True)
    return [(present, sum_by(positions, values, len(present)))]


def collapse(pieces: ClusterSums) -> tuple[Array, Array]:
    """Sorted codes and their complete sums."""
    if len(pieces) > 1:
        pieces = cluster_sums(*map(np.concatenate, zip(*pieces, strict=True)))
    return pieces[0]


def merge_sums(first: ClusterSums, second: ClusterSums) -> ClusterSums:
    """Collapses only when the pieces have doubled, which keeps the total work linear."""
    pieces = first + second
    if sum(len(codes) for codes, _ in pieces) >= 2 * len(pieces[0][0]):
        return [collapse(pieces)]
    return pieces
