"""Seeded resamples, run in batches."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from frechetreg.core.arrays import Array, progress, seeded
from frechetreg.exceptions import InputError

Result = TypeVar("Result")

N_RESAMPLES = 999


def entropy_of(seed: Any) -> int:
    """One number from a user's seed, from which any batch of resamples can be drawn on its own."""
    return int(seeded(seed).integers(2**63))


def bootstrap_counts(rows: int, clusters: Array | None, entropy: int, batch: slice) -> Array:
    """(b, n) how often each row is drawn. A resample doesn't depend on the batch it falls in."""
    units = np.arange(rows) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    count, size = int(units.max()) + 1, batch.stop - batch.start
    stream = np.random.PCG64(entropy).advance(batch.start * count)
    drawn = (np.random.Generator(stream).random((size, count)) * count).astype(int)
    drawn += count * np.arange(size)[:, None]
    return np.bincount(drawn.ravel(), minlength=size * count).reshape(size, count)[:, units].astype(float)


def run_batches(
    task: Callable[[slice], Result], batches: list[slice], n_jobs: int | None, description: str
) -> list[Result]:
    """`task` on each batch, in order, with progress. NumPy's solvers release the GIL, so jobs are threads."""
    from joblib import Parallel, delayed

    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of threads, or -1 for all, not {n_jobs!r}.")
    running = Parallel(n_jobs, prefer="threads", return_as="generator")(map(delayed(task), batches))
    return [result for result, _ in zip(running, progress(batches, description), strict=True)]


def resampling_pvalue(exceeds: Array) -> float:
    """With the observed data counted among the resamples, so that the level is never exceeded."""
    return float((1 + np.count_nonzero(exceeds)) / (1 + len(exceeds)))
