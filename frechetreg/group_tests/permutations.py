"""Permutation p-values for statistics of the objects alone, at one cost in every space."""

from collections.abc import Callable
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, chunks
from frechetreg.exceptions import UnavailableError, check_count
from frechetreg.fitting.sample import Sample
from frechetreg.inference.resampling import entropy_of, resampling_pvalue, run_batches

CACHE_CELLS = 2**18
#: Statistics, or squared distances, this close in relative terms differ only by rounding.
TIED = 1e-9


def flattened(sample: Sample) -> Array:
    """(n, r) centred coordinates with a mean square of 1; in a curved space, tangents at the Fréchet mean.

    They don't depend on the order of the objects, so permuting them gives an exact test with no refits.
    """
    points = sample.block.points
    if not sample.space.flat and np.ptp(points, axis=0).any():
        points = sample.space.log(sample.mean_anchor, points[None])[0]
    centred = points - points.mean(axis=0)
    if not np.abs(centred).max() > 1e-14 * np.abs(points).max():
        raise UnavailableError("All the objects are the same, so there is nothing to test.")
    left, strengths, _ = np.linalg.svd(centred, full_matrices=False)
    strengths /= strengths[0]
    kept = strengths > 1e-8
    return np.ascontiguousarray(
        left[:, kept] * strengths[kept] * np.sqrt(len(left) / (strengths @ strengths))
    )


def permutation_pvalue(
    statistic: Callable[[Array], Array],
    coordinates: Array,
    n_resamples: int,
    seed: Any,
    n_jobs: int | None,
    draw: Callable[[Array, np.random.Generator], Array] | None = None,
) -> float:
    """`statistic` maps (b, n, r) reordered coordinates, which it may overwrite, to (b,) values.

    `draw` makes them from (b, n) orders, where reordering the rows is not enough.
    """
    check_count("n_resamples", n_resamples, 1)
    entropy, rows = entropy_of(seed), np.arange(len(coordinates))

    def permuted(batch: slice) -> Array:
        orders = np.tile(rows, (batch.stop - batch.start, 1))
        generator = np.random.default_rng([entropy, batch.start])
        generator.permuted(orders, axis=1, out=orders)
        return statistic(draw(orders, generator) if draw else coordinates.take(orders, axis=0))

    batches = chunks(n_resamples, coordinates.size, CACHE_CELLS)
    values = np.concatenate(run_batches(permuted, batches, n_jobs, "Permutations"))
    return resampling_pvalue(values >= statistic(coordinates[None].copy())[0] * (1 - TIED) - TIED**2)
