"""What the readers of one partition share."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.rows import Block
from frechetreg.exceptions import SizeError
from frechetreg.inputs.alignment import Alignment
from frechetreg.inputs.complete import NothingLeft
from frechetreg.inputs.dask.partitions import Part, count_rows, index_of, join_parts
from frechetreg.inputs.tables import Table

MAX_LEVELS = 4096


class Piece(NamedTuple):
    """A partition's complete rows, their labels, and where they were among its rows."""

    block: Block
    labels: Any
    align: Alignment


class Reader(ABC):
    """Makes a partition into rows of a model."""

    #: For a categorical response, rows with every level. Read first, they give all partitions its columns.
    preamble: Part | None = None

    @abstractmethod
    def _read(self, part: Part) -> tuple[Block, Array | None]:
        """The complete rows, and their positions or None for all."""

    def __call__(self, part: Part) -> Piece:
        n, index = count_rows(part), index_of(part)
        if self.preamble is None:
            block, kept = self._read(part)
        else:
            extra = count_rows(self.preamble)
            block, kept = self._read(join_parts([self.preamble, part]))
            block, kept = block.take(slice(extra, None)), None if kept is None else kept[extra:] - extra
            if not len(block):
                raise NothingLeft("Only the preamble is complete.")
        align = Alignment(n, index, Table(part["data"]) if "data" in part else None, kept)
        return Piece(block, index if index is None or kept is None else index[kept], align)


def first_of_each(codes: Array) -> Array:
    """Where each code from 0 first occurs, up to one code past the limit."""
    first = np.full(codes.max() + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return np.sort(first[first < len(codes)])[: MAX_LEVELS + 1]


def check_levels(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise SizeError(
            f"{name} has more than {MAX_LEVELS:,} levels, the limit on Dask. Merge some, or leave it out."
        )


def among_all(kept: Array | None, positions: Array) -> Array:
    """Sorted, distinct positions among all rows, for these among the kept ones."""
    positions = np.unique(positions)
    return positions if kept is None else kept[positions]
