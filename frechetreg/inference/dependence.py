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
from frechetreg.inference.units import RowUnits, Totals

Kernel = Callable[[Any], Any]


def nothing(units: Any) -> tuple[()]:
    return ()


class Dependence(ABC):
    #: For the label of a test.
    name: ClassVar[str]
    #: The sandwich is a plain sum over the units, so that their signs can be flipped.
    plain: ClassVar[bool] = True

    n_units: int

    def between_units(self, rows: RowUnits) -> Any:
        """`SerialSums` where the units are not quite independent, and else nothing."""
        return ()

    def sums(self, estimates: Estimates, of_units: Kernel, of_rows: Kernel = nothing) -> tuple[Any, Any]:
        """In one pass, a function of `Units` summed over all units, and one of `RowUnits` over all rows."""
        by_unit, by_row, own = self.shared_sums(estimates, of_units, of_rows)
        return add(by_unit, of_units(Totals(own, own.subjects[1]))) if own else by_unit, by_row

    @abstractmethod
    def shared_sums(self, estimates: Estimates, of_units: Kernel, of_rows: Kernel) -> tuple[Any, Any, Any]:
        """The same without the own noise of known subjects, and then the scores of that noise, if any."""


@dataclass(frozen=True)
class Independent(Dependence):
    name = "independent"
    n_units: int = 0

    def shared_sums(self, estimates: Estimates, of_units: Kernel, of_rows: Kernel) -> tuple[Any, Any, Any]:
        def both(scores: Scores) -> tuple[Any, Any, Any]:
            shared, own = scores.apart()
            rows = RowUnits(shared)
            return of_units(rows), of_rows(rows), own or ()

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

    def shared_sums(self, estimates: Estimates, of_units: Kernel, of_rows: Kernel) -> tuple[Any, Any, Any]:
        clusters = ClusterSum(of_units, self.sizes)

        def start(scores: Scores) -> tuple[Any, Any, Any]:
            shared, own = scores.apart()
            return clusters.start(self._labelled(shared)), of_rows(RowUnits(shared)), own

        progress, by_row, own = estimates.reduce(
            start,
            lambda first, second: (clusters.merge(first[0], second[0]), add(first[1], second[1]), None),
            whole=isinstance(self, Stretches),
        )
        return clusters.finish(progress), by_row, own


@dataclass(frozen=True)
class Stretches(Clusters):
    """Runs of consecutive rows, which are nearly independent. `of_rows` sees the whole series at once.

    `order` lists the rows in time order, where they are not in it.
    """

    name = "serial"
    order: Array | None = None

    def in_order(self, scores: Scores) -> Scores:
        if self.order is None:
            return scores
        return Scores(scores.multipliers[:, self.order], scores.vectors[:, self.order])

    @property
    def codes(self) -> Array:
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def _labelled(self, scores: Scores) -> Scores:
        return replace(
            scores, clusters=self.codes if self.order is None else self.codes[self.order.argsort()]
        )

    def between_units(self, rows: RowUnits) -> SerialSums:
        return SerialSums.of(self.in_order(rows.raw), self.codes)
