"""Landmark configurations, apart from their place, size and orientation."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from frechetreg.core.arrays import Array, check_size, chunks, squared_norms
from frechetreg.exceptions import InputError, refuse_rows
from frechetreg.spaces.base import MAXITER, TOL, Means
from frechetreg.spaces.directions.great_circles import normalise
from frechetreg.spaces.directions.sphere import Sphere
from frechetreg.spaces.presentation import Plots
from frechetreg.spaces.shapes.alignment import align, best_rotations
from frechetreg.spaces.shapes.orbits import Orbits, horizontal, turned_to
from frechetreg.spaces.solvers.manifold import Manifold
from frechetreg.spaces.solvers.newton import solve_definite

_SPHERE = Sphere()


class Shape(Manifold, name="shape"):
    """Landmarks in two or three dimensions, (n, k, 2 or 3), with Kendall's (1984) distance.

    That is the least angle, over rotations, between configurations that are centred and of size 1. Mirror
    images differ. Fits are such configurations, turned to match the data's mean shape, which lies along its
    principal axes. So no result depends on how any configuration was placed, scaled or turned.

    Examples
    --------
    >>> right_angled, mirrored = [[0, 0], [1, 0], [0, 1]], [[0, 0], [0, 1], [1, 0]]
    >>> round(Shape().distance(right_angled, [[5, 5], [5, 8], [2, 5]]), 6)
    0.0
    >>> round(Shape().distance(right_angled, mirrored) / np.pi, 6)
    0.333333
    """

    object_ndim, square = 2, False
    shape_remedy = "For columns x1, y1, x2, y2 and so on, give table.to_numpy().reshape(n, -1, 2)."
    #: The mean shape of the objects that were first encoded, which are the data.
    _reference: Any = None

    def read(self, objects: Any, labels: Sequence[Hashable] | None = None) -> tuple[Self, Array]:
        space, entries = super().read(objects, labels)
        if space.shape[0] < 3 or space.shape[1] not in (2, 3):
            raise InputError(
                f"Shape() needs 3 or more landmarks with 2 or 3 coordinates each, as (n, k, 2 or 3), not "
                f"{(len(entries), *space.shape)}."
            )
        # Labels of another length name the axes.
        space.labels = space.labels if len(space.labels or ()) == space.shape[0] else None
        space._reference = None
        return space, entries

    def describe(self) -> str:
        return (
            "Entries are landmarks, centred, of size 1 and turned to match the mean shape. Distances are "
            "Kendall's, in radians."
        )

    def entry_names(self) -> list[Hashable]:
        landmarks = self.labels or range(self.shape[0])
        return [f"{axis}[{landmark}]" for landmark in landmarks for axis in "xyz"[: self.shape[1]]]

    def plots(self) -> Plots:
        from frechetreg.spaces.shapes.plots import landmarks

        return {"landmarks": landmarks}

    def _matrices(self, rows: Array) -> Array:
        return rows.reshape(*rows.shape[:-1], *self.shape)

    def encode(self, entries: Array) -> Array:
        centred = self._matrices(entries) - self._matrices(entries)[:, :1]
        centred -= centred.mean(axis=1, keepdims=True)
        extents = np.abs(centred).max(axis=(1, 2))
        refuse_rows(
            extents <= 1e-14 * np.abs(entries).max(axis=1),
            "All landmarks are at one place",
            "Drop those rows.",
        )
        points = normalise(centred.reshape(entries.shape) / extents[:, None])
        if self._reference is None:
            equal = np.full((1, len(points)), 1 / len(points))
            mean = super().barycentres(self._upright(points), equal, TOL, MAXITER).anchors
            self._reference = self._upright(mean)[0]
        return self.decode(points)

    def _upright(self, points: Array) -> Array:
        """Configurations along their principal axes. The landmarks' order breaks ties and picks signs."""
        configurations, order = self._matrices(points), np.arange(self.shape[0])
        weighted = configurations.mT * (1 + 0.01 * np.cos(order**2 + 1))
        axes = np.linalg.eigh(weighted @ configurations)[1][..., ::-1]
        axes *= np.where(np.sqrt(order) @ (configurations @ axes) < 0, -1, 1)[:, None]
        axes[..., -1] *= np.sign(np.linalg.det(axes))[:, None]
        return (configurations @ axes).reshape(points.shape)

    def decode(self, anchors: Array) -> Array:
        return turned_to(self._reference, anchors, self.shape[1])

    def objective(self, points: Array) -> Orbits:
        return Orbits(points, self.shape[1])

    def barycentres(self, points: Array, weights: Array, tol: float, maxiter: int) -> Means:
        means = super().barycentres(points, weights, tol, maxiter)
        return replace(means, anchors=self.decode(means.anchors))

    def squared_distance(self, a: Array, b: Array) -> Array:
        return _SPHERE.squared_distance(a, turned_to(a, b, self.shape[1]))

    def exp(self, anchors: Array, tangents: Array) -> Array:
        centred = self._matrices(tangents) - self._matrices(tangents).mean(axis=2, keepdims=True)
        tangents = horizontal(anchors, self.shape[1])(centred.reshape(tangents.shape))
        return self.decode(_SPHERE.exp(anchors, tangents))

    def log(self, anchors: Array, points: Array) -> Array:
        return _SPHERE.log(anchors, turned_to(anchors[:, None], points, self.shape[1]))

    def solve_hessian(self, anchors: Array, points: Array, weights: Array, tangents: Array) -> Array:
        objective, size = self.objective(points), anchors.shape[1]
        check_size("The Hessian", (size, size), "Use fewer landmarks.")
        identity, solved = np.eye(size), np.empty((len(anchors), *tangents.shape[1:]))
        for row, own in enumerate(np.broadcast_to(tangents, solved.shape)):
            state, weight = anchors[[row]], weights[[row]]
            times: Any = objective.expand(state, weight).hessian
            hessian = np.vstack([times(identity[part]) for part in chunks(size, objective.cells)])
            smooth = not objective.at_kink(state, weight)[0]
            solved[row] = solve_definite(hessian[None], own[None])[0] if smooth else np.nan
        return solved

    def differential(self, anchors: Array, tangents: Array) -> Array:
        """The tangent itself, and the turn that keeps the moved fit matched to the mean shape."""
        reference, fits, moves = map(self._matrices, (self._reference, anchors[:, None], tangents))
        crosses, changes = (np.moveaxis(reference.T @ rows, (2, 3), (0, 1)) for rows in (fits, moves))
        pairs = align(crosses)
        rotations, turns = (
            np.moveaxis(each, (0, 1), (3, 2)) for each in (pairs.rotations, pairs.turn(changes))
        )
        return (moves @ rotations + fits @ turns).reshape(len(anchors), *tangents.shape[1:])

    def transport(self, anchors: Array, target: Array, tangents: Array) -> Array:
        """Along the great circle, and then made horizontal at its own length.

        It is parallel transport for the geodesic's own direction, and to first order for the others.
        """
        rotations = best_rotations(self._matrices(anchors).mT @ self._matrices(target))
        anchors, tangents = (
            (self._matrices(rows) @ rotations).reshape(rows.shape) for rows in (anchors, tangents)
        )
        carried = _SPHERE.transport(anchors, target, tangents)
        carried = horizontal(target[None], self.shape[1])(carried[None])[0]
        return normalise(carried) * np.sqrt(squared_norms(tangents))[:, None]
