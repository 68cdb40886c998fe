"""Cross-validation curves."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from frechetreg.exceptions import UnavailableError
from frechetreg.plotting.canvas import BLUE, RED, Canvas, text


def plot_cv(results: Any, ax: Any) -> Figure:
    """See `Plots.plot_cv`. With several settings, each panel shows the least error over the others."""
    settings, errors = _candidates(results)
    canvas, best = (
        Canvas(ax, settings.shape[1], (6.0, 3.3) if settings.shape[1] == 1 else None),
        errors.idxmin(),
    )
    for panel, name in zip(canvas.axes, settings, strict=True):
        setting = settings[name]
        if name == "rank":
            # An uncut fit has one direction more than the last cut.
            setting = setting.clip(upper=setting[np.isfinite(setting)].to_numpy().max(initial=0) + 1)
        profile = errors.groupby(setting).min()
        profile = profile[np.isfinite(profile.index) & np.isfinite(profile)]
        is_scale = name == "alpha" or name.startswith("bandwidth")
        panel.plot(profile.index, profile, "o-", color=BLUE, ms=3, gid="error")
        (least,) = panel.plot(setting[best], errors[best], "*", color=RED, ms=13, gid="least")
        if is_scale and profile.index[0] > 0:
            panel.set_xscale("log")
            if profile.index[-1] < 1000 * profile.index[0]:
                panel.xaxis.set(major_formatter="{x:g}", minor_formatter=LogFormatter())
        elif is_scale and len(profile) > 1:
            panel.set_xscale("symlog", linthresh=profile.index[1])
            panel.xaxis.get_major_locator().set_params(numticks=6)
        elif (profile.index % 1 == 0).all():
            panel.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        if 0 < 20 * profile.min() < profile.max():
            panel.set_yscale("log")
        panel.set(xlabel=text(name), ylabel="held-out squared distance")
    where = ", ".join(f"{text(name)} = {value:.3g}" for name, value in settings.loc[best].items())
    others = "Each point is the least error over the other settings." if settings.shape[1] > 1 else ""
    return canvas.finish([(least, f"least error, {errors[best]:.4g}")], [f"Least at {where}.", others])


def _candidates(results: Any) -> tuple[pd.DataFrame, pd.Series]:
    """Each candidate's settings, and its error."""
    if hasattr(results, "cv_curve"):
        curve = results.cv_curve
    else:
        curve = None if results._cv_errors is None else results.theta.cv_errors.rename("error").reset_index()
    if curve is None:
        raise UnavailableError(
            "Nothing in this fit was cross-validated. Leave its tuning at 'cv', or use cv_error() for one number."
        )
    error = "error" if "error" in curve else "cv_error"
    return curve.drop(columns=[error, "share", "sharpness"], errors="ignore"), curve[error]
