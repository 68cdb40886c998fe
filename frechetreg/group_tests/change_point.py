"""Fréchet change-point detection (Dubey and Müller 2020)."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array, chunks, progress, seeded, squared_norms
from frechetreg.exceptions import InputError, check_number
from frechetreg.fitting.fit import SOLVE_CELLS
from frechetreg.fitting.sample import Sample
from frechetreg.group_tests.permutations import TIED, flattened, permutation_pvalue
from frechetreg.group_tests.persistence import Surrogates
from frechetreg.inference.resampling import N_RESAMPLES
from frechetreg.inputs import read_arrays
from frechetreg.spaces import Space, as_space

MIN_SIDE = 2
#: In a curved space each cut takes two solves over all points. Past this many cells, only the best cuts do.
MAX_SOLVED_CELLS = 2**21
MIN_SOLVED_CUTS = 8


@dataclass(frozen=True)
class ChangePointTest:
    """The outcome of `change_point`.

    Attributes
    ----------
    location : how many objects come before the change, so that `endog[location:]` is those after it
    label : the index label of the first object after the change; `location` if there is no index
    statistic, pvalue : the scan's largest value, and its p-value
    scan : Series of the statistic at each location that was tried
    null, method : the null hypothesis, and how the p-value was found
    """

    location: int
    label: Any
    statistic: float
    pvalue: float
    scan: pd.Series = field(compare=False)
    null: str
    method: str

    def __repr__(self) -> str:
        return (
            f"H0: {self.null}\nlocation = {self.location}, statistic = {self.statistic:.6g}, "
            f"p-value = {self.pvalue:.4g} ({self.method})"
        )


def change_point(
    endog: Any,
    space: Space | str = "euclidean",
    *,
    trim: float = 0.1,
    independent: bool = False,
    n_resamples: int = N_RESAMPLES,
    seed: Any = 0,
    n_jobs: int | None = None,
) -> ChangePointTest:
    """Find and test one change of Fréchet mean or variance in a series of objects.

    Parameters
    ----------
    endog : n objects, in time order
        In the form that the space takes, such as (n, q) vectors or (n, d, d) matrices.
    space : Space or its lower-case name
    trim : float
        The least share of the objects on each side of the change.
    independent : bool
        By default the p-value allows for serial correlation. If the objects are known to be independent,
        True gives the exact permutation test, which has a little more power.
    n_resamples, seed, n_jobs
        How many permutations to draw, their seed, and how many threads run them.

    Returns
    -------
    ChangePointTest

    Examples
    --------
    >>> import numpy as np, frechetreg as fr
    >>> vectors = np.random.default_rng(0).normal(size=(100, 3))
    >>> vectors[60:] += 3
    >>> test = fr.change_point(vectors)
    >>> test.location, test.pvalue
    (60, 0.001)
    """
    check_number("trim", trim, 0, 0.5, closed=True)
    data = read_arrays(endog, None, as_space(space), weights=None, missing="raise")
    sample, n = Sample(data.space, data.rows), len(data.rows)
    side = max(math.ceil(trim * n - TIED), MIN_SIDE)
    if 2 * side > n:
        raise InputError(
            f"{n} objects cannot leave {side} on each side of a change. Give more, or lower trim."
        )
    cuts, coordinates = np.arange(side, n - side + 1), flattened(sample)
    rng = seeded(seed)
    draw = None if independent else Surrogates.of(coordinates, cuts, rng).with_spells(cuts, rng).draw
    pvalue = permutation_pvalue(
        lambda reordered: _flat_scan(reordered, cuts).max(axis=1),
        coordinates,
        n_resamples,
        seed,
        n_jobs,
        draw,
    )

    scan, solved = _flat_scan(coordinates[None].copy(), cuts)[0], np.arange(len(cuts))
    squares = sample.squared_distances(sample.mean_anchor, sample.block)
    if not sample.space.flat:
        count = max(MAX_SOLVED_CELLS // sample.block.points.size, MIN_SOLVED_CUTS)
        solved = np.sort(np.argsort(-scan)[:count])
        scan[solved] = _solved_scan(sample, cuts[solved]) / squares.mean() ** 2
    best = solved[scan[solved].argmax()]
    # If all objects are equally far from the mean, the scale is 0, but location and p-value don't need it.
    spread = np.var(squares / squares.mean())
    scan = scan / spread if spread > TIED**2 else np.where(scan > TIED**2, np.inf, 0.0)
    location, dependence = int(cuts[best]), "independent" if independent else "a stationary series"
    return ChangePointTest(
        location=location,
        label=location if data.index is None else data.index[location],
        statistic=float(scan[best]),
        pvalue=pvalue,
        scan=pd.Series(scan, pd.Index(cuts, name="location"), name="statistic"),
        null=f"the objects are {dependence}, with one distribution throughout",
        method=f"{n_resamples:,} permutations" + ("" if independent else " of ARMA innovations"),
    )


def _combine(before: Array, after: Array, excess: Array, cuts: Array, n: int) -> Array:
    """From each side's variance, and what both gain when measured from the other side's mean."""
    return cuts * (n - cuts) / n * ((before - after) ** 2 + excess**2)


def _flat_scan(coordinates: Array, cuts: Array) -> Array:
    """(b, cuts) for (b, n, r) sequences that are centred with a mean square of 1. Overwrites them."""
    n, ends = coordinates.shape[1], slice(cuts[0] - 1, cuts[-1])
    squares = squared_norms(coordinates).cumsum(axis=1)[:, ends]
    sums = squared_norms(coordinates.cumsum(axis=1, out=coordinates)[:, ends])
    before, after = (squares - sums / cuts) / cuts, (n - squares - sums / (n - cuts)) / (n - cuts)
    return _combine(before, after, 2 * sums * (n / (cuts * (n - cuts))) ** 2, cuts, n)


def _solved_scan(sample: Sample, cuts: Array) -> Array:
    """The same with each side's own Fréchet mean, in the space's units."""
    space, points, scans = sample.space, sample.block.points, []
    for part in progress(chunks(len(cuts), 2 * points.size, SOLVE_CELLS), "Scanning"):
        early = np.arange(len(points)) < cuts[part, None]
        weights = np.stack([early, ~early], dtype=float)
        weights /= weights.sum(axis=2, keepdims=True)
        means = sample.barycentres(weights.reshape(-1, len(points)))
        # Tied means give a side the same variance, so only a failure to converge is worth a warning.
        anchors = space.project(sample.record(replace(means, unique=np.ones_like(means.unique))))
        squares = space.squared_distance(
            np.repeat(anchors, len(points), axis=0), np.tile(points, (len(anchors), 1))
        ).reshape(weights.shape)
        own, crossed = (weights * squares).sum(axis=2), (weights * squares[::-1]).sum(axis=2)
        scans.append(_combine(own[0], own[1], (crossed - own).sum(axis=0), cuts[part], len(points)))
    return np.concatenate(scans)
