"""Fitted distributions, as quantile curves and as densities."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from frechetreg.core.canvas import BAND, Canvas, level
from frechetreg.exceptions import UnavailableError
from frechetreg.spaces.drawing import Sweep, draw_functions, value_name


def _draw(drawings: list[Any], sweep: Sweep, ax: Any) -> Figure:
    canvas, labels = Canvas(ax, len(drawings), (4.2, 3.1) if len(drawings) > 1 else None), sweep.marks.labels
    notes = [draw(sweep, panel) for draw, panel in zip(drawings, canvas.axes, strict=True)]
    if sweep.alpha is not None:
        notes.insert(0, f"Bands: {level(sweep.alpha)} simultaneous.")
    return canvas.finish(list(zip(canvas.ax.lines[-len(labels) :], labels, strict=True)), sweep.notes(*notes))


def _quantiles(sweep: Sweep, ax: Axes) -> str:
    ax.set_xlim(0, 1)
    # The fits set the scale, which one wild tail would otherwise take over.
    return draw_functions(sweep, ax, zoom=True)[1]


def _densities(sweep: Sweep, ax: Axes) -> str:
    fits, space, note = sweep.marks, sweep.space, "Densities span each fit's central 90%."
    try:
        curves = [space.density_map(anchor)[:2] for anchor in fits.prediction.anchors]
        band = None if sweep.alpha is None else fits.prediction.density_band(sweep.alpha)
    except UnavailableError:
        low, high = fits.entries.min(), fits.entries.max()
        support = np.linspace(low, high, 101) if low < high else np.linspace(low - 1, high + 1, 101)
        curves, band = [(support, density) for density in space.to_densities(fits.entries, support)], None
        note = "A point mass or a coarse grid leaves the densities unsmoothed, and without bands."
    for row, (curve, colour) in enumerate(zip(curves, fits.colours, strict=True)):
        ax.plot(*curve, color=colour, lw=2, gid="fit")
        if band is not None:
            ax.fill_between(band.support[row], band.lower[row], band.upper[row], color=colour, **BAND)
    tallest = max(density.max() for _, density in curves)
    ax.set(xlabel=value_name(sweep), ylabel="density", ylim=(0, min(ax.get_ylim()[1], 1.6 * tallest)))
    return note


PLOTS: dict[str, Any] = {
    "distributions": partial(_draw, [_quantiles, _densities]),
    "quantiles": partial(_draw, [_quantiles]),
    "densities": partial(_draw, [_densities]),
}
