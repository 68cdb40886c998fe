"""Positive definite matrices, with the metric that no linear change of variables alters."""

from functools import cached_property

import numpy as np

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.spaces.matrices.algebra import (
    as_matrices,
    as_rows,
    diagonals,
    keep_definite,
    matrix_function,
    matrix_log,
    symmetrised,
)
from frechetreg.spaces.matrices.checks import singular
from frechetreg.spaces.matrices.covariance_bias import log_determinant_shortfall
from frechetreg.spaces.matrices.pairs import (
    DENSE_SIDE,
    ExcessCurvature,
    congruent,
    pack,
    pairs,
    singular_pairs,
    summed_products,
    unpack,
)
from frechetreg.spaces.matrices.spd import SPD
from frechetreg.spaces.solvers.manifold import RESTARTS, Manifold
from frechetreg.spaces.solvers.newton import EPSILON, Expansion, FrechetFunction, Minima, solve_definite

#: States stay within this factor of the data's standard deviations, so nothing overflows.
REACH = 1e30


class AffineInvariant(SPD, Manifold):
    """d(A, B) = ‖log(A^(−1/2) B A^(−1/2))‖ (Pennec, Fillard and Ayache 2006).

    Tangents at A are changes whitened by A's Cholesky factor.

    Examples
    --------
    >>> SPD("affine_invariant").mean([np.diag([1, 4]), np.diag([4, 1])], weights=[2, -1]).round(8).diagonal()
    array([ 0.25, 16.  ])
    """

    metric = "affine_invariant"
    definite, exponent = True, 0

    def unbiased(self, covariances: Array, dof: int) -> Array:
        side = covariances.shape[-1]
        return covariances * np.exp(log_determinant_shortfall(dof, side) / side)

    def describe(self) -> str:
        return "Entries are matrix cells, fitted in the affine-invariant metric, which has no coefficients."

    def coordinates(self, points: Array) -> Array:
        return as_rows(matrix_log(as_matrices(points), _factors(points)))

    def objective(self, points: Array) -> FrechetFunction:
        return _Whitening(as_matrices(points))

    def squared_distance(self, a: Array, b: Array) -> Array:
        return squared_norms(_spectra(_whiteners(a), _factors(b)[:, None])[1][:, 0])

    def exp(self, anchors: Array, tangents: Array) -> Array:
        factors = _factors(anchors)[:, None]
        return as_rows(symmetrised(factors @ matrix_function(unpack(tangents), np.exp) @ factors.mT))

    def log(self, anchors: Array, points: Array) -> Array:
        vectors, logs = _spectra(_whiteners(anchors), _factors(points))
        return pack((vectors * logs[..., None, :]) @ vectors.mT)

    def solve_hessian(self, anchors: Array, points: Array, weights: Array, tangents: Array) -> Array:
        excess = _excess_curvature(*_spectra(_whiteners(anchors), _factors(points)[None]), weights).matrix()
        return solve_definite(excess + np.eye(excess.shape[-1]), tangents)

    def differential(self, anchors: Array, tangents: Array) -> Array:
        return as_rows(unpack(congruent(tangents, _factors(anchors))))

    def transport(self, anchors: Array, target: Array, tangents: Array) -> Array:
        left, _, right = np.linalg.svd(_whiteners(target) @ _factors(anchors))
        return congruent(tangents[:, None], left @ right)[:, 0]


def _factors(points: Array) -> Array:
    return np.linalg.cholesky(as_matrices(points))


def _whiteners(points: Array) -> Array:
    return np.linalg.inv(_factors(points))


def _spectra(whiteners: Array, factors: Array) -> tuple[Array, Array]:
    """Eigenvectors and log eigenvalues of every point, whitened by every query."""
    vectors, values, _ = singular_pairs(whiteners, factors)
    return vectors, 2 * np.log(np.maximum(values, 1e-150))


def _excess_curvature(vectors: Array, logs: Array, weights: Array) -> ExcessCurvature:
    """Each point curves the objective by x coth x, where 2x is a gap between its log eigenvalues."""
    a, b = pairs(logs.shape[-1])
    gaps = np.abs(logs[..., a] - logs[..., b]) + 1e-20
    return ExcessCurvature(
        vectors, vectors, (gaps / 2 / np.tanh(gaps / 2) - 1) * weights[..., None], skew=False
    )


class _Whitening(FrechetFunction):
    """A state is a matrix G that whitens the candidate mean, in variables that whiten the data's average."""

    def __init__(self, matrices: Array) -> None:
        factors = np.linalg.cholesky(matrices)
        # Matrices of equal determinant, so that the largest does not decide the average's shape.
        log_sizes = 2 * np.log(diagonals(factors)).mean(axis=1)
        shares = np.exp(log_sizes.mean() - log_sizes) / len(matrices)
        self.base = np.linalg.cholesky(as_matrices(shares @ as_rows(matrices)))
        self.factors = (np.linalg.inv(self.base) @ factors)[None]
        self.identity = np.eye(len(self.base))[None]
        self.log_sizes, self.cells = log_sizes - 2 * np.log(self.base.diagonal()).mean(), matrices.size

    @cached_property
    def _logs(self) -> Array:
        vectors, logs = _spectra(self.identity, self.factors)
        return pack((vectors * logs[..., None, :]) @ vectors.mT)[0]

    def start(self, weights: Array) -> Array:
        if len(weights) == 1 and weights.min() >= 0:
            # A plain mean is near the average of the shapes, and its determinant is known.
            shapes = self.factors * np.sqrt(weights * np.exp(-self.log_sizes))[..., None, None]
            values, vectors = np.linalg.eigh(summed_products(shapes, shapes))
            logs = np.log(np.maximum(values, EPSILON * values[0, -1]))
            logs += weights @ self.log_sizes - logs.mean()
            return np.exp(logs / -2)[:, :, None] * vectors.mT
        return self.move(self.identity, weights @ self._logs)

    def restarts(self, states: Array, weights: Array) -> Array:
        """Averages of the logs with the weights shaken about, and the mirror image of each."""
        k, d = states.shape[:2]
        shakes = np.random.default_rng(0).normal(size=(RESTARTS, weights.shape[1]))
        here = weights @ self._logs
        moves = (shakes * np.sqrt(np.abs(weights))[:, None]) @ self._logs
        moves -= (shakes @ np.sqrt(np.abs(weights)).T).T[..., None] * here[:, None]
        starts = here[:, None] + np.concatenate([moves, -moves], axis=1)
        return self.move(self.identity, starts.reshape(-1, here.shape[1])).reshape(k, -1, d, d)

    def expand(self, states: Array, weights: Array) -> Expansion:
        vectors, logs = _spectra(states, self.factors)
        excess, squares = _excess_curvature(vectors, logs, weights), squared_norms(logs)
        # Small eigenvalues lose digits to the square root of the condition number.
        lost = 1e3 + np.exp(np.minimum(np.ptp(logs, axis=-1) / 2, 30))
        noise = 100 * EPSILON * np.vecdot(np.abs(weights), (1 + np.sqrt(squares)) * lost + squares)
        descent = pack(summed_products(vectors * (logs * weights[..., None])[..., None, :], vectors))

        def doubtful() -> Array:
            # Positive weights curve the objective by at least 1: only negative ones can undo that.
            return excess.c.min(axis=2, initial=0).sum(axis=1) < -0.5

        value = np.vecdot(weights, squares) / 2
        if states.shape[1] <= DENSE_SIDE:
            return Expansion(value, noise, descent, excess.matrix() + np.eye(descent.shape[1]), doubtful)
        # Single precision halves the cost of products, and only the gradient decides where a solve ends.
        single = vectors.astype(np.float32)
        rough = ExcessCurvature(single, single, excess.c.astype(np.float32), skew=False)

        def times(tangents: Array) -> Array:
            return tangents + pack(rough.times(unpack(tangents).astype(np.float32)))

        return Expansion(value, noise, descent, times, doubtful)

    def allowed(self, states: Array, steps: Array, sizes: Array) -> Array:
        return 1 / np.maximum(sizes / 5, 1)

    def move(self, states: Array, steps: Array) -> Array:
        values, vectors = np.linalg.eigh(unpack(steps))
        moved = np.exp(values.clip(-150, 150) / -2)[:, :, None] * (vectors.mT @ states)
        size = np.abs(moved).max(axis=(1, 2), keepdims=True)
        return moved * (size.clip(1 / REACH, REACH) / size)

    def separation(self, a: Array, b: Array) -> Array:
        return np.sqrt(squared_norms(_spectra(a, _inverses(b)[:, None])[1][:, 0]))

    def anchors(self, solution: Minima, weights: Array) -> Array:
        factors = self.base @ _inverses(solution.states)
        matrices = symmetrised(factors @ factors.mT)
        # A minimiser too ill-conditioned for floating point cannot be returned.
        lost = singular(matrices)
        solution.converged &= ~lost
        return as_rows(keep_definite(matrices, lost))


def _inverses(states: Array) -> Array:
    """Factors of the matrices that the states whiten."""
    _, values, right = np.linalg.svd(states)
    return right.mT / np.maximum(values, 1e-16 * values[:, :1])[:, None]
