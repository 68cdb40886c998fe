"""What spaces of functions that are sampled on one grid share."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.exceptions import InputError, UnavailableError
from frechetreg.spaces.base import Space
from frechetreg.spaces.distributions.tables import misplaced_labels, read_increasing
from frechetreg.spaces.presentation import Plots


class SampledFunctions(Space):
    """Objects that are (M,) values at the points of a grid."""

    argument_name = "t"

    def __init__(self, grid: Any = None) -> None:
        self.grid = None if grid is None else read_increasing(grid, "grid", 2).copy()

    @property
    def levels(self) -> Array:
        """(M,) `grid`; or the columns' names if they are rising numbers; or even steps from 0 to 1."""
        if self.grid is not None:
            return self.grid
        if not self.shape:
            raise UnavailableError(f"{self!r} has no grid yet. Use results.space.levels.")
        named = pd.to_numeric(list(map(str, self.labels or ())), errors="coerce").astype(float)
        is_grid = named.shape == self.shape and (np.diff(named) > 0).all()
        return named if is_grid else np.linspace(0, 1, self.shape[0])

    def read(self, objects: Any, labels: Sequence[Hashable] | None = None) -> tuple[Self, Array]:
        space, entries = super().read(objects, labels)
        if entries.shape[1] != max(len(space.levels), 2):
            wanted = "two or more" if self.grid is None else len(self.grid)
            raise InputError(
                f"{self!r} needs {wanted} columns, one for each point of the grid, not {entries.shape[1]}. "
                "Give one row for each function."
            )
        texts = list(map(str, space.labels or ()))
        is_numbered = len({re.sub(r"[\d.]+", "", text) for text in texts}) == 1
        if is_numbered and texts == sorted(texts) and (misplaced := misplaced_labels(texts)):
            raise InputError(f"The columns are sorted as text: {misplaced}. Put them in the grid's order.")
        return space, entries

    def entry_names(self) -> list[Hashable]:
        return list(self.labels or (float(f"{point:.12g}") for point in self.levels))

    def featured_entries(self, limit: int) -> Array:
        distinct = self.distinct_entries()
        return distinct[np.linspace(0, len(distinct) - 1, min(limit, len(distinct))).round().astype(int)]

    def plots(self) -> Plots:
        from frechetreg.spaces.functions.plots import curves

        return {"curves": curves}
