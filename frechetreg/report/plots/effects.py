"""Marginal means and contrasts, as curves, heatmaps or points."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from frechetreg.core.arrays import Array
from frechetreg.core.canvas import BAND, PALETTE, RAMP, RED, Canvas, level, name_ticks, text
from frechetreg.core.entries import Entries
from frechetreg.core.wording import value_text
from frechetreg.exceptions import UnavailableError
from frechetreg.report.plots.coefficients import curves, points
from frechetreg.report.protocol import Reportable

MAX_POINTS, MAX_PANELS = 20, 6
MARKS: dict[str, Any] = {"color": RED, "gid": "significant"}


def plot_estimates(results: Reportable, found: Any, responses: Any, alpha: float | None, ax: Any) -> Figure:
    """See `Uncertain.plot`."""
    space, is_contrast = results.space, hasattr(type(found), "distance")
    if not space.numeric or not len(found.entries):
        raise UnavailableError("There are no entries to draw. Use a contrast's summary() or predicted_mean.")
    alpha = alpha if found.has_errors else None
    # The estimate, then any edges, for each row and entry.
    table = np.array([found.entries, *(() if alpha is None else found.interval(alpha, simultaneous=True))])
    marked = np.zeros(found.entries.shape, dtype=bool)
    notes = [] if alpha is None else [f"Bands: {level(alpha)} simultaneous over the entries."]
    if is_contrast and alpha is not None:
        marked = (table[1] > 0) | (table[2] < 0)
        notes.append("Marked: the band leaves out 0.")
    names = list(map(value_text, found.labels[found.known]))

    if responses is None and space.argument_name:
        if not is_contrast:
            return _overlaid(ax, table, names, space, notes)
        canvas = curves(ax, table, space.levels, names, space.argument_name, "difference")
        for panel, estimate, marks in zip(canvas.axes, table[0], marked, strict=True):
            panel.plot(space.levels[marks], estimate[marks], "o", ms=3, **MARKS)
        return canvas.finish(notes=notes)
    if responses is None and space.object_ndim == 2 and space.square:
        return _heatmaps(ax, table[0], marked, names, space, is_contrast).finish(notes=notes * is_contrast)
    shown = results.featured(MAX_POINTS if is_contrast else MAX_PANELS, responses=responses)
    distinct = space.distinct_entries()
    if responses is None and len(distinct) > MAX_POINTS and is_contrast and alpha is not None:
        sizes = (np.abs(table[0]) / np.maximum(table[2] - table[1], 1e-300)).max(axis=0)[distinct]
        shown = Entries.at(distinct[np.argsort(-sizes)[:MAX_POINTS]], space.entry_names())
    notes += [f"{len(shown.names)} of {len(distinct):,} entries."] * (len(shown.names) < len(distinct))
    table, marked = shown.of(table), marked[:, shown.nearest]
    if not is_contrast:
        # Entries may differ in their units, so each has a panel.
        return points(ax, table.mT, names, shown.names, "fit").finish(notes=notes)
    canvas = points(ax, table, shown.names, names, "difference")
    for panel, estimate, marks in zip(canvas.axes, table[0], marked, strict=True):
        panel.plot(estimate[marks], np.flatnonzero(marks), "o", ms=5, **MARKS)
    return canvas.finish(notes=notes)


def _overlaid(ax: Any, table: Array, names: list[Any], space: Any, notes: list[str]) -> Figure:
    canvas, keys = Canvas(ax), []
    colours = PALETTE if len(names) <= len(PALETTE) else RAMP(np.linspace(0, 1, len(names)))
    for name, colour, (estimate, *edges) in zip(names, colours, table.swapaxes(0, 1), strict=False):
        keys.append((canvas.ax.plot(space.levels, estimate, color=colour, lw=1.8, gid="fit")[0], text(name)))
        if edges:
            canvas.ax.fill_between(space.levels, *edges, color=colour, **BAND)
    canvas.ax.set(xlabel=space.argument_name, ylabel="fit")
    return canvas.finish(keys, notes)


def _heatmaps(ax: Any, estimates: Array, marked: Array, names: list[str], space: Any, signed: bool) -> Canvas:
    canvas, side = Canvas(ax, len(names), (4.2, 3.6)), space.shape[0]
    reach, signed = np.abs(estimates).max() or 1, signed or estimates.min() < 0
    for panel, name, estimate, marks in zip(canvas.axes, names, estimates, marked, strict=True):
        colours: dict[str, Any] = {
            "cmap": "RdBu_r" if signed else "Blues",
            "vmin": -reach * signed,
            "vmax": reach,
        }
        image = panel.imshow(estimate.reshape(side, side), **colours)
        rows, columns = np.divmod(np.flatnonzero(marks), side)
        panel.plot(
            columns, rows, "o", mfc="black", mec="white", ms=min(7, 120 / side), mew=0.4, gid="significant"
        )
        for axis in (panel.xaxis, panel.yaxis):
            name_ticks(axis, space.labels or range(side))
        panel.set_title(text(name), fontsize="medium")
    canvas.figure.colorbar(image, ax=canvas.axes, shrink=0.8)
    return canvas
