"""Fitted shapes and rotations."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from frechetreg.core.arrays import Array
from frechetreg.core.canvas import DOTS, FAINT, GREY, Canvas, level, text
from frechetreg.core.rows import spaced_positions
from frechetreg.spaces.drawing import MAX_CURVES, RING, Sweep, draw_path, draw_region

MAX_NAMED_LANDMARKS = 30


def landmarks(sweep: Sweep, ax: Any) -> Figure:
    """Each landmark's path along the predictor; in three dimensions, seen along each axis."""
    (count, m), fits = sweep.space.shape, sweep.marks
    shapes, observed = fits.entries.reshape(-1, count, m), sweep.observed[0].reshape(-1, count, m)
    observed = observed[spaced_positions(len(observed), MAX_CURVES)]
    views = list(map(list, combinations(range(m), 2)))
    canvas = Canvas(ax, len(views), (3.6, 3.0) if m == 3 else (6.0, 4.2))
    names = sweep.names(count) if count <= MAX_NAMED_LANDMARKS else []
    for panel, view in zip(canvas.axes, views, strict=True):
        panel.scatter(*observed[..., view].reshape(-1, 2).T, color=FAINT, **DOTS)
        panel.plot(*np.moveaxis(shapes[..., view], 2, 0), color=GREY, lw=0.8, gid="path")
        keys = [
            (panel.plot(*shape[:, view].T, "o", color=colour, ms=4, gid="fit")[0], label)
            for shape, colour, label in zip(shapes, fits.colours, fits.labels, strict=True)
        ]
        for name, place in zip(names, shapes[-1][:, view], strict=False):
            panel.annotate(text(name, 14), place, (4, 4), textcoords="offset points", fontsize="x-small")
        panel.set(xlabel="xyz"[view[0]], ylabel="xyz"[view[1]])
        panel.set_aspect("equal", adjustable="datalim")
    note = f"Grey: {len(observed)} observed." if len(observed) else ""
    return canvas.finish(keys, sweep.notes("Shapes have size 1, and are turned to match their mean.", note))


def turns(sweep: Sweep, ax: Any) -> Figure:
    """The turn from the Fréchet mean to each rotation, about the mean's own axes, in degrees."""
    space, fits = sweep.space, sweep.marks
    mean = space.encode(np.reshape(sweep.results.frechet_mean, (1, 9)))

    def turned(entries: Array, places: Any = None, view: Any = slice(None)) -> Array:
        return np.degrees(space.log(mean, space.encode(entries)[None])[0])[:, view]

    canvas, note = Canvas(ax, 3, (3.4, 3.0)), ""
    radii = [] if sweep.alpha is None else np.degrees(fits.prediction.confidence_radius(sweep.alpha))
    for panel, view in zip(canvas.axes, map(list, combinations(range(3), 2)), strict=True):
        keys = draw_path(sweep, panel, partial(turned, view=view))
        for centre, radius, colour in zip(turned(fits.entries), radii, fits.colours, strict=False):
            draw_region(panel, centre[view] + radius * RING, colour)
            note = f"Discs: {level(sweep.alpha)} confidence balls."
        panel.set(xlabel=f"about {'xyz'[view[0]]} (°)", ylabel=f"about {'xyz'[view[1]]} (°)")
        panel.set_aspect("equal", adjustable="datalim")
    return canvas.finish(keys, sweep.notes("Turns from the mean rotation, about its own axes.", note))
