"""Readings that stay in partitions, and meet the rest of their group only inside a task."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import getitem
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.delayed import delayed

from frechetreg.core.arrays import Array, starts_of
from frechetreg.core.readings import Groups
from frechetreg.exceptions import RowError
from frechetreg.inputs.dask.failures import raise_together
from frechetreg.inputs.dask.partitions import Part, Partitions
from frechetreg.inputs.dask.tasks import call, ship
from frechetreg.inputs.formula.long import gather
from frechetreg.inputs.grouping import Grouping

#: A task takes consecutive groups with about this many numbers in all, or one larger group.
BATCH_CELLS = 2**21


@dataclass(frozen=True)
class PartitionedGroups:
    """G groups whose readings may be in any partitions.

    Attributes
    ----------
    read : gives a partition's (N, width) readings and its own groups
    members : for a partition, the position among all G of each of its groups, or -1 if it isn't wanted
    sizes : (G,)
    """

    partitions: Partitions
    read: Callable[[Part], tuple[Array, Grouping]]
    members: dict[int, Array]
    sizes: Array
    width: int

    def select(self, keep: Array) -> "PartitionedGroups":
        moved = np.append(np.where(keep, np.cumsum(keep) - 1, -1), -1)
        members = {position: moved[own] for position, own in self.members.items()}
        return replace(self, members=members, sizes=self.sizes[keep])

    def by_group(self, function: Callable[[Groups], Any]) -> Any:
        starts, read = starts_of(self.sizes), self.read
        firsts = np.unique(starts * self.width // BATCH_CELLS, return_index=True)[1]

        def split(part: Part, members: Array) -> dict[int, tuple[Array, Groups]]:
            """For each batch, which of its groups are here, and their readings."""
            readings, grouping = read(part)
            present = np.unique(members[members >= 0])
            order = np.append(np.where(members >= 0, np.searchsorted(present, members), -1), -1)
            codes = order[grouping.codes]
            usable = codes >= 0 if grouping.usable is None else grouping.usable & (codes >= 0)
            here = _gathered(readings, codes, len(present), None if usable.all() else usable)
            batches, cuts = np.unique(_batch_of(present, firsts), return_index=True)
            runs = np.split(present, cuts[1:]), np.split(here.sizes, cuts[1:])
            pieces = zip(batches, *runs, np.split(here.readings, here.starts[cuts[1:]]), strict=True)
            return {int(b): (own - firsts[b], Groups(run.copy(), sizes)) for b, own, sizes, run in pieces}

        def finish(*pieces: tuple[Array, Groups]) -> Any:
            codes = np.concatenate([np.repeat(own, piece.sizes) for own, piece in pieces])
            whole = _gathered(np.concatenate([piece.readings for _, piece in pieces]), codes, codes.max() + 1)
            try:
                return function(whole)
            except RowError as error:
                return error.with_traceback(None)

        wanted = {position: (own,) for position, own in self.members.items() if (own >= 0).any()}
        inboxes: list[list[Any]] = [[] for _ in firsts]
        for task, (own,) in zip(self.partitions.tasks(split, wanted), wanted.values(), strict=True):
            for batch in np.unique(_batch_of(own[own >= 0], firsts)).tolist():
                inboxes[batch].append(delayed(getitem)(task, batch))
        shipped = ship(finish)
        answers = dask.compute(*(call(shipped, *inbox) for inbox in inboxes))
        raise_together(answers, firsts.tolist())
        return _stacked(answers)


def _batch_of(groups: Array, firsts: Array) -> Array:
    return np.searchsorted(firsts, groups, "right") - 1


def _gathered(readings: Array, codes: Array, count: int, usable: Array | None = None) -> Groups:
    return gather(readings, Grouping(codes, pd.RangeIndex(count), usable))


def _stacked(answers: Any) -> Any:
    if isinstance(answers[0], tuple):
        return getattr(answers[0], "_make", tuple)(map(_stacked, zip(*answers, strict=True)))
    return np.concatenate(answers)
