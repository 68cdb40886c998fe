"""The geometry that every response space provides: distances, means and their derivatives.

A space sees its objects in four forms. All but the first are float matrices with one object a row.

objects
    What users give and get: vectors, matrices, tuples of these.
entries (n, D)
    The objects' numbers, flattened. Standard errors and intervals are for entries.
points (n, P)
    The space's own working form. In a flat space these are the coordinates.
anchors (k, P)
    Fits before any projection onto the space. Inference is linearised there, because the derivative
    of a projected fit vanishes at a boundary. Every point is an anchor.

Tangent vectors are (k, n, dim) arrays: n vectors at each of k anchors, in an orthonormal frame.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.exceptions import ConvergenceWarning, UnavailableError, listing, warn


@dataclass(frozen=True)
class Means:
    """Weighted Fréchet means for k sets of weights. Every field has k rows."""

    anchors: Array
    converged: Array
    n_iter: Array
    unique: Array

    @classmethod
    def exact(cls, anchors: Array) -> "Means":
        """Means that have a closed form."""
        everywhere = np.ones(len(anchors), dtype=bool)
        return cls(anchors, everywhere, np.zeros(len(anchors), dtype=int), everywhere)

    @classmethod
    def join(cls, parts: Sequence["Means"]) -> "Means":
        """Chunks of queries as one."""
        return cls(*(np.concatenate(field) for field in zip(*(vars(p).values() for p in parts), strict=True)))

    def report(self) -> None:
        """Warn of solves that stopped short or have several answers."""
        if not self.unique.all():
            warn(
                f"The Fréchet mean is not unique for query {listing(np.flatnonzero(~self.unique))}: "
                "one of the minimisers is returned.",
                ConvergenceWarning,
            )
        if not self.converged.all():
            warn(
                f"The Fréchet mean did not converge for query {listing(np.flatnonzero(~self.converged))}. "
                "Raise maxiter, or predict nearer to the data.",
                ConvergenceWarning,
            )


class Geometry(ABC):
    """What estimators and inference need of a space. It works on float arrays alone."""

    #: Points are coordinates whose Euclidean distance is the metric.
    flat: bool = False
    #: `differential` is the same linear map at every anchor.
    linear: bool = False
    #: Objects are made of numbers that vary smoothly, so the sandwich applies.
    numeric: bool = True
    #: All coordinates measure one thing, so one that never varied might have, by as much as the others.
    one_unit: ClassVar[bool] = False

    @abstractmethod
    def encode(self, entries: Array) -> Array:
        """Points for finite entries, in a new array. Invalid objects are refused with `refuse_rows`."""

    @abstractmethod
    def decode(self, anchors: Array) -> Array:
        """Entries of the valid objects that finite anchors project to. May overwrite `anchors`."""

    def project(self, anchors: Array) -> Array:
        """The nearest valid points. Leaves `anchors` alone, and may return it."""
        return anchors

    @abstractmethod
    def coordinates(self, points: Array) -> Array:
        """(n, q) fixed coordinates, from which weight rules learn."""

    @abstractmethod
    def squared_distance(self, a: Array, b: Array) -> Array:
        """(n,) squared distances between two (n, P) arrays of points, pair by pair."""

    def sum_of_squares(self, points: Array, contrasts: Array) -> float:
        """‖C Y‖² for the points' coordinates Y and (k, n) contrasts C whose rows each sum to 0."""
        coordinates = self.coordinates(points)
        return float(squared_norms(contrasts @ (coordinates - coordinates[0])).sum())

    @abstractmethod
    def barycentres(self, points: Array, weights: Array, tol: float, maxiter: int) -> Means:
        """argmin Σ wᵢ d²(pointᵢ, ·) for (k, n) signed weights whose rows sum to 1. It gives no warning."""

    @abstractmethod
    def exp(self, anchors: Array, tangents: Array) -> Array:
        """(k, n, P) ends of the geodesics along (k, n, dim) tangents: the inverse of `log`.

        If `dim` exceeds the space's dimension, the part of a vector that is not tangent must be ignored.
        """

    def solve_seconds(self, points: Array) -> float:
        """Roughly how long one of the `barycentres` takes, on one core."""
        return 1e-7 * len(points) + 5e-9 * points.size

    @abstractmethod
    def log(self, anchors: Array, points: Array) -> Array:
        """(k, n, dim) the logarithm map, −½∇d²(point, ·), at each anchor; `points` is (k or 1, n, P)."""

    @abstractmethod
    def solve_hessian(self, anchors: Array, points: Array, weights: Array, tangents: Array) -> Array:
        """H⁻¹ times each tangent, H being half the objective's Hessian for (n, P) points, (k, n) weights."""

    @abstractmethod
    def differential(self, anchors: Array, tangents: Array) -> Array:
        """(k, n, D) change in the unprojected entries along (k or 1, n, dim) tangents.

        A `linear` space keeps a leading axis of length 1.
        """

    def entry_changes(
        self, anchors: Array, points: Array, weights: Array, tangents: Array, covectors: Array
    ) -> Array:
        """(k, m, s) the `differential` of `solve_hessian`, in (s, D) combinations of the entries alone."""
        solved = self.solve_hessian(anchors, points, weights, tangents)
        return self.differential(anchors, solved) @ covectors.T

    @abstractmethod
    def transport(self, anchors: Array, target: Array, tangents: Array) -> Array:
        """(n, dim) tangents, one at each of n anchors, carried along geodesics to the (P,) target."""

    def interval(self, anchors: Array, half_width: Array) -> tuple[Array, Array]:
        """Lower and upper (k, D) edges for the entries, kept inside their range.

        `half_width` is a critical value times the errors of the unprojected fits' entries.
        """
        centre = self.decode(anchors.copy())
        return centre - half_width, centre + half_width

    def unwrapped(self, entries: Array, reference: Array) -> Array:
        """(k, D) entries, with any angles moved by whole turns to lie nearest to the (k or 1, D) others."""
        return entries

    def event_sizes(self, point: Array, observed: Array) -> Array:
        """(dim,) how far one rare event moves each tangent coordinate, or 0 where that has no meaning.

        `observed` (P,) is what the data show, NaN for a coordinate that never varies; `point` is any.
        """
        if not self.linear:
            return np.zeros(self.log(point, point[None]).shape[2])
        seen = observed[observed > 0]
        return np.nan_to_num(observed, nan=np.median(seen) if self.one_unit and len(seen) else 0)

    def density_map(self, anchor: Array, support: Any = None) -> tuple[Array, Array, Array]:
        """(S,) response values, a fit's density there, and its (P, S) derivative in the coordinates."""
        raise UnavailableError(
            f"Fits in {self!r} have no density. For a density band, fit one distribution alone, with "
            "space='wasserstein'."
        )

    def density_blur(self, anchor: Array, values: Array) -> Array:
        """(2, S) how far below and above that log density the truth may be through bias alone."""
        return np.zeros((2, len(values)))
