"""How a space's numbers are named, chosen for tables, and drawn."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from frechetreg.core.arrays import Array

#: Drawings by name. Each takes a `Sweep` and `ax`, and `responses` if it can choose, and gives the figure.
Plots = dict[str, Callable[..., Any]]


class Presentation:
    """What summaries and plots need of a space. Every method has a default."""

    #: Axes of one object.
    object_ndim: ClassVar[int] = 1
    #: A matrix's columns stand for the same variables as its rows.
    square: ClassVar[bool] = True
    #: One object's shape, and the labels along its first axis. Set by `read`.
    shape: tuple[int, ...] = ()
    labels: Sequence[Hashable] | None = None
    #: Where the entries are a function's values at `levels`, the name of its argument.
    argument_name: ClassVar[str] = ""

    def describe(self) -> str:
        """One sentence for a summary's notes: what the entries and any coefficients are."""
        return ""

    def plots(self) -> Plots:
        """The kinds of `plot_fit` that suit these objects, best first. Panels of entries are always there.

        Import the drawings inside this method, so that matplotlib is loaded on first use.
        """
        return {}

    def entry_names(self) -> list[Hashable]:
        """A name for each of the D entries."""
        if self.object_ndim == 1:
            return list(self.labels or (f"y{j + 1}" for j in range(self.shape[0])))
        rows = self.labels or range(self.shape[0])
        columns = rows if self.square else range(self.shape[1])
        return [f"[{row}, {column}]" for row in rows for column in columns]

    def distinct_entries(self) -> Array:
        """Positions of the entries that are neither repeats nor fixed, such as an upper triangle."""
        return np.arange(int(np.prod(self.shape)))

    def featured_entries(self, limit: int) -> Array | None:
        """Positions of at most `limit` entries for a summary or a plot; None for the most affected ones."""
        return None

    def coordinate_names(self) -> list[Hashable]:
        """In a flat space, a name for each coordinate, as the columns of `params`."""
        return self.entry_names()

    def coordinate_scale(self) -> Array | float:
        """Coordinates divided by this are in the units that coefficients are reported in."""
        return 1.0

    def distinct_coordinates(self) -> Array:
        """Positions of the coordinates that are neither repeats nor fixed."""
        return self.distinct_entries()
