"""A fit as a path through a diagram of its space."""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes

from frechetreg.core.arrays import Array
from frechetreg.core.canvas import DOTS
from frechetreg.report.plots.sweep import Sweep

#: From (k, D) entries and their (k,) places along the predictor to (k, 2) points on the page.
Chart = Callable[[Array, Array], Array]


def draw_path(sweep: Sweep, ax: Axes, chart: Chart) -> list[tuple[Any, str]]:
    """The responses, the curve of fits, and a dot at each marked value; the legend's keys."""
    observed, places = sweep.observed
    if len(places):
        ax.scatter(*chart(observed, places).T, color=sweep.x.colours(places), **DOTS)
    if not sweep.x.discrete:
        curve = sweep.fits(sweep.x.grid)
        ax.plot(
            *curve.queries.spread(chart(curve.entries, curve.places)).T, color="black", lw=1.5, gid="path"
        )
    fits = sweep.marks
    return [
        (ax.plot(*point, "o", color=colour, mec="black", mew=0.8, ms=6, gid="fit")[0], label)
        for point, colour, label in zip(
            chart(fits.entries, fits.places), fits.colours, fits.labels, strict=True
        )
    ]


def draw_region(ax: Axes, outline: Array, colour: Any) -> None:
    ax.fill(*outline.T, facecolor=(colour, 0.3), edgecolor=colour, lw=1, zorder=1.5, gid="band")
