"""Rows known only through a matrix of the distances between them."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from frechetreg.core.arrays import Array, as_floats
from frechetreg.exceptions import InputError, SizeError, UnavailableError, listing, refuse_rows
from frechetreg.spaces.base import Space
from frechetreg.spaces.pairwise import Pairwise

MAX_ROWS = 10_000
#: Saved distances may be asymmetric, negative or off a zero diagonal by this share of the largest.
ROUNDING = 1e-5


class Precomputed(Pairwise, name="precomputed"):
    """The response is an (n, n) matrix of distances, labelled or not, or SciPy's condensed form of one.

    A fit is the label, or the position, of the row with the least weighted squared distance.

    Examples
    --------
    >>> Precomputed().mean([[0, 1, 3], [1, 0, 2], [3, 2, 0]])
    1
    """

    _distances_given: Array

    def _settings(self) -> dict[str, Any]:
        return {}

    @staticmethod
    def aligned(matrix: Any, labels: pd.Index | None = None) -> Any:
        """As a square array; or if it has labels as a frame, with both axes in the order of `labels`."""
        matrix = matrix.to_data_frame() if hasattr(matrix, "to_data_frame") else matrix  # scikit-bio's
        values = as_floats(matrix, "The distances")
        if values.ndim == 1 and scipy.spatial.distance.is_valid_y(values):
            return scipy.spatial.distance.squareform(values)
        if values.ndim != 2 or values.shape[0] != values.shape[1]:
            raise InputError(
                f"The distances have shape {values.shape}. Give an (n, n) matrix, with any names in its "
                "index, or the n(n − 1)/2 values of SciPy's pdist."
            )
        if not isinstance(matrix, pd.DataFrame):
            return values
        # A file's header is read as text, and a frame with one axis labelled means them for both.
        rows, columns = matrix.index.astype(str), matrix.columns.astype(str)
        if set(rows) != set(columns) and isinstance(matrix.columns, pd.RangeIndex):
            columns = rows
        elif set(rows) != set(columns) and matrix.index.equals(pd.RangeIndex(len(rows))):
            rows, matrix = columns, matrix.set_axis(matrix.columns)
        labels = matrix.index if labels is None else labels
        wanted = labels.astype(str)
        if rows.has_duplicates or columns.has_duplicates:
            raise InputError("The distances have repeated labels. Give each row its own, or use .to_numpy().")
        if len(absent := wanted.difference(rows.intersection(columns), sort=False)):
            raise InputError(
                f"The distances have no row or no column {listing(absent)}: theirs are {listing(rows, 3)}. "
                "Index the data by those labels, as with set_index, or pair by position with .to_numpy()."
            )
        if not (wanted.equals(rows) and wanted.equals(columns)):
            values = values[rows.get_indexer(wanted)][:, columns.get_indexer(wanted)]
        return pd.DataFrame(values, labels, labels, copy=False)

    def read(self, objects: Any, labels: Sequence[Hashable] | None = None) -> tuple[Self, Array]:
        matrix = self.aligned(objects)
        if len(matrix) > MAX_ROWS:
            raise SizeError(f"There are {len(matrix):,} rows of distances, and the limit is {MAX_ROWS:,}.")
        distances, space = np.asarray(matrix), type(self)()
        refuse_rows(
            ~np.isfinite(distances).all(axis=1), "A distance is missing or infinite", "Drop those samples."
        )
        slack = ROUNDING * distances.max(initial=0)
        symmetric = distances + distances.T
        symmetric /= 2
        for excess, problem, remedy in (
            (
                np.abs(distances.diagonal()),
                "The diagonal is not 0",
                "Turn similarities into distances first.",
            ),
            (
                -distances.min(axis=1, initial=0),
                "A distance is negative",
                "Give distances, not their logarithms.",
            ),
            (
                (distances - symmetric).max(axis=1, initial=0),
                "The distances are not symmetric",
                "Fill both triangles alike.",
            ),
        ):
            refuse_rows(excess > slack, problem, remedy)
        np.fill_diagonal(symmetric, 0)
        space._distances_given, space.shape = symmetric, (1,)
        space._pool = list(getattr(matrix, "index", range(len(matrix))))
        return space, np.arange(len(matrix), dtype=float)[:, None]

    def as_batch(self, objects: Any) -> tuple[Any, bool]:
        raise UnavailableError(
            "Precomputed distances cannot measure another object. Look them up in the matrix."
        )

    def holds_same(self, points: Array, other: Space, theirs: Array) -> bool:
        return isinstance(other, Precomputed) and np.array_equal(
            self.squares_among(points), other.squares_among(theirs)
        )

    def _measure_members(self) -> Array:
        everyone = len(self._members) == len(self._pool)
        return (
            self._distances_given if everyone else self._distances_given[np.ix_(self._members, self._members)]
        )

    def squared_distance(self, a: Array, b: Array) -> Array:
        return self._distances_given[a[:, 0].astype(int), b[:, 0].astype(int)] ** 2
