"""Several responses side by side, each in its own space."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from frechetreg.core.arrays import Array
from frechetreg.core.readings import Groups
from frechetreg.exceptions import InputError, InputTypeError, RowError, UnavailableError
from frechetreg.spaces.base import Means, Space, as_space
from frechetreg.spaces.labelled import row_index


class Product(Space):
    """Tuples of objects. Squared distances add up over the parts, so each part is fitted on its own.

    The product is flat, and has coefficients, if every part is.

    Parameters
    ----------
    *parts : Space or str
        One space, or its name, for each entry of the tuple.

    Examples
    --------
    >>> space = Product("euclidean", "sphere")
    >>> speed, heading = space.mean(([[2.0], [4.0]], [[1, 0], [0, 1]]))
    >>> speed, heading.round(4)
    (array([3.]), array([0.7071, 0.7071]))
    """

    #: Where each part lies among the entries (set by `read`) and the points (set by `encode`).
    _entries: list[slice]
    _points: list[slice]

    def __init__(self, *parts: Space | str) -> None:
        if not parts:
            raise InputError("Product needs its parts, as in Product('euclidean', fr.Sphere()).")
        self.parts: tuple[Any, ...] = tuple(map(as_space, parts))
        self.n_parts = len(parts)
        self.flat = all(part.flat for part in self.parts)
        self.linear = all(part.linear for part in self.parts)
        self.numeric = all(part.numeric for part in self.parts)

    def __repr__(self) -> str:
        return f"Product({', '.join(map(repr, self.parts))})"

    def describe(self) -> str:
        spaces = " and ".join(map(repr, self.parts))
        notes = (f" Part {j}: {part.describe()}" for j, part in enumerate(self.parts, 1) if part.describe())
        return (
            f"Entries are those of {spaces} side by side, and their squared distances add up.{''.join(notes)}"
        )

    def density_map(self, anchor: Array, support: Any = None) -> tuple[Array, Array, Array]:
        raise UnavailableError(
            f"Fits in {self!r} have no density. For a density band, fit one distribution alone, with "
            "space='wasserstein'."
        )

    def from_groups(self, groups: Groups) -> Any:
        raise InputError(
            f"{self!r} cannot tell which readings belong to which part, so it takes no by=. Fit each part "
            "alone, or build their objects first, as with Wasserstein().from_samples(), and give a tuple."
        )

    # ---- Objects and entries

    def read(self, objects: Any, labels: Sequence[Hashable] | None = None) -> tuple[Self, Array]:
        items = enumerate(self._items(objects), 1)
        parts, blocks = zip(*(_read_part(number, *pair) for number, pair in items), strict=True)
        row_index(objects, "the parts")
        entries = _joined(blocks)
        space = self._sized(entries.shape[1:], None)
        space.parts, space._entries = parts, _slices(block.shape[1] for block in blocks)
        return space, entries

    def _items(self, objects: Any) -> Iterator[tuple[Any, Any]]:
        if not isinstance(objects, tuple | list) or len(objects) != self.n_parts:
            raise InputTypeError(f"{self!r} needs a tuple with {self.n_parts} entries, one for each part.")
        return zip(self.parts, objects, strict=True)

    def as_batch(self, objects: Any) -> tuple[Any, bool]:
        batches, single = zip(*(part.as_batch(item) for part, item in self._items(objects)), strict=True)
        if any(single) and not all(single):
            # A column of scalars looks like one vector, until another part shows that there are many.
            mixed = zip(objects, batches, single, strict=True)
            return tuple(item if one else batch for item, batch, one in mixed), False
        return batches, all(single)

    def _adopt(self, other: Self, entries: Array) -> Array:
        blocks = []
        for number, (part, (twin, at)) in enumerate(
            zip(self.parts, other._each(other._entries), strict=True), 1
        ):
            with _naming_part(number):
                blocks.append(part._adopt(twin, entries[:, at]))
        return np.hstack(blocks)

    def assemble(self, entries: Array, index: pd.Index | None = None) -> Any:
        return self.as_tuple(part.assemble(entries[:, at], index) for part, at in self._each(self._entries))

    def assemble_one(self, entries: Array, labelled: bool = False) -> Any:
        return self.as_tuple(
            part.assemble_one(entries[at], labelled) for part, at in self._each(self._entries)
        )

    def as_tuple(self, items: Iterable[Any]) -> Any:
        """The parts' results as one."""
        return tuple(items)

    def _each(self, *layouts: list[slice]) -> Iterator[Any]:
        return zip(self.parts, *layouts, strict=True)

    # ---- Names for tables

    def entry_names(self) -> list[Hashable]:
        return _joined_names([part.entry_names() for part in self.parts])

    def holds_same(self, points: Array, other: Space, theirs: Array) -> bool:
        if not isinstance(other, Product) or self._points != other._points:
            return False
        return all(
            part.holds_same(points[:, at], twin, theirs[:, at])
            for part, twin, at in zip(self.parts, other.parts, self._points, strict=True)
        )

    def coordinate_names(self) -> list[Hashable]:
        return _joined_names([part.coordinate_names() for part in self.parts])

    def distinct_entries(self) -> Array:
        return np.hstack([at.start + part.distinct_entries() for part, at in self._each(self._entries)])

    def distinct_coordinates(self) -> Array:
        return np.hstack([at.start + part.distinct_coordinates() for part, at in self._each(self._points)])

    def featured_entries(self, limit: int) -> Array:
        return _shared_out(
            [at.start + part.featured_entries(limit) for part, at in self._each(self._entries)], limit
        )

    def featured_coordinates(self, limit: int) -> Array:
        return _shared_out(
            [at.start + part.featured_coordinates(limit) for part, at in self._each(self._points)], limit
        )

    def coordinate_scale(self) -> Array:
        scales = (
            np.full(at.stop - at.start, part.coordinate_scale()) for part, at in self._each(self._points)
        )
        return np.concatenate(list(scales))

    # ---- Geometry

    def encode(self, entries: Array) -> Array:
        blocks = []
        for number, (part, at) in enumerate(self._each(self._entries), 1):
            with _naming_part(number):
                blocks.append(part.encode(entries[:, at]))
        self._points = _slices(block.shape[1] for block in blocks)
        return np.hstack(blocks)

    def decode(self, anchors: Array) -> Array:
        return np.hstack([part.decode(anchors[:, at].copy()) for part, at in self._each(self._points)])

    def from_coordinates(self, points: Array) -> Array:
        return np.hstack([part.from_coordinates(points[:, at]) for part, at in self._each(self._points)])

    def project(self, anchors: Array) -> Array:
        return np.hstack([part.project(anchors[:, at]) for part, at in self._each(self._points)])

    def coordinates(self, points: Array) -> Array:
        if self.flat:
            return points
        return np.hstack([part.coordinates(points[:, at]) for part, at in self._each(self._points)])

    def squared_distance(self, a: Array, b: Array) -> Array:
        return np.sum([part.squared_distance(a[:, at], b[:, at]) for part, at in self._each(self._points)], 0)

    def sum_of_squares(self, points: Array, contrasts: Array) -> float:
        return sum(part.sum_of_squares(points[:, at], contrasts) for part, at in self._each(self._points))

    def barycentres(self, points: Array, weights: Array, tol: float, maxiter: int) -> Means:
        means = [
            part.barycentres(np.ascontiguousarray(points[:, at]), weights, tol, maxiter)
            for part, at in self._each(self._points)
        ]
        return Means(
            np.hstack([mean.anchors for mean in means]),
            np.all([mean.converged for mean in means], axis=0),
            np.max([mean.n_iter for mean in means], axis=0),
            np.all([mean.unique for mean in means], axis=0),
        )

    def log(self, anchors: Array, points: Array) -> Array:
        return _side_by_side(
            [part.log(anchors[:, at], points[..., at]) for part, at in self._each(self._points)]
        )

    def solve_hessian(self, anchors: Array, points: Array, weights: Array, tangents: Array) -> Array:
        return _side_by_side(
            [
                part.solve_hessian(anchors[:, at], points[:, at], weights, tangents[..., along])
                for part, at, along in self._with_tangents(anchors)
            ]
        )

    def differential(self, anchors: Array, tangents: Array) -> Array:
        return _side_by_side(
            [
                part.differential(anchors[:, at], tangents[..., along])
                for part, at, along in self._with_tangents(anchors)
            ]
        )

    def transport(self, anchors: Array, target: Array, tangents: Array) -> Array:
        return np.hstack(
            [
                part.transport(anchors[:, at], target[at], tangents[:, along])
                for part, at, along in self._with_tangents(anchors)
            ]
        )

    def _with_tangents(self, anchors: Array) -> Iterator[Any]:
        """Each part, and where it lies among the points and among the tangents."""
        first = anchors[:1]
        sizes = (part.log(first[:, at], first[None, :, at]).shape[2] for part, at in self._each(self._points))
        return self._each(self._points, _slices(sizes))

    def event_sizes(self, point: Array, observed: Array) -> Array:
        return np.hstack(
            [part.event_sizes(point[:, at], observed[at]) for part, at in self._each(self._points)]
        )

    def interval(self, anchors: Array, half_width: Array) -> tuple[Array, Array]:
        edges = [
            part.interval(anchors[:, at], half_width[:, cells])
            for part, at, cells in self._each(self._points, self._entries)
        ]
        lower, upper = map(np.hstack, zip(*edges, strict=True))
        return lower, upper


def _read_part(number: int, part: Space, item: Any) -> tuple[Space, Array]:
    if (
        part.reads_categories
        and getattr(item, "ndim", 1) == 1
        and infer_dtype(item) in ("string", "categorical")
    ):
        raise InputTypeError(
            f"Part {number} holds categories. Name it in a formula, or give pd.get_dummies() of it."
        )
    return part.read(item)


@contextmanager
def _naming_part(number: int) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        raise RowError(error.rows, f"Part {number}: {error.problem}", error.remedy, error.unit) from None


def _joined(blocks: Sequence[Array]) -> Array:
    if len(set(map(len, blocks))) > 1:
        raise InputError(f"The parts have {list(map(len, blocks))} rows. Give each a row for every object.")
    return np.hstack(blocks)


def _slices(sizes: Iterable[int]) -> list[slice]:
    edges = np.cumsum([0, *sizes]).tolist()
    return list(map(slice, edges[:-1], edges[1:]))


def _side_by_side(blocks: list[Array]) -> Array:
    """(k or 1, n, ·) blocks joined along the last axis."""
    (k,) = np.broadcast_shapes(*(block.shape[:1] for block in blocks))
    return np.concatenate([np.broadcast_to(block, (k, *block.shape[1:])) for block in blocks], axis=2)


def _joined_names(names: list[list[Hashable]]) -> list[Hashable]:
    """The parts' own names, led by the part's number if they would clash."""
    joined = [name for part in names for name in part]
    if len(set(joined)) == len(joined):
        return joined
    return [f"part{number}:{name}" for number, part in enumerate(names, 1) for name in part]


def _shared_out(positions: list[Array], limit: int) -> Array:
    """At most `limit` positions, taken from each part in turn."""
    turns = np.concatenate([np.arange(len(part)) for part in positions])
    return np.concatenate(positions)[np.sort(np.argsort(turns, kind="stable")[:limit])]
