"""What every response space provides.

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

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array, as_floats, refuse_nonfinite, squared_norms
from frechetreg.core.readings import Grouped, Groups
from frechetreg.exceptions import (
    ConvergenceWarning,
    InputError,
    InputTypeError,
    UnavailableError,
    check_choice,
    check_count,
    check_number,
    listing,
    warn,
)
from frechetreg.spaces.labelled import count_axes, keeping_labels, positions, row_index, unlabelled
from frechetreg.spaces.solvers.differences import jacobians

TOL = 1e-10
MAXITER = 200
_BY_NAME: dict[str, type["Space"]] = {}


def check_solver(tol: Any, maxiter: Any) -> None:
    """Raise unless these can tell a solver when to stop."""
    check_number("tol", tol, 0, 1)
    check_count("maxiter", maxiter, 1)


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


class Space(ABC):
    """A metric space of responses. Subclass `FlatSpace` or `Manifold` to write your own."""

    #: Points are coordinates whose Euclidean distance is the metric.
    flat: bool = False
    #: `differential` is the same linear map at every anchor.
    linear: bool = False
    #: Objects are made of numbers that vary smoothly, so the sandwich applies.
    numeric: bool = True
    #: All coordinates measure one thing, so one that never varied might have, by as much as the others.
    one_unit: ClassVar[bool] = False
    #: Axes of one object.
    object_ndim: ClassVar[int] = 1
    #: Length of the tuple that holds the objects, or 0 if they are one array.
    n_parts: int = 0
    #: The space of each member of that tuple, where they differ.
    parts: tuple["Space", ...] = ()
    #: A text response is read as one indicator column a level.
    reads_categories: ClassVar[bool] = False
    #: The kinds of `plot_fit` that suit the space, best first. Panels of entries are always on offer.
    plot_kinds: ClassVar[tuple[str, ...]] = ()

    #: One object's shape, and the labels along its axes. Set by `read`.
    shape: tuple[int, ...] = ()
    labels: Sequence[Hashable] | None = None

    def __init_subclass__(cls, name: str | None = None) -> None:
        """`name` is what `space=` may call the class with its defaults."""
        if name:
            _BY_NAME[name] = cls

    # ---- For users

    def distance(self, a: Any, b: Any) -> Any:
        """Distance between two objects, or between batches pair by pair.

        Parameters
        ----------
        a, b : object or batch of objects
            A single object is compared with every member of a batch. Labelled variables are matched by name.

        Returns
        -------
        float or (n,) array
        """
        return self._distances(*self.as_batch(a), *self.as_batch(b))

    def _distances(self, first: Any, single_a: bool, second: Any, single_b: bool) -> Any:
        row_index([first, second], "the two batches", reordered_only=True)
        space, left = self._read_points(first)
        right = space.encode_like(second)
        if len(left) != len(right) and 1 not in (len(left), len(right)):
            raise InputError(
                f"Cannot pair {len(left)} objects with {len(right)}. Give as many of each, or one."
            )
        distances = np.sqrt(space.squared_distance(*np.broadcast_arrays(left, right)))
        return float(distances[0]) if single_a and single_b else distances

    def mean(self, objects: Any, weights: Any = None, *, tol: float = TOL, maxiter: int = MAXITER) -> Any:
        """The object that minimises the weighted sum of squared distances.

        Parameters
        ----------
        objects : batch of n objects
        weights : (n,) or (k, n) array, optional
            May be negative; each set must have a positive sum. Equal by default.
        tol, maxiter
            When to stop, in spaces that iterate.

        Returns
        -------
        One object, or k of them for (k, n) weights.
        """
        check_solver(tol, maxiter)
        space, points = self._read_points(objects)
        # The columns of a table of weights stand for the objects.
        row_index(
            [objects, weights.T if isinstance(weights, pd.DataFrame) else weights], "objects and weights"
        )
        given = np.ones(len(points)) if weights is None else as_floats(weights, "weights")
        if given.ndim not in (1, 2) or given.shape[-1] != len(points):
            raise InputError(f"weights has shape {given.shape} for {len(points)} objects. Give one each.")
        totals = given.sum(axis=-1, keepdims=True)
        if not (np.isfinite(totals) & (totals > 1e-14 * np.abs(given).sum(axis=-1, keepdims=True))).all():
            raise InputError("weights must be finite and have a positive sum.")
        means = space.barycentres(points, np.atleast_2d(given / totals), tol, maxiter)
        means.report()
        entries = space.decode(means.anchors)
        return space.assemble(entries) if given.ndim == 2 else space.assemble_one(entries[0])

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __eq__(self, other: object) -> bool:
        """Spaces are equal if they have one class and equal settings, whatever they have read."""
        return type(other) is type(self) and _equal(self._settings(), other._settings())

    def __hash__(self) -> int:
        return hash(type(self))

    def _settings(self) -> dict[str, Any]:
        """The attributes as they were before any objects were read."""
        return vars(self).get("_before_reading", vars(self))

    def _sized(self, shape: tuple[int, ...], labels: Sequence[Hashable] | None) -> Self:
        """A copy for objects of this shape."""
        space = copy.copy(self)
        vars(space).update(shape=shape, labels=labels, _before_reading=dict(self._settings()))
        return space

    # ---- Objects and entries

    def read(self, objects: Any, labels: Sequence[Hashable] | None = None) -> tuple[Self, Array]:
        """A copy of the space sized for these objects, and their entries, NaN included.

        Only shapes are checked. The entries may be a view of the caller's array.
        """
        array, labels = unlabelled(objects, self.object_ndim, labels)
        if array.ndim == 1 and self.object_ndim == 1:
            array = array[:, None]
        if array.ndim != self.object_ndim + 1 or 0 in array.shape[1:] or len(set(array.shape[1:])) > 1:
            wanted = "(n, q)" if self.object_ndim == 1 else "(n, d, d)"
            hint = (
                " For rows of readings, name their groups with by=."
                if array.ndim < self.object_ndim + 1
                else ""
            )
            raise InputError(f"{self!r} needs a response of shape {wanted}, not {array.shape}.{hint}")
        space = self._sized(array.shape[1:], labels)
        return space, array.reshape(len(array), int(np.prod(space.shape)))

    def as_batch(self, objects: Any) -> tuple[Any, bool]:
        """One object or many as a batch, and whether it was one."""
        objects = keeping_labels(objects)
        single = count_axes(objects) <= self.object_ndim
        return ([objects] if single else objects), single

    def encode_like(self, objects: Any) -> Array:
        """Points for a further batch, which must match the objects that were `read`."""
        return self._adopt(*self._read_finite(objects))

    def _adopt(self, other: Self, entries: Array) -> Array:
        """Points for entries that `other` has read, with their variables in this space's order."""
        if other.shape != self.shape:
            raise InputError(f"Objects of shape {other.shape} cannot be compared with shape {self.shape}.")
        if (order := positions(other.labels, self.labels)) is not None:
            cells = np.arange(entries.shape[1]).reshape(self.shape)
            entries = entries[:, cells[np.ix_(*[order] * self.object_ndim)].ravel()]
        return self.encode(entries)

    def holds_same(self, points: Array, other: "Space", theirs: Array) -> bool:
        """Are these points the same objects, under the same metric, as `theirs` are in `other`?"""
        return self == other and np.array_equal(points, theirs)

    def _read_points(self, objects: Any) -> tuple[Self, Array]:
        space, entries = self._read_finite(objects)
        return space, space.encode(entries)

    def _read_finite(self, objects: Any) -> tuple[Self, Array]:
        space, entries = self.read(objects)
        if not len(entries):
            raise InputError("There are no objects. Give at least one.")
        refuse_nonfinite(entries, "The object")
        return space, entries

    def assemble(self, entries: Array, index: pd.Index | None = None) -> Any:
        """(k, D) numbers in the objects' shape; vectors become a DataFrame if there is an index."""
        if index is not None and self.object_ndim == 1:
            return pd.DataFrame(entries, index=index, columns=self.entry_names(), copy=False)
        return entries.reshape(len(entries), *self.shape)

    def assemble_one(self, entries: Array, labelled: bool = False) -> Any:
        """(D,) numbers in one object's shape."""
        if labelled and self.object_ndim == 1:
            return pd.Series(entries, index=self.entry_names())
        return entries.reshape(self.shape)

    # ---- Names for tables

    def entry_names(self) -> list[Hashable]:
        """A name for each of the D entries."""
        if self.object_ndim == 1:
            return list(self.labels or (f"y{j + 1}" for j in range(self.shape[0])))
        sides = self.labels or range(self.shape[0])
        return [f"[{row}, {column}]" for row in sides for column in sides]

    def distinct_entries(self) -> Array:
        """Positions of the entries that are neither repeats nor fixed, such as an upper triangle."""
        return np.arange(int(np.prod(self.shape)))

    def distinct_coordinates(self) -> Array:
        """In a flat space, the same for the coordinates, which are the columns of `params`."""
        return self.distinct_entries()

    def featured_entries(self, limit: int) -> Array:
        """Positions of at most `limit` entries for a summary or a plot."""
        if self.object_ndim == 1:
            return np.arange(min(limit, self.shape[0]))
        columns, rows = np.tril_indices(min(limit, self.shape[0]))
        return (rows * self.shape[0] + columns)[:limit]

    def coordinate_names(self) -> list[Hashable]:
        """In a flat space, a name for each coordinate, as the columns of `params`."""
        return self.entry_names()

    def coordinate_scale(self) -> Array | float:
        """Coordinates divided by this are in the units that coefficients are reported in."""
        return 1.0

    def featured_coordinates(self, limit: int) -> Array:
        """Positions of at most `limit` coordinates whose coefficients a summary shows."""
        return self.featured_entries(limit)

    def describe(self) -> str:
        """One sentence for a summary's notes: what the entries and any coefficients are."""
        return ""

    # ---- Geometry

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
        """Means for (k, n) signed weights whose rows sum to 1, in bounded memory and without warning."""

    @abstractmethod
    def log(self, anchors: Array, points: Array) -> Array:
        """(k, n, dim) minus half the gradient of d²(point, ·) at each anchor; `points` is (k or 1, n, P)."""

    @abstractmethod
    def solve_hessian(self, anchors: Array, points: Array, weights: Array, tangents: Array) -> Array:
        """H⁻¹ times each tangent, H being half the objective's Hessian for (n, P) points, (k, n) weights."""

    @abstractmethod
    def differential(self, anchors: Array, tangents: Array) -> Array:
        """(k, n, D) change in the unprojected entries along (k or 1, n, dim) tangents.

        A `linear` space keeps a leading axis of length 1.
        """

    @abstractmethod
    def transport(self, anchors: Array, target: Array, tangents: Array) -> Array:
        """(n, dim) tangents, one at each of n anchors, carried along geodesics to the (P,) target."""

    def interval(self, anchors: Array, half_width: Array) -> tuple[Array, Array]:
        """Lower and upper (k, D) edges for the entries, kept inside their range.

        `half_width` is a critical value times the errors of the unprojected fits' entries.
        """
        centre = self.decode(anchors.copy())
        return centre - half_width, centre + half_width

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
        raise UnavailableError(f"Fits in {self!r} have no density. Density bands need space='wasserstein'.")

    def density_blur(self, anchor: Array, values: Array) -> Array:
        """(2, S) how far below and above that log density the truth may be through bias alone."""
        return np.zeros((2, len(values)))

    # ---- Long data

    def from_groups(self, groups: Groups) -> Any:
        """A batch with each group's own empirical object. Unusable groups raise a `RowError`."""
        raise InputError(
            f"{self!r} cannot build its objects from readings. Use by= with space='wasserstein', 'spd', "
            "'correlation' or 'gaussian', or aggregate the frame first."
        )

    def estimate(self, groups: Grouped) -> tuple[Any, tuple[str, ...]]:
        """The objects that the groups' readings were drawn from, and notes on how they were estimated."""
        return groups.by_group(self.from_groups), ()


def as_space(space: Space | str) -> Space:
    """A space from itself or its lower-case name."""
    if isinstance(space, Space):
        return space
    if not isinstance(space, str):
        raise InputTypeError(f"space must be a name or an instance such as fr.Sphere(), not {space!r}.")
    check_choice("space", space.lower(), sorted(_BY_NAME))
    return _BY_NAME[space.lower()]()


def _equal(a: Any, b: Any) -> bool:
    """Equality that looks into containers and arrays."""
    if a is b:
        return True
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_equal(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_equal, a, b))
    return np.array_equal(*(item.toarray() if hasattr(item, "toarray") else item for item in (a, b)))


class FlatSpace(Space):
    """A space with coordinates whose Euclidean distance is the metric: average there, then project.

    A subclass gives `encode` and `from_coordinates`, and `project` if the coordinates have a boundary.
    """

    flat = True

    @abstractmethod
    def from_coordinates(self, points: Array) -> Array:
        """Entries for coordinates: the inverse of `encode`."""

    def decode(self, anchors: Array) -> Array:
        return self.from_coordinates(self.project(anchors))

    def coordinates(self, points: Array) -> Array:
        return points

    def squared_distance(self, a: Array, b: Array) -> Array:
        return squared_norms(a - b)

    def barycentres(self, points: Array, weights: Array, tol: float, maxiter: int) -> Means:
        # The weights sum to 1 only to rounding, which a large offset would magnify.
        offset = np.clip(0, points.min(axis=0), points.max(axis=0))
        return Means.exact(offset + weights @ (points - offset))

    def log(self, anchors: Array, points: Array) -> Array:
        return points - anchors[:, None]

    def solve_hessian(self, anchors: Array, points: Array, weights: Array, tangents: Array) -> Array:
        return tangents

    def differential(self, anchors: Array, tangents: Array) -> Array:
        """By central differences; the built-in spaces have closed forms."""
        return tangents @ jacobians(
            lambda moves: self.from_coordinates((anchors[:, None] + moves).reshape(-1, anchors.shape[1])),
            *anchors.shape,
        )

    def transport(self, anchors: Array, target: Array, tangents: Array) -> Array:
        return tangents
