"""How rows are related: not at all, within clusters, or along a series. Each gives independent units."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.rows import add
from frechetreg.fitting.scores import Scores
from frechetreg.inference.clusters import ClusterSum
from frechetreg.inference.influence import Estimates
from frechetreg.inference.serial import SerialSums
from frechetreg.inference.units import RowUnits

Kernel = Callable[[Any], Any]


def nothing(units: Any) -> tuple[()]:
    return ()


class Dependence(ABC):
    #: For the label of a test.
    name: ClassVar[str]

    n_units: int

    def between_units(self, rows: RowUnits) -> Any:
        """`SerialSums` where the units are not quite independent, and else nothing."""
        return ()

    @abstractmethod
    def sums(self, estimates: Estimates, of_units: Kernel, of_rows: Kernel = nothing) -> tuple[Any, Any]:
        """In one pass, a function of `Units` summed over all units, and one of `RowUnits` over all rows."""


@dataclass(frozen=True)
class Independent(Dependence):
    name = "independent"
    n_units: int = 0

    def sums(self, estimates: Estimates, of_units: Kernel, of_rows: Kernel = nothing) -> tuple[Any, Any]:
        def both(scores: Scores) -> tuple[Any, Any]:
            rows = RowUnits(scores)
            return of_units(rows), of_rows(rows)

        return estimates.reduce(both)


@dataclass(frozen=True)
class Clusters(Dependence):
    """`sizes` counts the rows that have each code."""

    name = "clustered"
    sizes: Array

    @property
    def n_units(self) -> int:  # type: ignore[override]
        return int(np.count_nonzero(self.sizes))

    def merged(self, count: int) -> Self:
        """At most `count` clusters. A union of clusters is a cluster too."""
        return replace(self, sizes=np.bincount(np.arange(len(self.sizes)) % count, self.sizes).astype(int))

    def _labelled(self, scores: Scores) -> Scores:
        return replace(scores, clusters=np.asarray(scores.clusters) % len(self.sizes))

    def sums(self, estimates: Estimates, of_units: Kernel, of_rows: Kernel = nothing) -> tuple[Any, Any]:
        clusters = ClusterSum(of_units, self.sizes)
        progress, by_row = estimates.reduce(
            lambda scores: (clusters.start(self._labelled(scores)), of_rows(RowUnits(scores))),
            lambda first, second: (clusters.merge(first[0], second[0]), add(first[1], second[1])),
            whole=isinstance(self, Stretches),
        )
        return clusters.finish(progress), by_row


class Stretches(Clusters):
    """Runs of consecutive rows, which are nearly independent. `of_rows` sees the whole series at once."""

    name = "serial"

    @property
    def codes(self) -> Array:
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def _labelled(self, scores: Scores) -> Scores:
        return replace(scores, clusters=self.codes)

    def between_units(self, rows: RowUnits) -> SerialSums:
        return SerialSums.of(rows.raw, self.codes)
