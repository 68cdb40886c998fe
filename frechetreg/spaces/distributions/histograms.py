"""Quantiles of histograms, whose end bins may be open."""

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.spaces.distributions.densities import quantiles_of_cells

#: An end bin stands out at this many times its neighbour's density, and is small below this share.
STANDS_OUT, SMALL = 2, 0.01
#: The largest Pareto index ξ of an open bin. Past it the variance, and so the distance, is infinite.
HEAVIEST = 0.5


def has_small_peak(masses: Array, edges: Array) -> bool:
    """Does an end bin stand out in the average histogram, with a small share in some, as infant deaths do?"""
    shares = masses / masses.sum(axis=1, keepdims=True)
    densities, ends = (shares / np.diff(edges)).mean(axis=0), shares[:, [0, -1]]
    peaks = len(densities) > 2 and densities[[0, -1]] > STANDS_OUT * densities[[1, -2]]
    return bool((peaks & (ends > 0) & (ends < SMALL)).any())


def histogram_quantiles(masses: Array, edges: Array, levels: Array, bounds: tuple[float, float]) -> Array:
    """(n, M) for (n, B) masses, even within each closed bin. An open bin stops at the bounds."""
    closed = edges.copy()
    for end, inner in ((0, 1), (-1, -2)):
        closed[:, end] = np.where(np.isinf(edges[:, end]), edges[:, inner], edges[:, end])
    quantiles = quantiles_of_cells(masses, closed, levels)
    quantiles += _into_open_bin(masses, edges, 1 - levels[::-1])[:, ::-1]
    quantiles -= _into_open_bin(masses[:, ::-1], -edges[:, ::-1], levels)
    return quantiles.clip(np.minimum(bounds[0], closed[:, :1]), np.maximum(bounds[1], closed[:, -1:]))


def _into_open_bin(masses: Array, edges: Array, beyond: Array) -> Array:
    """(n, M) how far into an open last bin lie the quantiles that have these rising shares `beyond` them.

    The hazard goes on as it went between the last two bins with any mass: exponentially if it rose, which is
    Gompertz's law of mortality, and as in a generalised Pareto law if it fell, as for incomes.
    """
    depths = np.zeros((len(masses), len(beyond)))
    # Level 1 stands for the middle of its cell.
    beyond = np.where(beyond > 0, beyond, beyond[beyond > 0].min(initial=1) / 4)
    for row in np.flatnonzero(np.isinf(edges[:, -1]) & (masses[:, -1] > 0)):
        finite = np.isfinite(edges[row, :-2])
        bins = np.append(np.flatnonzero((masses[row, :-1] > 0) & finite)[-2:], masses.shape[1] - 1)
        survivors, starts = masses[row, ::-1].cumsum()[::-1][bins], edges[row, bins]
        cumulative = np.log(masses[row, -1] / masses[row].sum() / beyond).clip(0)
        if len(bins) == 1:
            depths[row] = cumulative * (edges[row, -2] - edges[row, -3])
            continue
        scales, middles = (
            np.diff(starts) / -np.diff(np.log(survivors)).clip(max=-1e-12),
            (starts[1:] + starts[:-1]) / 2,
        )
        apart, ahead = np.ptp(middles) or 1, starts[-1] - middles[-1]
        if (growth := np.log(scales[0] / scales[-1]) / apart) > 0:
            depths[row] = np.log1p(growth * scales[-1] * np.exp(-growth * ahead) * cumulative) / growth
        else:
            index = np.clip((scales[-1] - scales[0]) / apart, 1e-12, HEAVIEST)
            depths[row] = (scales[-1] + index * ahead) * np.expm1(index * cumulative) / index
    return depths
