"""Responses that are mostly one value, as rare labels, sparse edges and tied quantiles are."""

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.rows import PILOT_ROWS, Block, Rows


def event_sizes(rows: Rows) -> Array:
    """(P,) where a quarter of the rows tie at a coordinate's least or greatest value, how far the others lie
    from it, as a root mean square. NaN where all rows tie, and 0 where few do."""
    pilot = rows.spaced(PILOT_ROWS).points
    sizes = np.zeros(pilot.shape[1])
    ties = np.maximum(*(np.count_nonzero(pilot == end, axis=0) for end in (pilot.min(0), pilot.max(0))))
    columns: Array = np.flatnonzero(ties >= max(2, len(pilot) / 8))
    if not len(columns):
        return sizes

    def extremes(values: Array) -> Array:
        return np.array([values.min(axis=0), values.max(axis=0)])

    ends = rows.reduce(
        lambda block: extremes(block.points[:, columns]), lambda *both: extremes(np.vstack(both))
    )

    def departures(block: Block) -> tuple[Array, Array]:
        steps = block.points[:, columns] - ends[:, None]
        return np.count_nonzero(steps, axis=1), np.einsum("enp,enp->ep", steps, steps)

    counts, sums = rows.reduce(departures)
    events, squares = counts.min(axis=0), np.where(counts[0] <= counts[1], sums[0], sums[1])
    sizes[columns] = np.sqrt(squares / np.where(events > 0, events, np.nan)) * (4 * events <= 3 * len(rows))
    return sizes
