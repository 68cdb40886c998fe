"""Fitted distributions, as quantile curves and as densities."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from frechetreg.core.canvas import BAND, FAINT, Canvas, level, text
from frechetreg.core.rows import spaced_positions
from frechetreg.exceptions import UnavailableError
from frechetreg.report.plots.sweep import Sweep

MAX_CURVES = 60


def both(sweep: Sweep, ax: Any) -> Figure:
    return _draw(sweep, Canvas(ax, 2, (4.2, 3.1)), _quantiles, _densities)


def quantiles(sweep: Sweep, ax: Any) -> Figure:
    return _draw(sweep, Canvas(ax), _quantiles)


def densities(sweep: Sweep, ax: Any) -> Figure:
    return _draw(sweep, Canvas(ax), _densities)


def _draw(sweep: Sweep, canvas: Canvas, *drawings: Any) -> Figure:
    labels = sweep.marks.labels
    notes = [draw(sweep, panel) for draw, panel in zip(drawings, canvas.axes, strict=True)]
    if sweep.alpha is not None:
        notes.insert(0, f"Bands: {level(sweep.alpha)} simultaneous.")
    return canvas.finish(list(zip(canvas.ax.lines[-len(labels) :], labels, strict=True)), sweep.notes(*notes))


def _unit(sweep: Sweep) -> str:
    """The response's name, unless it is only a list of quantile columns."""
    if sweep.labels is not None:
        return text(sweep.names(1)[0])
    response = sweep.results.data.response
    return "value" if sweep.space.labels or response == "y" else text(response)


def _quantiles(sweep: Sweep, ax: Axes) -> str:
    fits, levels, observed = sweep.marks, sweep.space.levels, sweep.observed[0]
    for curve, colour in zip(fits.entries, fits.colours, strict=True):
        ax.plot(levels, curve, color=colour, lw=2, gid="fit")
    if sweep.alpha is not None:
        for lower, upper, colour in zip(
            *fits.prediction.interval(sweep.alpha, simultaneous=True), fits.colours, strict=True
        ):
            ax.fill_between(levels, lower, upper, color=colour, **BAND)
    ax.set(xlabel="quantile level", ylabel=_unit(sweep), xlim=(0, 1))
    if not len(observed):
        return ""
    curves = observed[spaced_positions(len(observed), MAX_CURVES)]
    lines = [np.column_stack([levels, curve]) for curve in curves]
    # The fits set the scale, which one wild tail would otherwise take over.
    ax.add_collection(LineCollection(lines, colors=FAINT, lw=0.5, zorder=0, gid="data"), autolim=False)
    return f"Grey: {len(curves)} observed distributions."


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
    ax.set(xlabel=_unit(sweep), ylabel="density", ylim=(0, min(ax.get_ylim()[1], 1.6 * tallest)))
    return note
