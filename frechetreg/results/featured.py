"""Which of an object's entries a summary or a plot shows."""

from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.core.entries import Entries
from frechetreg.core.rows import Block
from frechetreg.fitting.fit import Fit
from frechetreg.fitting.least_squares import GlobalRule


def featured(
    fit: Fit[Any], rankings: dict[bool, Array], limit: int, coordinates: bool, wanted: Any
) -> Entries:
    """Those `wanted`; or a spread along a grid, or the most affected. `rankings` keeps what was computed."""
    space: Any = fit.sample.space
    names, grid = (
        space.coordinate_names() if coordinates else space.entry_names(),
        getattr(space, "levels", None),
    )
    if wanted is not None:
        return Entries.named(wanted, names, "responses", grid)
    distinct = space.distinct_coordinates() if coordinates else space.distinct_entries()
    if (spread := space.featured_entries(limit)) is not None:
        return Entries.at(spread, names)
    if len(distinct) <= limit:
        return Entries.at(distinct, names)
    if coordinates not in rankings:
        rankings[coordinates] = distinct[_most_affected_first(fit, distinct, coordinates)]
    return Entries.at(np.sort(rankings[coordinates][:limit]), names)


def _most_affected_first(fit: Fit[Any], candidates: Array, coordinates: bool) -> Array:
    """By the share of their variance that a linear fit explains, and then by that variance."""
    space: Any = fit.sample.space
    rows = fit.sample.rows

    def values(block: Block, _: Block) -> Block:
        # A linear space's points are valid already, so they need no projection.
        entries = space.from_coordinates if space.linear else lambda points: space.decode(points.copy())
        return block.with_points((block.points if coordinates else entries(block.points))[:, candidates])

    rows = rows.paired(rows, values)
    rule = GlobalRule.learn(rows)
    mean = rule.averages(rule.design.mean[None])
    total = rows.reduce(lambda block: block.raw_weights @ np.square(block.points - mean))
    shares = squared_norms(rule.effects[1:].T) / np.where(total > 0, total, np.inf)
    return np.lexsort([-total, -shares.round(6)])
