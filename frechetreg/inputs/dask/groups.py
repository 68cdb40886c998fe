"""Readings that stay in partitions, and meet the rest of their group only inside a task."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np

from frechetreg.core.arrays import Array, starts_of
from frechetreg.core.readings import Groups
from frechetreg.core.rows import each_array
from frechetreg.exceptions import RowError
from frechetreg.inputs.dask.failures import raise_together
from frechetreg.inputs.dask.partitions import Part, Partitions
from frechetreg.inputs.dask.tasks import call, ship
from frechetreg.inputs.formula.reader import Cases
from frechetreg.inputs.grouping import gather

#: A task takes consecutive groups with about this many numbers in all, or one larger group.
BATCH_CELLS = 2**21


@dataclass(frozen=True)
class PartitionedGroups:
    """G groups whose readings may be in any partitions.

    Attributes
    ----------
    open : reads a partition, whose readings have `width` numbers each
    members : for a partition, the position among all G of each of its groups, or -1 if it isn't wanted
    sizes : (G,)
    """

    partitions: Partitions
    open: Callable[[Part], Cases]
    members: dict[int, Array]
    sizes: Array
    width: int

    def select(self, keep: Array) -> "PartitionedGroups":
        moved = np.append(np.where(keep, np.cumsum(keep) - 1, -1), -1)
        members = {position: moved[own] for position, own in self.members.items()}
        return replace(self, members=members, sizes=self.sizes[keep])

    def by_group(self, function: Callable[[Groups], Any]) -> Any:
        firsts = np.unique(starts_of(self.sizes) * self.width // BATCH_CELLS, return_index=True)[1]
        open_ = self.open

        def split(part: Part, members: Array) -> list[tuple[Array, Array, Array]]:
            """For each batch, which of its groups are here, their sizes and their readings."""
            cases = open_(part)
            readings, grouping = cases.readings().values, cases.grouping()
            present, ranks = np.unique(members, return_inverse=True)
            here = gather(readings, np.append(ranks, 0)[grouping.codes], len(present), grouping.usable)
            cuts = np.searchsorted(present, firsts)
            runs = map(np.copy, np.split(here.readings, np.append(0, here.sizes.cumsum())[cuts]))
            # Before the first cut come the groups that are not wanted.
            return list(zip(np.split(present, cuts), np.split(here.sizes, cuts), runs, strict=True))[1:]

        def finish(*pieces: tuple[Array, Array, Array]) -> Any:
            present, sizes, readings = map(np.concatenate, zip(*pieces, strict=True))
            codes = np.repeat(present - present.min(), sizes)
            try:
                return function(gather(readings, codes, codes.max() + 1))
            except RowError as error:
                return error.with_traceback(None)

        wanted = {position: (own,) for position, own in self.members.items() if (own >= 0).any()}
        batches: list[list[Any]] = [[] for _ in firsts]
        for task, (own,) in zip(self.partitions.tasks(split, wanted), wanted.values(), strict=True):
            for batch in np.unique(np.searchsorted(firsts, own[own >= 0], "right") - 1).tolist():
                batches[batch].append(task[batch])
        shipped = ship(finish)
        answers = dask.compute(*(call(shipped, *pieces) for pieces in batches))
        raise_together(answers, firsts.tolist())
        return each_array(lambda *arrays: np.concatenate(arrays), *answers)
