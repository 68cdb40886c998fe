"""What all plots share: panels, colours, legends, and names that stay text."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from frechetreg.core.wording import shortened
from frechetreg.exceptions import InputError, InputTypeError, SizeError

#: Okabe and Ito's colours, which stay distinct under each kind of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED = PALETTE[:2]
GREY, FAINT = "#666666", "#CCCCCC"
#: Viridis without the yellows that vanish on white.
RAMP = ListedColormap(plt.get_cmap("viridis")(np.linspace(0, 0.76, 256)))
BAND: dict[str, Any] = {"alpha": 0.22, "linewidth": 0, "gid": "band"}
DOTS: dict[str, Any] = {"s": 10, "alpha": 0.45, "linewidths": 0, "gid": "data"}
MAX_PANELS = 36


def text(name: object, limit: int = 40) -> str:
    """A user's name or value, shortened, with no `$` left to start mathematics."""
    return shortened(name, limit).replace("$", r"\$")


def level(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


class Canvas:
    """`count` panels, in a new figure or in the user's axes."""

    def __init__(self, ax: Any, count: int = 1, size: tuple[float, float] | None = None) -> None:
        if count > MAX_PANELS:
            raise SizeError(f"This would take {count:,} panels, and the limit is {MAX_PANELS}. Choose fewer.")
        self.columns = 2 if count == 4 else min(count, max(3, math.ceil(math.sqrt(count))))
        rows = math.ceil(count / self.columns)
        self._own = ax is None
        self.axes: list[Axes]
        if ax is None:
            width, height = size or ((6.0, 3.8) if count == 1 else (3.4, 2.8))
            figure = plt.figure(figsize=(width * self.columns, height * rows + 0.7), layout="constrained")
            self.axes = [figure.add_subplot(rows, self.columns, j + 1) for j in range(count)]
        else:
            self.axes = list(np.ravel(np.array(ax, dtype=object)))
            if not all(isinstance(one, Axes) for one in self.axes):
                raise InputTypeError(f"ax must be a matplotlib Axes, or one for each panel, not {ax!r}.")
            if len(self.axes) == 1 < count:
                self._divide(rows, count)
            if len(self.axes) < count:
                raise InputError(
                    f"This plot has {count} panels. Give as many Axes, or one subplot to divide."
                )
            self.axes = self.axes[:count]
        self.ax = self.axes[0]
        self.figure: Figure = self.ax.figure.figure

    def _divide(self, rows: int, count: int) -> None:
        first = self.axes[0]
        if (place := first.get_subplotspec()) is not None:
            grid = place.subgridspec(rows, self.columns)
            first.set_subplotspec(grid[0])
            self.axes += [first.figure.add_subplot(grid[j]) for j in range(1, count)]

    def finish(self, keys: Sequence[tuple[Any, str]] = (), notes: Sequence[str] = ()) -> Figure:
        """Add a legend of (artist, label) pairs and a footnote, outside the panels of a new figure."""
        width = self.figure.get_figwidth() * (1 if self._own else self.ax.get_position().width)
        if keys:
            artists, labels = zip(*keys, strict=True)
            options: dict[str, Any] = {}
            if self._own:
                fitting = max(1, int(width / (0.6 + 0.07 * max(map(len, labels)))))
                columns = math.ceil(len(keys) / math.ceil(len(keys) / fitting))
                options = {"loc": "outside upper center", "ncols": columns, "frameon": False}
            owner: Any = self.figure if self._own else self.ax
            legend = owner.legend(artists, [""] * len(keys), fontsize="small", **options)
            # Set afterwards, since matplotlib leaves out a label that starts with an underscore.
            for entry, label in zip(legend.get_texts(), labels, strict=True):
                entry.set_text(label)
        if note := textwrap.fill(" ".join(filter(None, notes)), max(int(15 * width), 30)):
            style: dict[str, Any] = {"fontsize": "small", "color": GREY}
            if self._own:
                self.figure.supxlabel(note, **style)
            else:
                corner = self.axes[(len(self.axes) - 1) // self.columns * self.columns]
                anchor: Any = (corner.transAxes, corner.xaxis.label)
                corner.annotate(note, (0, 0), (0, -4), anchor, "offset points", va="top", **style)
        return self.figure


def bare(ax: Axes) -> None:
    """Equal scales, and no frame or ticks: for diagrams that draw their own."""
    ax.set(aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)


def name_ticks(axis: Any, names: Sequence[Any], most: int = 12) -> None:
    """Name the positions 0, 1, ... along an axis, or as many as there is room for."""
    shown = range(0, len(names), math.ceil(len(names) / most))
    labels = [text(names[j], 24) for j in shown]
    crowded = axis.axis_name == "x" and len(labels) * (max(map(len, labels)) + 1) > 28
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(shown, labels, **slant)
