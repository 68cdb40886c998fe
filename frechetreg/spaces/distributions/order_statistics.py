"""Empirical quantiles of many groups of readings."""

from collections.abc import Iterator

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.readings import Groups


def empirical_quantiles(groups: Groups, levels: Array) -> Array:
    """(G, M) quantiles of each group, as NumPy's method "inverted_cdf" gives them."""
    quantiles = np.empty((len(groups.sizes), len(levels)))
    for members, readings in sorted_groups(groups):
        quantiles[members] = readings[:, _ranks(readings.shape[1], levels)]
    return quantiles


def _ranks(size: int, levels: Array) -> Array:
    return np.maximum(np.ceil(size * levels).astype(int) - 1, 0)


def sorted_groups(groups: Groups) -> Iterator[tuple[Array, Array]]:
    """Positions (g,) and sorted readings (g, size) of groups of one size."""
    for members, readings in groups.by_size():
        block = readings[:, :, 0]
        block.sort(axis=1)
        yield members, block
