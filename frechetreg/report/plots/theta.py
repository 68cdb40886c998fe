"""The spectrum of Θ, and what a fit keeps of it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from frechetreg.core.arrays import Array
from frechetreg.core.canvas import BLUE, FAINT, GREY, RED, Canvas
from frechetreg.exceptions import UnavailableError


def plot_theta(results: Any, ax: Any) -> Figure:
    """See `Plots.plot_theta`."""
    theta = results.theta
    if not theta.singular_values.any():
        raise UnavailableError("Θ has no direction to draw: the fit does not depend on any predictor.")
    if hasattr(theta, "shares"):
        return _shares(theta, ax)
    if not hasattr(theta, "sigma"):
        canvas = Canvas(ax, size=(6.0, 3.3))
        return canvas.finish(_spectrum(canvas.ax, theta.singular_values, theta.retained, "strength"))
    canvas = Canvas(ax, size=(6.0, 3.3))
    panel, count = canvas.ax, len(theta.sigma)
    keys = _spectrum(panel, theta.singular_values, theta.retained, "singular value of Θ, 1/σ")
    notes = ["Θ is not in a global fit's weights."] if results.method == "global" else []
    if 0 < theta.tau < np.inf:
        keys.append((panel.axhline(theta.tau, color=RED, ls="--", gid="tau"), f"τ = {theta.tau:.3g}"))
    else:
        notes.append(f"τ = {theta.tau:g}.")
    if theta.tested_rank < count:
        noise = panel.axvspan(theta.tested_rank + 0.5, count + 0.5, color=FAINT, alpha=0.4, lw=0, zorder=0)
        keys.append((noise, f"past the tested rank, {theta.tested_rank}"))
    if zeros := np.count_nonzero(theta.singular_values == 0):
        notes.append(f"{zeros} of the σ are zero, and not drawn.")
    return canvas.finish(keys, notes)


def _spectrum(ax: Axes, values: Array, retained: Array, ylabel: str) -> list[tuple[Any, str]]:
    numbers, keys = np.arange(1, len(values) + 1), []
    for label, chosen, face in (("retained", retained, BLUE), ("dropped", ~retained, "white")):
        if (chosen := chosen & (values > 0)).any():
            style: dict[str, Any] = {"color": BLUE, "mfc": face, "ms": 7 if len(values) < 30 else 4}
            keys.append((ax.plot(numbers[chosen], values[chosen], "o", gid=label, **style)[0], label))
    ax.set(yscale="log", xlabel="direction, strongest first", ylabel=ylabel, xlim=(0.5, len(values) + 0.5))
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    return keys


def _shares(theta: Any, ax: Any) -> Figure:
    canvas = Canvas(ax, 3)
    strengths, directions, components = canvas.axes
    keys = _spectrum(strengths, theta.singular_values, theta.retained, "strength")
    passed = theta.components["share"].to_numpy()
    for panel, shares, xlabel in (
        (directions, theta.shares, "direction, strongest first"),
        (components, passed, "predictors' component"),
    ):
        width = min(20.0, 110 / len(shares))
        panel.vlines(np.arange(len(shares)) + 1, 0, shares, color=BLUE, lw=max(width, 0.8), gid="shares")
        panel.axhline(1, color=GREY, lw=0.8)
        panel.set(xlabel=xlabel, ylabel="share kept", ylim=(0, 1.05), xlim=(0.5, len(shares) + 0.5))
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    note = f"The shares sum to {theta.effective_rank:.3g} directions and {passed.sum():.3g} components."
    return canvas.finish(keys, [note])
