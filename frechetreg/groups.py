"""Long data: readings held group by group."""

from dataclasses import dataclass

import numpy as np

from frechetreg.arrays import Array


@dataclass(frozen=True)
class Groups:
    """Complete readings (N, c), one group after another, and the (G,) sizes of the groups."""

    readings: Array
    sizes: Array

    @property
    def starts(self) -> Array:
        """Position of each group's first reading."""
        return np.cumsum(self.sizes) - self.sizes

    def select(self, keep: Array) -> "Groups":
        """The groups for which the booleans `keep` are set."""
        return Groups(self.readings[np.repeat(keep, self.sizes)], self.sizes[keep])

    def subsample(self, size: int, generator: np.random.Generator) -> "Groups":
        """`size` readings from each group, without replacement."""
        group = np.repeat(np.arange(len(self.sizes)), self.sizes)
        shuffled = np.argsort(group + generator.random(len(group)))
        chosen = shuffled[(self.starts[:, None] + np.arange(size)).ravel()]
        return Groups(self.readings[chosen], np.full(len(self.sizes), size))
