"""Sums over all rows for very many linear estimates, from those for a few."""

import functools
import math
import operator
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, chunks
from frechetreg.core.rows import BLOCK_CELLS, each_array

MAX_MONOMIALS = 2000


def worth_interpolating(count: int, rank: int, degree: int, rows: int) -> bool:
    monomials = math.comb(rank + degree - 1, degree)
    return monomials <= MAX_MONOMIALS and count > 4 * monomials and 20 * count * rows > monomials**3


def interpolated(forms: Callable[[Array], Any], directions: Array, degree: int) -> Any:
    """`forms` at (k, r) unit vectors, on which each is a homogeneous polynomial of this degree.

    Its values at twice as many directions as it has coefficients then settle it. The forms are nested
    tuples of (k, ·) arrays; one with a single row is the same in every direction.
    """
    powers = np.array(list(combinations_with_replacement(range(directions.shape[1]), degree)))
    nodes = np.random.default_rng(0).standard_normal((2 * len(powers), directions.shape[1]))
    nodes /= np.linalg.norm(nodes, axis=1, keepdims=True)

    def monomials(vectors: Array) -> Array:
        return functools.reduce(operator.imul, (vectors.T[factors] for factors in powers.T)).T

    known, arrays = forms(nodes), list[Array]()
    each_array(arrays.append, known)
    arrays = [values for values in arrays if len(values) > 1]
    frame, triangle = np.linalg.qr(monomials(nodes))
    coefficients = np.linalg.solve(triangle, frame.T @ np.hstack(arrays))
    table = np.empty((len(directions), coefficients.shape[1]))
    for part in chunks(len(directions), len(powers), BLOCK_CELLS):
        table[part] = monomials(directions[part]) @ coefficients
    columns = iter(np.split(table, np.cumsum([values.shape[1] for values in arrays]), axis=1))
    return each_array(lambda values: next(columns) if len(values) > 1 else values, known)
