"""Vectors with the ordinary distance."""

from frechetreg.core.arrays import Array
from frechetreg.spaces.base import FlatSpace


class Euclidean(FlatSpace, name="euclidean"):
    """Vectors of real numbers, (n, q). The global fit is least squares, response by response.

    Examples
    --------
    >>> Euclidean().mean([[0, 0], [2, 4]], weights=[-1, 2])
    array([4., 8.])
    """

    linear = True

    def encode(self, entries: Array) -> Array:
        return entries.copy(order="K")

    def from_coordinates(self, points: Array) -> Array:
        return points

    def differential(self, anchors: Array, tangents: Array) -> Array:
        return tangents
