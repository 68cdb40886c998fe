"""Whole clusters, gathered from blocks of rows that may each hold only a part of one."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from frechetreg.core.arrays import Array, chunks, starts_of
from frechetreg.core.rows import Rows, add
from frechetreg.fitting.scores import Scores
from frechetreg.inference.units import MAX_EXACT_CELLS, ClusterUnits

BATCH_CELLS = 2**18


def cluster_sizes(rows: Rows) -> Array:
    """How many rows have each code."""

    def merge(first: Array, second: Array) -> Array:
        shorter, longer = sorted((first, second), key=len)
        return np.append(shorter + longer[: len(shorter)], longer[len(shorter) :])

    return rows.reduce(lambda block: np.bincount(np.asarray(block.clusters)), merge)


class Pieces(NamedTuple):
    """Rows of some clusters, laid out as in `ClusterUnits` with one axis of rows.

    Attributes
    ----------
    counts : how many of the data's rows each stands for
    hat : None where it is `multipliers`
    """

    codes: Array
    counts: Array
    basis: Array
    multipliers: Array
    hat: Any
    vectors: Array

    @classmethod
    def of(cls, scores: Scores) -> "Pieces":
        assert scores.clusters is not None
        hat = None if scores.linear_part is None else scores.linear_part.T
        basis = scores.basis if scores.basis.ndim == 2 else scores.basis[0]
        return cls(scores.clusters, np.ones(len(basis)), basis, scores.multipliers.T, hat, scores.vectors)

    @classmethod
    def left_of(cls, units: ClusterUnits, counts: Array) -> "Pieces":
        """Unfinished clusters, in at most r rows each."""
        units = units.compressed()
        size = units.basis.shape[1]
        basis, multipliers, hat = (
            np.concatenate(part) for part in (units.basis, units.multipliers, units.hat)
        )
        vectors = units.vectors.reshape(len(units.vectors), len(basis), -1)
        own = None if units.hat is units.multipliers else hat
        return cls(units.codes.repeat(size), (counts / size).repeat(size), basis, multipliers, own, vectors)

    @classmethod
    def join(cls, parts: list["Pieces"]) -> "Pieces":
        *by_row, vectors = zip(*parts, strict=True)
        joined: Any = [None if field[0] is None else np.concatenate(field) for field in by_row]
        return cls._make([*joined, np.concatenate(vectors, axis=1)])

    def batches(self, sizes: Array) -> Iterator[tuple[ClusterUnits, Array]]:
        """Clusters of about one size that are all whole or all not, and how many rows each stands for."""
        order = np.argsort(self.codes, kind="stable")
        codes, lengths = np.unique(self.codes[order], return_counts=True)
        starts, (rank, count) = starts_of(lengths), (self.basis.shape[1], self.multipliers.shape[1])
        seen = np.add.reduceat(self.counts[order], starts).round()
        kinds = 2 * np.ceil(3 * np.log2(lengths)) + (seen == sizes[codes])
        exact = np.count_nonzero(sizes) * rank**2 <= MAX_EXACT_CELLS
        for kind in np.unique(kinds):
            members = np.flatnonzero(kinds == kind)
            steps = np.arange(lengths[members].max())
            by_row, by_estimate = rank + count + self.vectors[:, 0].size, rank + self.vectors.shape[2]
            for part in chunks(len(members), len(steps) * by_row + count * by_estimate, BATCH_CELLS):
                own = members[part]
                rows = order.take(starts[own, None] + steps, mode="clip")
                present = (steps < lengths[own, None])[:, :, None]
                basis, multipliers = self.basis[rows] * present, self.multipliers[rows] * present
                hat = multipliers if self.hat is None else self.hat[rows] * present
                yield (
                    ClusterUnits(basis, multipliers, hat, self.vectors[:, rows], codes[own], exact),
                    seen[own],
                )


#: The sum of a kernel over whole clusters, or None; and the pieces of the others.
Progress = tuple[Any, list[Pieces]]


@dataclass(frozen=True)
class ClusterSum:
    """A kernel summed over clusters of the given `sizes`. `start` takes a block, and `merge` joins two."""

    kernel: Callable[[ClusterUnits], Any]
    sizes: Array

    def start(self, scores: Scores) -> Progress:
        return self._settled(None, Pieces.of(scores))

    def merge(self, first: Progress, second: Progress) -> Progress:
        total, pieces = _sum([first[0], second[0]]), first[1] + second[1]
        # Waiting until the pieces have doubled keeps the total work linear.
        if pieces and sum(len(piece.codes) for piece in pieces) >= 2 * len(pieces[0].codes):
            return self._settled(total, Pieces.join(pieces))
        return total, pieces

    def finish(self, progress: Progress) -> Any:
        total, pieces = progress
        return self._settled(total, Pieces.join(pieces))[0] if pieces else total

    def _settled(self, total: Any, pieces: Pieces) -> Progress:
        left = []
        for units, counts in pieces.batches(self.sizes):
            if counts[0] == self.sizes[units.codes[0]]:
                total = _sum([total, self.kernel(units)])
            else:
                left.append(Pieces.left_of(units, counts))
        return total, [Pieces.join(left)] if left else []


def _sum(totals: list[Any]) -> Any:
    totals = [total for total in totals if total is not None]
    return functools.reduce(add, totals) if totals else None
