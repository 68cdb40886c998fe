"""Fitted compositions of three parts, in a triangle."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from frechetreg.core.arrays import Array
from frechetreg.core.canvas import FAINT, GREY, Canvas, bare, level, text
from frechetreg.spaces.drawing import Sweep, draw_path, draw_region

CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])


def ternary(sweep: Sweep, ax: Any) -> Figure:
    names, note = sweep.names(3), ""
    canvas = Canvas(ax, size=(5.8, 4.5))
    panel = canvas.ax
    keys = draw_path(sweep, panel, lambda shares, _: shares @ CORNERS)
    if sweep.alpha is not None:
        for lower, upper, colour in sweep.bands():
            draw_region(panel, _hexagon(lower, upper) @ CORNERS, colour)
        note = f"Hexagons: {level(sweep.alpha)} simultaneous intervals for the shares."

    panel.plot(*CORNERS[[0, 1, 2, 0]].T, color=GREY, lw=1, zorder=0.5)
    centred: dict[str, Any] = {"ha": "center", "va": "center"}
    for part, slant in enumerate((60, 0, -60)):
        # A part is read on the side that runs to its corner from the corner before.
        own, after, before = np.roll(CORNERS, -part, axis=0)
        outwards = (own + before) / 2 - after
        for share in (0.2, 0.4, 0.6, 0.8):
            ends = share * own + (1 - share) * np.array([before, after])
            tick = ends[0] + 0.025 * (before - after)
            panel.plot(*np.array([tick, ends[1]]).T, color=FAINT, lw=0.6, zorder=0)
            panel.annotate(
                f"{share:.0%}", tick + 0.04 * (before - after), color=GREY, fontsize="small", **centred
            )
        panel.annotate(text(names[part]), (own + before) / 2 + 0.165 * outwards, rotation=slant, **centred)
    bare(panel)
    panel.set(xlim=(-0.08, 1.08), ylim=(-0.18, 0.9))
    return canvas.finish(keys, sweep.notes(note))


def _hexagon(lower: Array, upper: Array) -> Array:
    """(6, 3) corners of the compositions within these edges: each fills the parts in one order."""
    orders = np.array([[0, 1, 2], [0, 2, 1], [2, 0, 1], [2, 1, 0], [1, 2, 0], [1, 0, 2]])
    filled = np.minimum((upper - lower)[orders].cumsum(axis=1), 1 - lower.sum())
    return lower + np.take_along_axis(np.diff(filled, prepend=0), orders.argsort(axis=1), axis=1)
