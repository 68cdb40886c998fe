"""Long data: readings held group by group."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import as_strided

from frechetreg.arrays import Array, chunks, starts_of

#: Subsamples are evenly spaced windows on a few shuffles of each group.
SHUFFLES, WINDOWS = 3, 24


class Grouped(Protocol):
    """Readings in groups, whether in memory or in partitions."""

    @property
    def sizes(self) -> Array: ...

    def select(self, keep: Array) -> "Grouped": ...

    def by_group(self, function: Callable[["Groups"], Any]) -> Any:
        """`function` of all groups, for one that gives an array, or a tuple of them, with a row a group."""


@dataclass(frozen=True)
class Groups:
    """Complete readings (N, c), one group after another, and the (G,) sizes of the groups."""

    readings: Array
    sizes: Array

    @property
    def starts(self) -> Array:
        """Position of each group's first reading."""
        return starts_of(self.sizes)

    def by_size(self) -> Iterator[tuple[Array, Array]]:
        """Positions (g,) and copied readings (g, size, c) of groups of one size, the largest first."""
        (count, width), (down, across) = self.readings.shape, self.readings.strides
        order, starts = np.argsort(-self.sizes, kind="stable"), self.starts
        for members in np.split(order, np.flatnonzero(np.diff(self.sizes[order])) + 1):
            size = int(self.sizes[members[0]])
            windows = as_strided(self.readings, (count - size + 1, size, width), (down, down, across))
            for part in chunks(len(members), size * width):
                yield members[part], windows[starts[members[part]]]

    def select(self, keep: Array) -> "Groups":
        """The groups for which the booleans `keep` are set."""
        return Groups(self.readings[np.repeat(keep, self.sizes)], self.sizes[keep])

    def by_group(self, function: Callable[["Groups"], Any]) -> Any:
        return function(self)

    def subsamples(self, size: int) -> Iterator["Groups"]:
        """Many draws of `size` readings from each group, which together use its readings about equally.

        A group's own values seed its draws, so neither the order of the rows nor the other groups matter.
        """
        group, starts = np.repeat(np.arange(len(self.sizes), dtype=np.uint64), self.sizes), self.starts

        def order_by(hashes: Array) -> Array:
            return np.argsort(group << np.uint64(32) | hashes >> np.uint64(32))

        hashes = pd.util.hash_pandas_object(pd.DataFrame(self.readings), index=False).to_numpy()
        canonical = order_by(hashes)
        keys = np.repeat(np.add.reduceat(hashes, starts) - starts.astype(np.uint64), self.sizes)
        keys += np.arange(len(keys), dtype=np.uint64)
        for _ in range(SHUFFLES):
            keys = pd.util.hash_array(keys)
            shuffled = canonical[order_by(keys)]
            for window in range(WINDOWS):
                steps = (window * self.sizes[:, None] // WINDOWS + np.arange(size)) % self.sizes[:, None]
                chosen = shuffled[(starts[:, None] + steps).ravel()]
                yield Groups(self.readings[chosen], np.full(len(self.sizes), size))
