"""Parts of a design that rest on one row or one cluster, where no sandwich can see the noise."""

from dataclasses import dataclass

import numpy as np

from frechetreg.arrays import Array, squared_norms
from frechetreg.inference.clusters import cluster_sums, collapse, merge_sums
from frechetreg.inference.scores import SATURATED
from frechetreg.rows import PROBE_ROWS, Block, Rows
from frechetreg.weights.design import Design


@dataclass(frozen=True)
class BlindSpots:
    """Orthonormal functionals (b, r) that one row or cluster settles alone, and the rows with leverage 1."""

    directions: Array
    rows: Array

    def touch(self, functionals: Array) -> Array:
        """(k,) booleans: which of these estimates rest on a blind spot?"""
        return squared_norms(functionals @ self.directions.T) > 1e-14 * squared_norms(functionals)

    def avoided(self, span: Array) -> Array:
        """The part of an orthonormal (r, k) span that touches no blind spot."""
        if not len(self.directions) or not span.size:
            return span
        _, overlap, rotation = np.linalg.svd(self.directions @ span)
        return span @ rotation[np.count_nonzero(overlap > 1e-7) :].T


def saturated_rows(rows: Rows, design: Design) -> BlindSpots:
    """The rows with leverage 1."""
    if len(rows) > 4 * PROBE_ROWS:
        # If two disjoint sets of rows each settle the design, no single row is needed.
        probe = design.orthonormal(rows.spaced(PROBE_ROWS)) * np.sqrt(len(rows) / PROBE_ROWS)
        if all(np.linalg.eigvalsh(half.T @ half)[0] > 1e-3 for half in (probe[::2], probe[1::2])):
            return BlindSpots(np.empty((0, design.rank)), np.empty(0, dtype=int))

    def find(block: Block) -> tuple[Array, Array, int]:
        basis = design.orthonormal(block)
        found = np.flatnonzero(1 - squared_norms(basis) < SATURATED)
        return basis[found], found, len(block)

    directions, positions, _ = rows.reduce(
        find, lambda a, b: (np.vstack([a[0], b[0]]), np.append(a[1], b[1] + a[2]), a[2] + b[2])
    )
    return BlindSpots(directions, positions)


def cluster_leverages(rows: Rows, design: Design) -> tuple[Array, Array]:
    """Each cluster's code, and the sum of its rows' leverages."""
    return collapse(
        rows.reduce(
            lambda block: cluster_sums(block.clusters, squared_norms(design.orthonormal(block))), merge_sums
        )
    )


def saturated_clusters(rows: Rows, design: Design, suspects: Array) -> BlindSpots:
    """What the clusters with these sorted codes settle alone, as a dummy for one of them would."""
    if not len(suspects):
        return BlindSpots(np.empty((0, design.rank)), np.empty(0, dtype=int))

    def grams(block: Block) -> Array:
        assert block.clusters is not None
        basis = design.orthonormal(block)
        return np.stack([(own := basis[block.clusters == code]).T @ own for code in suspects])

    shares, vectors = np.linalg.eigh(rows.reduce(grams))
    return BlindSpots(vectors.transpose(0, 2, 1)[1 - shares < SATURATED], saturated_rows(rows, design).rows)
