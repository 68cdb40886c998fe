"""A smooth, costly function of one variable, tabulated to near rounding error where it is often asked."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from frechetreg.core.arrays import Array

NODES = 20
#: A piece is kept if its last coefficients are this small beside the function's range on it.
TOLERANCE = 1e-10


@dataclass(frozen=True)
class Interpolant:
    """Chebyshev series on some of the intervals origin + width × [j, j + 1).

    Attributes
    ----------
    pieces : (c,) the sorted j that have one
    coefficients : (c, NODES, q)
    """

    origin: float
    width: float
    pieces: Array
    coefficients: Array

    @classmethod
    def of(cls, function: Callable[[Array], Array], values: Array, width: float) -> "Interpolant":
        """For a function from (k,) to (k, q), on the intervals that hold more of `values` than nodes."""
        origin, nodes = values.min(), chebyshev.chebpts1(NODES)
        pieces, counts = np.unique((values - origin) // width, return_counts=True)
        pieces = pieces[counts > NODES]
        table = function((origin + width * (pieces[:, None] + (nodes + 1) / 2)).ravel())
        table = table.reshape(len(pieces), NODES, table.shape[1])
        coefficients = np.linalg.inv(chebyshev.chebvander(nodes, NODES - 1)) @ table
        allowed = TOLERANCE * np.ptp(table, axis=1) + 1e-13 * np.abs(table).max(axis=1)
        converged = (np.abs(coefficients[:, -2:]).sum(axis=1) <= allowed).all(axis=1)
        return cls(origin, width, pieces[converged], coefficients[converged])

    def covers(self, values: Array) -> Array:
        """(k,) booleans."""
        return np.isin((values - self.origin) // self.width, self.pieces)

    def __call__(self, values: Array) -> Array:
        """(k, q), zero where not covered."""
        pieces, remainders = np.divmod(values - self.origin, self.width)
        series = chebyshev.chebvander(2 * remainders / self.width - 1, NODES - 1)
        found = np.zeros((len(values), self.coefficients.shape[2]))
        for piece, coefficients in zip(self.pieces, self.coefficients, strict=True):
            inside = pieces == piece
            found[inside] = series[inside] @ coefficients
        return found
