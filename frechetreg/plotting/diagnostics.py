"""Residuals and influence, in the space's own metric."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from frechetreg.arrays import Array
from frechetreg.inference.reference import PairSums
from frechetreg.plotting.canvas import BLUE, DOTS, GREY, PALETTE, Canvas, text
from frechetreg.results.linear import FrechetResults
from frechetreg.rows import spaced_positions
from frechetreg.wording import value_text

MAX_POINTS = 5000
#: Rows from which the main direction and the residuals' dimension are estimated.
SHAPE_ROWS = 500
MARKERS = "s^D"


def plot_diagnostics(results: Any, ax: Any) -> Figure:
    """See `Plots.plot_diagnostics`."""
    fit, space = results._fit, results.space
    block = fit.sample.rows.whole("plot_diagnostics")
    points = space.project(fit.training_anchors)
    fitted = space.coordinates(points)
    residuals = space.coordinates(block.points) - fitted
    n, some = len(block), spaced_positions(len(block), SHAPE_ROWS)
    direction = _main_direction(fitted[some], residuals[some])
    along = fitted @ direction

    if isinstance(results, FrechetResults):
        influence = results.get_influence()
        sizes, notable = influence.resid_studentized, influence.cooks_distance[0]
        last = influence.hat_matrix_diag, notable, "Influence", "leverage", "Cook's distance"
        note = "Marked: the rows with the largest Cook's distances."
    else:
        squares = block.raw_weights * fit.squared_residuals
        sizes = notable = np.sqrt(squares / (np.nanmean(squares) or 1.0))
        last = np.arange(n), sizes, "Row order", "position in the data", "standardised distance"
        note = "Marked: the rows farthest from their fits."
    tangents = residuals[some]
    if space.numeric:
        # Carried to one place, since a bend in the space would pass for a further dimension.
        own = space.log(points[some], block.points[some, None])[:, 0]
        tangents = space.transport(points[some], fit.sample.mean_anchor[0], own)
    # If residuals are normal, their squared length is near a multiple of χ² on this many dimensions.
    df, ranks = (
        PairSums.of(block.take(some).whitened(tangents)).dimension(),
        sizes.argsort(kind="stable").argsort(),
    )
    expected = np.sqrt(2 * special.gammaincinv(df / 2, (ranks + 0.5) / n) / df)
    suffix = "" if fitted.shape[1] == 1 else ", main direction"
    views = [
        (along, residuals @ direction, "Residuals against fit", f"fit{suffix}", f"residual{suffix}"),
        (expected, sizes, "Q–Q", f"expected if normal (dimension {df:.1f})", "standardised distance"),
        (along, sizes, "Scale–location", f"fit{suffix}", "standardised distance"),
        last,
    ]

    worst = np.argsort(-np.nan_to_num(notable, nan=np.inf), kind="stable")
    drawn = np.union1d(spaced_positions(n, MAX_POINTS), worst[:100])
    canvas, keys = Canvas(ax, 4, (3.7, 2.7)), {}
    for panel, (across, up, title, xlabel, ylabel) in zip(canvas.axes, views, strict=True):
        panel.scatter(across[drawn], up[drawn], color=GREY, **DOTS)
        for row, marker, colour in zip(worst, MARKERS, PALETTE[1:], strict=False):
            (keys[row],) = panel.plot(across[row], up[row], marker, color=colour, ms=5)
        panel.set(xlabel=xlabel, ylabel=ylabel)
        panel.locator_params(axis="x", nbins=5)
        panel.set_title(title, fontsize="medium")
    canvas.axes[0].axhline(0, color=GREY, lw=0.8)
    canvas.axes[1].axline((1, 1), slope=1, color=GREY, lw=0.8)
    for panel, (across, up, *_) in zip(canvas.axes[::2], views[::2], strict=True):
        _trend(panel, across, up)
    index = range(n) if results._data.index is None else results._data.index
    legend = [(artist, f"row {text(value_text(index[row]), 28)}") for row, artist in keys.items()]
    thinned = f"{len(drawn):,} of {n:,} rows are drawn." if len(drawn) < n else ""
    return canvas.finish(legend, [note, "Blue: averages of neighbouring rows.", thinned])


def _main_direction(fitted: Array, residuals: Array) -> Array:
    """The unit vector along which the fits vary most, or the residuals do if the fits don't."""
    varying = fitted - fitted[0] if np.ptp(fitted, axis=0).any() else residuals
    direction = np.linalg.svd(varying - varying.mean(axis=0), full_matrices=False)[2][0]
    return direction * np.sign(direction[np.abs(direction).argmax()])


def _trend(ax: Axes, across: Array, up: Array) -> None:
    """Averages over up to ten runs of neighbours; tied rows stay together, and short runs are left out."""
    known = np.isfinite(across + up)
    across, up = across[known], up[known]
    if len(across) >= 20:
        cuts = np.quantile(across, np.linspace(0, 1, min(10, len(across) // 10) + 1)[1:-1])
        runs = np.searchsorted(cuts, across)
        sizes = np.bincount(runs)
        long = sizes > len(across) / (2 * len(cuts) + 2)
        ax.plot(*(np.bincount(runs, values)[long] / sizes[long] for values in (across, up)), color=BLUE)
