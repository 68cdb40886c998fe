"""The density of one fitted quantile function and its derivative, for density bands.

The delta method needs the density's slope, which is a second derivative of the quantiles. Taken raw from
empirical quantiles it is mostly noise, and bands built on it miss. So the quantile function's slope on
the normal scale, dQ/dΦ⁻¹(level), is smoothed first, by as much as its own roughness calls for. A smooth
fit is left as it is, and so is a normal one at any bandwidth.
"""

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.exceptions import InputError, UnavailableError

#: Ties that hold less probability than this are the steps that small samples leave, not a point mass.
SMALLEST_ATOM = 0.05
MOST_LEVELS = 500
#: The allowance for blur, over a dip's squared depth. Set by simulation, on mixtures of two normal laws.
BLUR = 10


def linearised_density(
    quantiles: Array, levels: Array, bounds: tuple[float, float], support: Array | None
) -> tuple[Array, Array, Array]:
    """Values (S,), the density of (M,) nondecreasing quantiles there, and its (M, S) derivative in them."""
    from scipy.interpolate import CubicSpline

    _refuse_atoms(quantiles, levels, bounds)
    used, knots, scores = _inner_knots(quantiles, levels)
    if support is None:
        low, high = np.interp([0.05, 0.95], levels[used], knots)
        support = np.linspace(low, high, 101)
    if support[0] < knots[0] or support[-1] > knots[-1]:
        raise InputError(
            f"support runs from {support[0]:g} to {support[-1]:g}, but the fitted quantiles only from "
            f"{knots[0]:g} to {knots[-1]:g}. Give values inside that range."
        )

    # Each *_change holds derivatives, with one column for each knot.
    (widths, middles, raw), identity = _slopes(knots, scores), np.eye(len(used))
    roughness = _roughness(raw, widths)
    slopes, smoother = _smoothed(raw, middles, widths, _bandwidth(4 * roughness))
    # The density's slope only scales the error, so it can afford more bias than the density itself.
    steadier, _ = _smoothed(raw, middles, widths, _bandwidth(10 * roughness))
    slope_change = smoother @ (np.diff(identity, axis=0) / widths[:, None])
    curve = np.append(0, np.cumsum(slopes * widths))
    curve_change = np.vstack([np.zeros(len(used)), np.cumsum(slope_change * widths[:, None], axis=0)])
    # The smoothed curve is pinned to the fit near the median, where quantiles are steadiest.
    pin = np.exp(-2 * scores**2) * np.gradient(scores)
    pin /= pin.sum()
    curve += pin @ (knots - knots[0] - curve)
    curve_change += pin @ (identity - curve_change)

    at = np.interp(support - knots[0], curve, scores)
    slope = np.exp(CubicSpline(middles, np.log(slopes))(at))
    bend = CubicSpline(middles, np.log(steadier))(at, 1)
    density = np.exp(-(at**2) / 2) / (np.sqrt(2 * np.pi) * slope)
    stretch = CubicSpline(middles, slope_change / slopes[:, None])(at)
    shift = CubicSpline(scores, curve_change)(at) * ((at + bend) / slope)[:, None]
    jacobian = np.zeros((len(levels), len(support)))
    jacobian[used] = (shift - stretch).T * density
    return support, density, jacobian


def blur_allowance(quantiles: Array, levels: Array, support: Array) -> Array:
    """(2, S) how far below and above its estimate the true log density may be, through blur alone.

    Finite samples and smoothing both fill in a dip between modes and lower the modes beside it. The deeper
    a dip still looks, the more of it is likely to be hidden, so the allowance grows as its depth squared.
    """
    _, knots, scores = _inner_knots(quantiles, levels)
    widths, middles, raw = _slopes(knots, scores)
    narrow, wide = (_smoothed(raw, middles, widths, bandwidth)[0] for bandwidth in (0.1, 0.6))
    at = np.interp(support, knots, scores)
    nearby = np.log(narrow / wide).clip(0) ** 2 * np.exp(-0.5 * ((at[:, None] - middles) / 0.4) ** 2)
    # A smooth fit, as from exact quantiles, has not been blurred.
    below = BLUR * nearby.max(axis=1) * min(_bandwidth(4 * _roughness(raw, widths)) / 0.15, 1) ** 2
    return np.array([below, np.log1p(below)])


def _inner_knots(quantiles: Array, levels: Array) -> tuple[Array, Array, Array]:
    """Positions, quantiles and normal scores of the levels in use."""
    from scipy.special import ndtri

    inner = np.flatnonzero((levels > 0) & (levels < 1))
    if len(inner) < 5:
        raise UnavailableError(
            "A density needs quantiles at 5 or more levels inside (0, 1). Use a finer grid."
        )
    used = inner[np.linspace(0, len(inner) - 1, min(len(inner), MOST_LEVELS)).round().astype(int)]
    return used, quantiles[used], ndtri(levels[used])


def _slopes(knots: Array, scores: Array) -> tuple[Array, Array, Array]:
    """Each cell's width and middle in the normal score, and the quantile function's positive slope there."""
    widths = np.diff(scores)
    return widths, scores[:-1] + widths / 2, np.maximum(np.diff(knots), 1e-12 * np.ptp(knots)) / widths


def _bandwidth(noise: float) -> float:
    # This power leaves the same noise in the smoothed slope's derivative, however much there was.
    return np.clip(noise ** (2 / 3), 1e-9, 0.4)


def _refuse_atoms(quantiles: Array, levels: Array, bounds: tuple[float, float]) -> None:
    rounding = 1e-14 * np.abs(quantiles).max()
    masses = levels[np.searchsorted(quantiles, quantiles + rounding, side="right") - 1] - levels
    atoms = masses > np.where(np.isin(quantiles, bounds), 0, SMALLEST_ATOM)
    if atoms.any() or (len(levels) > 1 and quantiles[0] == quantiles[-1]):
        raise UnavailableError(
            f"The fitted distribution has a point mass at {quantiles[atoms.argmax()]:g}, so it has no "
            "density. Use conf_band() for its quantile function. If the groups are just small, give "
            "Wasserstein a grid with no more levels than they have readings."
        )


def _roughness(slopes: Array, widths: Array) -> float:
    """Typical relative noise in the slopes, for cells of unit width. A few sharp features don't count."""
    before, here, after = slopes[:-2], slopes[1:-1], slopes[2:]
    return np.quantile(
        np.abs(before - 2 * here + after) / (before + here + after) * np.sqrt(widths[1:-1]), 0.9
    )


def _smoothed(slopes: Array, scores: Array, widths: Array, bandwidth: float) -> tuple[Array, Array]:
    """Smoothed positive slopes, and their derivative in the raw ones.

    Two passes of a kernel, the second on the ratios to the first, cancel the leading bias (Jones, Linton
    and Nielsen 1995).
    """
    # A cell between tied quantiles has no slope of its own, and must reach its neighbours.
    reach = np.where(slopes > 1e-6 * np.median(slopes), bandwidth, np.maximum(bandwidth, 2 * widths))
    kernel = np.exp(-0.5 * ((scores[:, None] - scores) / reach[:, None]) ** 2) * widths
    kernel /= kernel.sum(axis=1, keepdims=True)
    first = kernel @ slopes
    second = kernel @ (slopes / first)
    ratio_change = np.diag(1 / first) - (slopes / first**2)[:, None] * kernel
    return first * second, second[:, None] * kernel + first[:, None] * (kernel @ ratio_change)
