"""Fitted matrices, as heat maps, ellipses and graphs."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from frechetreg.core.arrays import Array
from frechetreg.core.canvas import BLUE, GREY, Canvas, bare, name_ticks, text
from frechetreg.core.entries import positions_of
from frechetreg.exceptions import InputError
from frechetreg.spaces.drawing import RING, Sweep, draw_curves

#: Past these sizes a matrix's cells get no numbers, and a graph's nodes no names.
MAX_WRITTEN_SIDE, MAX_NAMED_NODES = 5, 30
MAX_EDGES = 2000
WIDEST_EDGE = 6


def heatmaps(sweep: Sweep, ax: Any) -> Figure:
    fits, side = sweep.marks, sweep.space.shape[0]
    names, matrices = sweep.names(side), fits.entries.reshape(-1, side, side)
    largest = np.abs(matrices).max() or 1.0
    signed = matrices.min() < 0
    canvas = Canvas(ax, len(matrices), (3.1, 2.6) if len(matrices) > 1 else (4.6, 3.4))
    for number, (panel, matrix, label) in enumerate(zip(canvas.axes, matrices, fits.labels, strict=True)):
        image = panel.imshow(matrix, "RdBu_r" if signed else "Reds", vmin=-largest * signed, vmax=largest)
        panel.set_title(label, fontsize="medium")
        name_ticks(panel.xaxis, names)
        name_ticks(panel.yaxis, names)
        panel.tick_params(labelleft=number % canvas.columns == 0, labelsize="small")
        for (row, column), value in np.ndenumerate(matrix if side <= MAX_WRITTEN_SIDE else []):
            ink = "white" if abs(value) > 0.6 * largest else "black"
            written = f"{value:.2f}" if 0.1 <= largest < 100 else f"{value:.3g}"
            panel.text(column, row, written, color=ink, ha="center", va="center", fontsize="small")
    canvas.ax.figure.colorbar(image, ax=canvas.axes, shrink=0.8, label="fitted entry")
    return canvas.finish(notes=sweep.notes())


def ellipses(sweep: Sweep, ax: Any, responses: Any = None) -> Figure:
    """For entries that are a covariance matrix, or a mean and then a covariance matrix."""
    side = int(np.sqrt(sweep.marks.entries.shape[1]))
    names, has_mean = sweep.names(side), bool(sweep.space.parts)
    pair = np.arange(2) if responses is None else positions_of(responses, names, "responses")
    if len(set(pair)) != 2 or len(pair) != 2:
        raise InputError("An ellipse shows two variables. Name two different ones in responses.")

    def outlines(entries: Array) -> Array:
        matrices = entries[:, -(side**2) :].reshape(-1, side, side)[:, pair][:, :, pair]
        variances, axes = np.linalg.eigh(matrices)
        centres = entries[:, None, pair] if has_mean else 0
        return centres + RING @ (axes * np.sqrt(variances.clip(0))[:, None]).mT

    canvas = Canvas(ax)
    keys, note = draw_curves(sweep, canvas.ax, outlines, zoom=False)
    first, second = (text(names[j]) + ("" if has_mean else ", centred") for j in pair)
    canvas.ax.set(xlabel=first, ylabel=second)
    return canvas.finish(keys, sweep.notes("Ellipses reach one standard deviation.", note))


def graphs(sweep: Sweep, ax: Any) -> Figure:
    fits, side = sweep.marks, sweep.space.shape[0]
    names, angles = sweep.names(side), np.pi / 2 - 2 * np.pi * np.arange(side) / side
    nodes = np.column_stack([np.cos(angles), np.sin(angles)])
    ends = np.column_stack(np.triu_indices(side, 1))
    weights = fits.entries[:, ends[:, 0] * side + ends[:, 1]]
    largest = weights.max() or 1.0
    canvas = Canvas(ax, len(weights), (3.3, 3.0) if len(weights) > 1 else (4.6, 4.0))
    for panel, own, label in zip(canvas.axes, weights, fits.labels, strict=True):
        drawn = np.sort(np.argsort(-own, kind="stable")[: min(MAX_EDGES, np.count_nonzero(own))])
        widths = WIDEST_EDGE * own[drawn] / largest
        edges = LineCollection(list(nodes[ends[drawn]]), colors=BLUE, linewidths=widths, alpha=0.6, gid="fit")
        panel.add_collection(edges)
        panel.scatter(nodes[:, 0], nodes[:, 1], s=min(50, 1500 / side), color=GREY, zorder=3)
        for name, (across, up) in zip(names if side <= MAX_NAMED_NODES else [], nodes, strict=False):
            align = "center" if abs(across) < 0.1 else "left" if across > 0 else "right"
            panel.text(1.1 * across, 1.16 * up, text(name, 14), ha=align, va="center", fontsize="small")
        bare(panel)
        panel.set(xlim=(-1.4, 1.4), ylim=(-1.3, 1.3))
        panel.set_title(label, fontsize="medium")
    keys = [
        (Line2D([], [], color=BLUE, alpha=0.6, lw=WIDEST_EDGE * weight / largest), f"weight {weight:g}")
        for weight in MaxNLocator(4).tick_values(0, largest)
        if 0 < weight <= largest
    ]
    thinned = np.count_nonzero(weights, axis=1).max() > MAX_EDGES
    return canvas.finish(keys, sweep.notes(f"The {MAX_EDGES:,} heaviest edges." if thinned else ""))
