"""Any objects, known only through a distance function."""

import copy
import pickle
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from numbers import Number, Real
from typing import Any, Self

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array, chunks, progress
from frechetreg.exceptions import InputError, InputTypeError, SizeError, UnavailableError
from frechetreg.spaces.base import Means, Space
from frechetreg.spaces.labelled import positions

MAX_OBJECTS = 5_000
#: Distances may be negative or asymmetric by this share of their median. It allows for the square root of
#: an error in single precision.
SLACK = 1e-3

_NO_ERRORS = (
    "Objects in a Metric space have no entries, so no standard errors or intervals. "
    "Use get_prediction(...).confidence_radius() for a ball round each fit."
)


class Metric(Space):
    """Any sequence of objects. A mean is the observed object with the least weighted squared distance.

    Parameters
    ----------
    distance : callable
        Takes two objects and returns their distance. A fit calls it once for each pair of its at most
        5,000 objects. To pickle a model, define it at the top level of a module.

    Examples
    --------
    >>> space = Metric(lambda a, b: len(set(a) ^ set(b)))
    >>> space.mean(["a", "ab", "abc"])
    'ab'
    >>> space.distance("a", ["ab", "xyz"])
    array([1., 4.])
    """

    numeric = False
    #: The columns' names, if the objects were the rows of a table.
    _columns: list[Hashable] | None = None

    def __init__(self, distance: Callable[[Any, Any], float]) -> None:
        if not callable(distance):
            raise InputTypeError(f"Metric needs a function of two objects, not {distance!r}.")
        self.function = distance
        # Entries and points are positions in the pool. The members are those first encoded: the data.
        self._pool: list[Any] = []
        self._members = np.empty(0, dtype=int)
        self._measured: Array | None = None
        self._scaled: Array | None = None

    def __repr__(self) -> str:
        return f"Metric({getattr(self.function, '__name__', type(self.function).__name__)})"

    def _settings(self) -> dict[str, Any]:
        return {"function": self.function}

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle  # Distances are often lambdas, which pickle refuses.

        return {**vars(self), "function": cloudpickle.dumps(self.function)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, function=pickle.loads(state["function"]))

    def describe(self) -> str:
        return "Each fit is the best of the observed objects; tests use the distances' classical scaling."

    def distance(self, a: Any, b: Any) -> Any:
        """Distance between two objects, or between batches pair by pair.

        Parameters
        ----------
        a, b : object or batch of objects
            A batch is a list of objects, or an array whose rows are objects. A vector of numbers or a
            square matrix counts as one object, unless the other argument shows that it holds several.

        Returns
        -------
        float or (n,) array
        """
        depth = min(_depth(item) - _looks_like_batch(item) for item in (a, b))
        if depth == 1 == _depth(a) == _depth(b) and np.ndim(self.function(a, b)):
            depth = 0
        return self._distances(*_as_batch(a, _depth(a) > depth), *_as_batch(b, _depth(b) > depth))

    # ---- Objects and entries

    def read(self, objects: Any, labels: Sequence[Hashable] | None = None) -> tuple[Self, Array]:
        if isinstance(objects, str | bytes | Mapping | Set) or not isinstance(objects, Iterable):
            raise InputTypeError(f"Metric needs a sequence of objects, not a {type(objects).__name__}.")
        space = type(self)(self.function)
        items = np.asarray(objects) if hasattr(objects, "columns") else objects
        space._pool = list(map(_private, items))
        space.shape = (1,)
        space._columns = list(objects.columns) if hasattr(objects, "columns") else None
        missing = [pd.api.types.is_scalar(item) and pd.isna(item) for item in space._pool]
        return space, np.where(missing, np.nan, np.arange(len(missing)))[:, None]

    def as_batch(self, objects: Any) -> tuple[Any, bool]:
        if not len(self._members):
            return _as_batch(objects, _looks_like_batch(objects))
        return _as_batch(objects, _depth(objects) > _depth(self._pool[self._members[0]]))

    def _adopt(self, other: Self, entries: Array) -> Array:
        order = positions(other._columns, self._columns)
        self._pool += other._pool if order is None else [row[order] for row in other._pool]
        return entries + len(self._pool) - len(other._pool)

    def holds_same(self, points: Array, other: Space, theirs: Array) -> bool:
        # Objects need not support ==, and two functions can share a name, so the distances decide.
        if not isinstance(other, Metric) or len(points) != len(theirs):
            return False
        squares = self._squares_among(points)
        slack = 1e-3 * _slack(np.sqrt(squares))
        if not np.allclose(squares, other._squares_among(theirs), atol=slack**2):
            return False
        pairs = zip(self.assemble(points), other.assemble(theirs), strict=True)
        return all(a is b or self.function(a, b) <= self.function(a, a) + slack for a, b in pairs)

    def assemble(self, entries: Array, index: pd.Index | None = None) -> list[Any]:
        return list(map(self.assemble_one, entries))

    def assemble_one(self, entries: Array, labelled: bool = False) -> Any:
        return None if np.isnan(entries[0]) else _private(self._pool[int(entries[0])])

    def entry_names(self) -> list[Hashable]:
        return ["object"]

    # ---- Distances

    def _measure(self, first: Iterable[int], second: Iterable[int]) -> Array:
        """The function's values for pairs of positions."""
        pool, values = self._pool, []
        for i, j in zip(first, second, strict=True):
            value = self.function(pool[i], pool[j])
            if not isinstance(value, float | Real):
                if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
                    raise InputTypeError(
                        f"{self._call(i, j)} returned {value!r:.60}. It must return one number."
                    )
                value = np.asarray(value).item()
            if not abs(float(value)) < 1e150:
                raise InputError(f"{self._call(i, j)} returned {value}. A distance is finite.")
            values.append(value)
        return np.array(values, dtype=float)

    def _call(self, i: int, j: int) -> str:
        return f"The distance function, given {self._pool[i]!r:.40} and {self._pool[j]!r:.40},"

    def _refuse(self, wrong: Array, first: Array, second: Array, rule: str) -> None:
        for pair in np.flatnonzero(wrong):
            raise InputError(f"{self._call(first[pair], second[pair])} is no distance: one is {rule}.")

    def _squares(self) -> Array:
        """Squared distances between the members, measured on first use."""
        if self._measured is None:
            self._measured = self._measure_members() ** 2
        return self._measured

    def _measure_members(self) -> Array:
        members, n = self._members, len(self._members)
        if n > MAX_OBJECTS:
            raise SizeError(
                f"Metric measures every pair of objects, and takes at most {MAX_OBJECTS:,}; there are {n:,}. "
                "Fit a sample of the rows, or use a space with coordinates."
            )
        distances, listed = np.zeros((n, n)), members.tolist()
        for row in progress(range(1, n), "Distances") if n > 100 else range(1, n):
            distances[row, :row] = self._measure([listed[row]] * row, listed[:row])
        distances += distances.T
        slack, rows = _slack(distances), np.arange(n)
        self._refuse(
            distances.min(axis=1) < -slack, members, members[distances.argmin(axis=1)], "not negative"
        )
        own = np.abs(self._measure(members, members))
        self._refuse(own > slack, members, members, "0 from an object to itself")
        # Partners that don't depend on the rows' order: each object's nearest and its farthest.
        for partners in (np.where(distances > 0, distances, np.inf).argmin(axis=1), distances.argmax(axis=1)):
            first, second = members[np.minimum(rows, partners)], members[np.maximum(rows, partners)]
            back, there = self._measure(first, second), distances[rows, partners]
            self._refuse(back < -slack, first, second, "not negative")
            self._refuse(abs(back - there) > slack + 1e-6 * there, first, second, "the same in either order")
        return distances

    def _scaling(self) -> Array:
        """The members' coordinates, from the positive part of their doubly centred squared distances."""
        if self._scaled is None:
            means = self._squares().mean(axis=0)
            values, vectors = np.linalg.eigh((means + means[:, None] - means.mean() - self._squares()) / 2)
            kept = max(1, np.count_nonzero(values > 1e-13 * values[-1]))
            self._scaled = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :kept].copy()
        return self._scaled

    def _places(self, points: Array) -> Array:
        """Each point's place among the members, or −1."""
        places = np.full(len(self._pool), -1)
        places[self._members] = np.arange(len(self._members))
        return places[points[..., 0].astype(int)]

    def _squares_among(self, points: Array) -> Array:
        """(n, n) squared distances between some of the members."""
        places, squares = self._places(points), self._squares()
        return squares if np.array_equal(places, np.arange(len(squares))) else squares[np.ix_(places, places)]

    # ---- Geometry

    def encode(self, entries: Array) -> Array:
        if not len(self._members):
            self._members = entries[:, 0].astype(int)
        return entries.copy()

    def decode(self, anchors: Array) -> Array:
        return anchors

    def coordinates(self, points: Array) -> Array:
        places = self._places(points)
        if (places < 0).any():
            raise UnavailableError("Only the objects that a Metric model was fitted to have coordinates.")
        return self._scaling()[places]

    def squared_distance(self, a: Array, b: Array) -> Array:
        first, second = self._places(a), self._places(b)
        if self._measured is not None and (first >= 0).all() and (second >= 0).all():
            return self._measured[first, second]
        first, second = a[:, 0].astype(int), b[:, 0].astype(int)
        distances = self._measure(first, second)
        # A lone distance gives no scale, so rounding is then judged in absolute terms.
        self._refuse(distances < -(_slack(distances) or 1e-6), first, second, "not negative")
        return distances**2

    def sum_of_squares(self, points: Array, contrasts: Array) -> float:
        """tr(C G Cᵀ) = −½ tr(C D² Cᵀ), for Gower's centred matrix G with its negative eigenvalues kept."""
        return float(np.vdot(contrasts @ self._squares_among(points), contrasts) / -2)

    def barycentres(self, points: Array, weights: Array, tol: float, maxiter: int) -> Means:
        squares = self._squares_among(points)
        anchors, unique = np.empty((len(weights), 1)), np.ones(len(weights), dtype=bool)
        for rows in chunks(len(weights), len(points)):
            values = weights[rows] @ squares
            size = np.vecdot(np.abs(weights[rows]), squares[values.argmin(axis=1)])[:, None]
            tied = values <= values.min(axis=1, keepdims=True) + 1e-13 * size
            best = tied.argmax(axis=1)
            unique[rows] = ~(tied & (squares[best] > 1e-12 * size)).any(axis=1)
            if (several := ~unique[rows]).any():
                best[several] = self._break_ties(tied[several], points, squares)
            anchors[rows] = points[best]
        return replace(Means.exact(anchors), unique=unique)

    def _break_ties(self, tied: Array, points: Array, squares: Array) -> Array:
        """(k,) the most central of each row's tied objects, and then the first as text, in any row order."""
        rivals = np.flatnonzero(tied.any(axis=0))
        totals = np.sort(squares[rivals], axis=1).sum(axis=1)
        texts = [_text(self._pool[int(position)]) for position in points[rivals, 0]]
        rivals = rivals[[j for *_, j in sorted(zip(totals, texts, range(len(rivals)), strict=True))]]
        return rivals[tied[:, rivals].argmax(axis=1)]

    def log(self, anchors: Array, points: Array) -> Array:
        return self.coordinates(points) - self.coordinates(anchors)[:, None]

    def solve_hessian(self, anchors: Array, points: Array, weights: Array, tangents: Array) -> Array:
        return tangents

    def differential(self, anchors: Array, tangents: Array) -> Array:
        raise UnavailableError(_NO_ERRORS)

    def interval(self, anchors: Array, half_width: Array) -> tuple[Array, Array]:
        raise UnavailableError(_NO_ERRORS)

    def transport(self, anchors: Array, target: Array, tangents: Array) -> Array:
        return tangents


def _slack(distances: Array) -> float:
    """How far rounding may have moved one of these distances."""
    positive = distances[distances > 0]
    # Among mostly equal objects the median may itself be rounding.
    return SLACK * np.median(positive) + 1e-7 * min(positive.max(), 1) if len(positive) else 0.0


def _text(item: Any) -> str:
    return repr(sorted(map(repr, item)) if isinstance(item, Set) else item)


def _private(item: Any) -> Any:
    """A copy of a container that could be edited. Other objects may be compared by identity, so they stay."""
    return copy.deepcopy(item) if isinstance(item, np.ndarray | list | set | dict) else item


def _depth(item: Any) -> int:
    """How deeply sequences are nested, going by their first members."""
    if isinstance(item, pd.DataFrame | pd.Series):
        item = item.to_numpy()
    if isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim):
        return 1 + (_depth(item[0]) if len(item) else 0)
    return 0


def _looks_like_batch(item: Any) -> bool:
    if isinstance(item, np.ndarray) and item.dtype.kind in "biufc":
        return item.ndim > 2 or (item.ndim == 2 and item.shape[0] != item.shape[1])
    if isinstance(item, list | np.ndarray):
        return not all(isinstance(member, Number) for member in item)
    return isinstance(item, pd.Series | pd.DataFrame)


def _as_batch(item: Any, is_batch: bool) -> tuple[Any, bool]:
    return (item, False) if is_batch else ([item], True)
