"""Correlation matrices."""

from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, chunks, squared_norms
from frechetreg.exceptions import refuse_rows
from frechetreg.spaces.base import FlatSpace
from frechetreg.spaces.matrices.algebra import (
    as_matrices,
    as_rows,
    diagonals,
    from_eigen,
    standardised,
    symmetrised,
    try_cholesky,
)
from frechetreg.spaces.matrices.base import CovarianceMatrices
from frechetreg.spaces.matrices.flat import nearest_semidefinite
from frechetreg.spaces.rounding import RELATIVE_SLACK
from frechetreg.spaces.solvers.dual import State, solve_dual
from frechetreg.spaces.solvers.newton import conjugate_gradients


class Correlation(CovarianceMatrices, FlatSpace, name="correlation"):
    """Correlation matrices, (n, d, d), with the Frobenius distance.

    A fit is the correlation matrix nearest to the weighted average, found by the Newton method of
    Qi and Sun (2006). Singular matrices are allowed. A diagonal of zeros is read as one of ones.

    Parameters
    ----------
    correct_bias : bool
        From readings, estimate each group's true matrix, free of the bias from its size. False keeps
        the sample correlation, for groups that are whole populations.

    Examples
    --------
    >>> weak, strong = [[1, 0.2], [0.2, 1]], [[1, 0.8], [0.8, 1]]
    >>> Correlation().mean([weak, strong], weights=[-1, 2]).round(6)
    array([[1., 1.],
           [1., 1.]])
    """

    linear = fixed_diagonal = True

    def __init__(self, *, correct_bias: bool = True) -> None:
        self.correct_bias = correct_bias

    def encode(self, entries: Array) -> Array:
        matrices = as_matrices(entries).copy()
        hollow = np.abs(diagonals(matrices) - 1).max(axis=1) > RELATIVE_SLACK
        if hollow.any():
            # Connectomes are stored with zeros there, but zeros throughout stand for a missing one.
            largest = np.abs(entries).max(axis=1)
            refuse_rows(
                hollow & (np.abs(diagonals(matrices)).max(axis=1) >= RELATIVE_SLACK * largest),
                "The matrix does not have ones on its diagonal",
                "Rescale it to a correlation matrix, or use space='spd' for covariances.",
            )
            refuse_rows(
                largest > 1 + RELATIVE_SLACK,
                "A correlation is outside [−1, 1]",
                "For Fisher's z, apply np.tanh first. For edge weights, use space='network'.",
            )
        diagonals(matrices)[:] = 1
        return as_rows(self.validated(as_rows(matrices)))

    def project(self, anchors: Array) -> Array:
        matrices = symmetrised(as_matrices(anchors))
        diagonals(matrices)[:] = 1
        for part in chunks(len(matrices), 4 * anchors.shape[1]):
            block = matrices[part]
            if try_cholesky(block) is None:
                outside = np.linalg.eigvalsh(block)[:, 0] < 0
                block[outside] = _nearest_correlation(block[outside])
        return as_rows(matrices.clip(-1, 1, out=matrices))

    def from_coordinates(self, points: Array) -> Array:
        return points

    def differential(self, anchors: Array, tangents: Array) -> Array:
        changes = tangents.copy()
        diagonals(as_matrices(changes))[:] = 0
        return changes

    def interval(self, anchors: Array, half_width: Array) -> tuple[Array, Array]:
        lower, upper = FlatSpace.interval(self, anchors, half_width)
        return lower.clip(-1, 1), upper.clip(-1, 1)

    def unusable(self, covariances: Array) -> Array:
        return diagonals(covariances).min(axis=1) == 0

    def from_covariances(self, covariances: Array) -> Array:
        return standardised(covariances)[0].clip(-1, 1)

    def unbiased(self, covariances: Array, dof: Any) -> Array:
        """r + r(1 − r²)/2(dof − 2), as in Olkin and Pratt (1958), made semidefinite."""
        plain = self.from_covariances(covariances)
        raised = plain + plain * (1 - plain**2) / (2 * np.maximum(dof - 2, 1))
        return self.from_covariances(as_matrices(nearest_semidefinite(as_rows(raised))))

    def describe(self) -> str:
        return (
            "Entries are correlations; a coefficient is the change in one of them, before the fit is "
            "moved to the nearest correlation matrix."
        )


def _nearest_correlation(targets: Array) -> Array:
    """The dual looks for the diagonal shift after which the positive part has a unit diagonal."""

    def evaluate(positions: Array, shifts: Array) -> State:
        shifted = targets[positions]
        diagonals(shifted)[:] += shifts
        values, vectors = np.linalg.eigh(shifted)
        kept = np.maximum(values, 0)
        gradients = np.vecdot(vectors**2, kept[:, None]) - 1
        return squared_norms(kept) / 2 - shifts.sum(axis=1), gradients, values, vectors

    tolerance = 1e-12 + 1e-14 * np.sqrt(squared_norms(as_rows(targets)))
    start = np.zeros(targets.shape[:2])
    _, _, values, vectors = solve_dual(evaluate, _newton_step, start, tolerance, "correlation matrix")
    return standardised(from_eigen(np.maximum(values, 0), vectors))[0]


def _newton_step(state: State) -> Array:
    """By preconditioned conjugate gradients, as the Hessian costs d⁴ to build and d³ to apply."""
    _, gradients, values, vectors = state
    kept, sizes = np.maximum(values, 0), np.abs(values) + 1e-300
    # The divided differences of max(λ, 0), in a form that holds for equal eigenvalues.
    slopes = (kept[:, :, None] + kept[:, None, :]) / (sizes[:, :, None] + sizes[:, None, :])
    squares, transposed, norms = vectors**2, vectors.mT.copy(), squared_norms(gradients)
    ridge = 1e-4 * np.minimum(np.sqrt(norms), 1e-2)[:, None] / sizes.max(axis=1, keepdims=True)
    preconditioner = np.vecdot(squares @ slopes, squares) + ridge

    def times(direction: Array) -> Array:
        rotated = (transposed * direction[:, None]) @ vectors
        return np.vecdot(vectors @ (slopes * rotated), vectors) + ridge * direction

    goal = np.sqrt(norms * norms.clip(1e-10, 1e-3))
    return conjugate_gradients(times, -gradients, preconditioner, 1 / preconditioner, goal, flat=1e-100)[0]
