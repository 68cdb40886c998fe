"""Compositions: shares of a whole."""

from abc import abstractmethod

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.exceptions import InputError, refuse_rows
from frechetreg.spaces.base import FlatSpace, Means, MetricFamily
from frechetreg.spaces.directions.great_circles import GreatCircles, normalise
from frechetreg.spaces.directions.sphere import Sphere
from frechetreg.spaces.presentation import Plots
from frechetreg.spaces.rounding import RELATIVE_SLACK, absolute_slack
from frechetreg.spaces.solvers.manifold import solve_in_chunks

_SPHERE = Sphere()
_TINY = 1e-300


class Simplex(MetricFamily, name="simplex"):
    """Shares of a whole, (n, q). Rows are rescaled to sum to 1, so counts and percentages work.

    Parameters
    ----------
    metric : str
        "sqrt" is the angle between the shares' square roots. It allows zeros, and fits can have them.
        "aitchison" is the distance between centred log ratios. It needs positive shares, and is flat,
        so it has coefficients.

    Examples
    --------
    >>> Simplex().mean([[90, 10, 0], [10, 90, 0]]).round(6)
    array([0.5, 0.5, 0. ])
    >>> Simplex("aitchison").mean([[1, 1], [1, 4]], weights=[-1, 2]).round(4)
    array([0.0588, 0.9412])
    """

    reads_categories = True

    def __init__(self, metric: str = "sqrt") -> None:
        """The metric has already chosen the class."""

    def plots(self) -> Plots:
        from frechetreg.spaces.directions.ternary import ternary

        return {"ternary": ternary} if self.shape == (3,) else {}

    def encode(self, entries: Array) -> Array:
        if entries.shape[1] < 2:
            raise InputError("A composition needs at least two parts. Add a column for the remainder.")
        parts = np.maximum(entries, 0, order="C")
        totals = parts.sum(axis=1, keepdims=True)
        if entries.min() < 0:
            # A remainder of rounded shares or percentages can fall just below 0. One of counts cannot.
            is_whole = np.isclose(totals, [1, 100], rtol=1e-2).any(axis=1)
            refuse_rows(
                entries.min(axis=1) < -absolute_slack(entries) - is_whole * RELATIVE_SLACK * totals[:, 0],
                "A share is negative",
                "Give counts, amounts or shares that are 0 or more.",
            )
        refuse_rows(totals[:, 0] == 0, "Every share is 0", "Drop those rows.")
        return self.from_shares(parts / totals)

    @abstractmethod
    def from_shares(self, shares: Array) -> Array:
        """Points for rows that sum to 1."""


class AitchisonSimplex(Simplex, FlatSpace):
    """Points are centred log ratios, log(share / geometric mean) (Aitchison 1986)."""

    metric = "aitchison"

    def describe(self) -> str:
        return (
            "Entries are shares; a coefficient is the change in the log of a share over the geometric mean."
        )

    def from_shares(self, shares: Array) -> Array:
        refuse_rows(
            (shares == 0).any(axis=1),
            "A share is 0, which has no log ratio,",
            "Use Simplex(metric='sqrt'), which allows zeros, or replace them first.",
        )
        logs = np.log(shares)
        return logs - logs.mean(axis=1, keepdims=True)

    def from_coordinates(self, points: Array) -> Array:
        parts = np.exp(points - points.max(axis=1, keepdims=True))
        return np.maximum(parts / parts.sum(axis=1, keepdims=True), _TINY)

    def differential(self, anchors: Array, tangents: Array) -> Array:
        shares = self.from_coordinates(anchors)
        return shares[:, None] * (tangents - tangents @ shares[:, :, None])

    def interval(self, anchors: Array, half_width: Array) -> tuple[Array, Array]:
        """The delta method on each share's log odds."""
        shares = self.from_coordinates(anchors)
        reach = half_width / np.maximum(shares * (1 - shares), _TINY)
        odds = np.exp(np.minimum(reach, 300))
        return shares / (shares + (1 - shares) * odds), shares * odds / (shares * odds + (1 - shares))


class RootSimplex(Simplex):
    """The sphere's positive orthant.

    A point is its square roots, twice. An anchor is the mean on the whole sphere, where inference is done,
    beside the mean within the orthant, which the first does not determine.
    """

    metric = "sqrt"

    def describe(self) -> str:
        return "Entries are shares, and distances are angles in radians between their square roots."

    def from_shares(self, shares: Array) -> Array:
        return np.tile(np.sqrt(shares), 2)

    def decode(self, anchors: Array) -> Array:
        return _within(anchors) ** 2

    def project(self, anchors: Array) -> Array:
        return np.tile(_within(anchors), 2)

    def coordinates(self, points: Array) -> Array:
        return _free(points)

    def squared_distance(self, a: Array, b: Array) -> Array:
        return _SPHERE.squared_distance(_free(a), _free(b))

    def barycentres(self, points: Array, weights: Array, tol: float, maxiter: int) -> Means:
        roots = np.ascontiguousarray(_free(points))
        free = _SPHERE.barycentres(roots, weights, tol, maxiter)
        anchors = np.tile(free.anchors, 2)
        rows = np.flatnonzero((free.anchors < 0).any(axis=1) | ~free.unique | ~free.converged)
        if len(rows):
            within = solve_in_chunks(_Orthant, roots, weights[rows], tol, maxiter)
            _within(anchors)[rows] = within.anchors
            # A mean that touches no face it could leave is stationary on the sphere too.
            inside = (within.anchors > 0)[:, roots.any(axis=0)].all(axis=1)
            _free(anchors)[rows[inside]] = within.anchors[inside]
            free.converged[rows] = within.converged & (inside | free.converged[rows])
            free.unique[rows] = within.unique
            free.n_iter[rows] += within.n_iter
        return Means(anchors, free.converged, free.n_iter, free.unique)

    def log(self, anchors: Array, points: Array) -> Array:
        return _SPHERE.log(_free(anchors), _free(points))

    def solve_hessian(self, anchors: Array, points: Array, weights: Array, tangents: Array) -> Array:
        return _SPHERE.solve_hessian(_free(anchors), _free(points), weights, tangents)

    def differential(self, anchors: Array, tangents: Array) -> Array:
        return 2 * _free(anchors)[:, None] * tangents

    def transport(self, anchors: Array, target: Array, tangents: Array) -> Array:
        return _SPHERE.transport(_free(anchors), _free(target), tangents)

    def interval(self, anchors: Array, half_width: Array) -> tuple[Array, Array]:
        """Edges round the unconstrained roots, clipped and squared, and widened to hold the fit."""
        roots, shares = _free(anchors), self.decode(anchors)
        reach = half_width / np.maximum(2 * np.abs(roots), _TINY)
        lower, upper = np.clip([roots - reach, roots + reach], 0, 1) ** 2
        return np.minimum(lower, shares), np.maximum(upper, shares)


def _free(anchors: Array) -> Array:
    return anchors[..., : anchors.shape[-1] // 2]


def _within(anchors: Array) -> Array:
    return anchors[..., anchors.shape[-1] // 2 :]


class _Orthant(GreatCircles):
    """Projected Newton: a coordinate at 0 stays there while the descent points outward."""

    def start(self, weights: Array) -> Array:
        return self.move(weights @ self.points, np.zeros(1))

    def restarts(self, states: Array, weights: Array) -> Array:
        return self.screened(weights)

    def free(self, states: Array, descent: Array) -> Array:
        return (states > 0) | (descent > 0)

    def move(self, states: Array, steps: Array) -> Array:
        moved = states + steps
        kept = moved * (moved > 1e-14)
        # A vector with no positive coordinate is nearest to a vertex.
        lost = np.flatnonzero(~kept.any(axis=1))
        kept[lost, np.argmax(moved[lost], axis=1)] = 1
        return normalise(kept) + 0.0
