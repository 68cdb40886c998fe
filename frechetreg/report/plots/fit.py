"""`plot_fit`: read its arguments, and choose the drawing that suits the space."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from frechetreg.core.canvas import positions_of
from frechetreg.exceptions import InputError, InputTypeError, UnavailableError, check_choice, check_number
from frechetreg.report.plots import directions, distributions, matrices, panels, ternary
from frechetreg.report.plots.sweep import MAX_POINTS, Sweep, Variable
from frechetreg.report.protocol import Reportable
from frechetreg.spaces import Space

#: Each kind's drawing, and the sizes of object that it can show; None for any.
KINDS: dict[str, tuple[Callable[[Sweep, Any], Figure], Callable[[int], bool] | None]] = {
    "panels": (panels.entries, None),
    "objects": (panels.objects, None),
    "distributions": (distributions.both, lambda size: size > 1),
    "quantiles": (distributions.quantiles, lambda size: size > 1),
    "densities": (distributions.densities, lambda size: size > 1),
    "globe": (directions.globe, lambda size: size == 3),
    "circle": (directions.circle, lambda size: size == 2),
    "ternary": (ternary.ternary, lambda size: size == 3),
    "heatmaps": (matrices.heatmaps, lambda size: size > 1),
    "ellipses": (matrices.ellipses, lambda size: size > 2),
    "graphs": (matrices.graphs, lambda size: size > 1),
}


def kinds_for(space: Space) -> list[str]:
    """The drawings that can show this space's objects, best first."""
    if not space.numeric:
        return ["objects"]
    size = len(space.entry_names())
    return [kind for kind in (*space.plot_kinds, "panels") if (KINDS[kind][1] or bool)(size)]


def band_level(results: Reportable, alpha: float | None) -> float | None:
    """`alpha`, or None if the fit has no standard errors."""
    if alpha is not None:
        check_number("alpha", alpha, 0, 1)
    return alpha if results.has_errors and results.space.numeric else None


def plot_fit(
    results: Reportable,
    x: str | int | None,
    values: Any,
    at: Mapping[str, Any] | None,
    hue: str | None,
    kind: str | None,
    responses: Any,
    labels: Sequence[Any] | None,
    alpha: float | None,
    data: bool,
    ax: Any,
) -> Figure:
    """See `Plots.plot_fit`."""
    kinds = kinds_for(results.space)
    if kind is None:
        needs_panels = hue is not None or (responses is not None and kinds[0] != "ellipses")
        kind = kinds[-1] if needs_panels else kinds[0]
    check_choice("kind", kind, kinds)
    if (hue is not None and kind != "panels") or (
        responses is not None and kind not in ("panels", "ellipses")
    ):
        raise InputError(
            f"kind={kind!r} shows whole objects along one variable. Leave out hue and responses."
        )

    held = {name: typical[0] for name, typical in results.data.predictors.typical().items()}
    if not held:
        raise UnavailableError("The model has no predictor to plot along. Its fit is frechet_mean.")
    if not isinstance(at, Mapping | None):
        raise InputTypeError(f"at must be a dict of variables and their values, not {at!r}.")
    names = list(held)

    def name_of(variable: Any, argument: str) -> str:
        return names[positions_of([variable], names, argument)[0]]

    fixed = {name_of(name, "at"): value for name, value in (at or {}).items()}
    moving = [names[0] if x is None else name_of(x, "x"), *([] if hue is None else [name_of(hue, "hue")])]
    if len({*moving, *fixed}) < len(moving) + len(fixed):
        raise InputError("x, hue and at must name different variables. Choose x's values with values=.")
    held = {name: value for name, value in (held | fixed).items() if name not in moving}

    block = results.fit.sample.rows.spaced(MAX_POINTS)
    along = Variable(results, moving[0], block, values)
    across = None if hue is None else Variable(results, moving[1], block)
    sweep = Sweep(results, block, along, across, held, band_level(results, alpha), data, responses, labels)
    return KINDS[kind][0](sweep, ax)
