"""Checks and functions of stacks of symmetric matrices."""

from collections.abc import Callable

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.readings import Groups
from frechetreg.exceptions import InputError, refuse_rows
from frechetreg.spaces.matrices.eigen import eigen, is_graded, resolved_eigen
from frechetreg.spaces.rounding import RELATIVE_SLACK, absolute_slack, may_be_saved, saved_gaps

#: A matrix is singular when its correlation matrix has an eigenvalue below this.
SINGULAR = 1e-13

Function = Callable[[Array], Array]


# ---- Shapes


def as_matrices(rows: Array) -> Array:
    """(..., d²) rows as (..., d, d) matrices."""
    side = round(rows.shape[-1] ** 0.5)
    return rows.reshape(*rows.shape[:-1], side, side)


def as_rows(matrices: Array) -> Array:
    """(..., d, d) matrices as (..., d²) rows."""
    return matrices.reshape(*matrices.shape[:-2], matrices.shape[-1] ** 2)


def diagonals(matrices: Array) -> Array:
    """A writable (..., d) view of the diagonals."""
    return np.einsum("...ii->...i", matrices)


def upper_triangle(side: int, diagonal: bool) -> Array:
    """Positions among a matrix's entries, in the order of `numpy.triu_indices`."""
    return np.flatnonzero(np.triu(np.ones((side, side)), 0 if diagonal else 1))


def pair_entries(side: int, limit: int) -> Array:
    """Positions of at most `limit` entries above the diagonal, the first variables' first."""
    columns, rows = np.tril_indices(min(side, limit + 1), -1 if side > 1 else 0)
    return (rows * side + columns)[:limit]


def symmetrised(matrices: Array) -> Array:
    """The symmetric parts, in a new array."""
    total = matrices + matrices.mT
    total *= 0.5
    return total


def standardised(matrices: Array) -> tuple[Array, Array]:
    """Correlation matrices and (n, d) standard deviations; a variable without variance is uncorrelated."""
    sds = np.sqrt(np.maximum(diagonals(matrices), 0))
    inverse = np.divide(1, sds, out=np.zeros_like(sds), where=sds > 0)
    correlations = symmetrised(matrices * inverse[:, :, None] * inverse[:, None, :])
    diagonals(correlations)[:] = 1
    return correlations, sds


# ---- Checks, each on (n, d, d) matrices


def check_symmetric(matrices: Array) -> Array:
    """Exactly symmetric matrices, which may be the ones given. Refuses asymmetry beyond rounding."""
    if (matrices == matrices.mT).all():
        return matrices
    symmetric, sds = symmetrised(matrices), np.sqrt(np.abs(diagonals(matrices)))
    gaps = 2 * np.abs(matrices - symmetric)
    if gaps.max() > RELATIVE_SLACK * sds.min() ** 2:
        gaps -= RELATIVE_SLACK * np.maximum(sds[:, :, None] * sds[:, None, :], np.abs(symmetric))
        refuse_rows(
            gaps.max(axis=(1, 2)) > absolute_slack(as_rows(matrices)),
            "The matrix is not symmetric",
            "Fill both triangles, or average it with its transpose.",
        )
    return symmetric


def check_diagonal_given(matrices: Array, remedy: str) -> None:
    """Refuse matrices that lack only their diagonal, which would else be dropped as incomplete."""
    if matrices.shape[-1] > 1 and not np.isfinite(matrices[:, 0, 0]).all():
        finite = np.isfinite(matrices)
        if count := np.count_nonzero(finite.any(axis=(1, 2)) & ~diagonals(finite).any(axis=1)):
            raise InputError(f"The diagonal is NaN or infinite in {count:,} of the matrices. {remedy}")


def check_semidefinite(matrices: Array) -> None:
    """Refuse symmetric matrices with an eigenvalue that is negative beyond rounding."""
    if try_cholesky(matrices) is not None:
        return
    padded, side = matrices.copy(), matrices.shape[-1]
    diagonals(padded)[:] += side**0.5 * RELATIVE_SLACK * np.abs(diagonals(matrices))
    diagonals(padded)[:] += side / 2 * absolute_slack(as_rows(matrices))[:, None] + np.finfo(float).tiny
    if try_cholesky(padded) is None:
        refuse_rows(
            ~diagonals(matrices).any(axis=1) & matrices.any(axis=(1, 2)),
            "The matrix has a diagonal of zeros",
            "For correlations use space='correlation', and for graphs space='network'.",
        )
        refuse_rows(
            (diagonals(padded).min(axis=1) < 0) | (np.linalg.eigvalsh(standardised(padded)[0])[:, 0] < 0),
            "The matrix is not positive semidefinite",
            "It has a negative eigenvalue, as pairwise deletion can give: compute it from complete readings.",
        )


def check_definite(matrices: Array) -> Array:
    """Lower Cholesky factors of symmetric matrices. Refuses those that are indefinite or singular."""
    factors = try_cholesky(matrices)
    if factors is None:
        check_semidefinite(matrices)
    refuse_rows(
        _singular(matrices, factors) | _singular_as_saved(matrices, factors),
        "The matrix is singular",
        "An eigenvalue is 0 to the precision of its numbers, and this metric needs positive definite "
        "matrices: use metric='frobenius', 'power' or 'bures'.",
    )
    return np.linalg.cholesky(matrices) if factors is None else factors


def singular(matrices: Array) -> Array:
    """(n,) whether each semidefinite matrix is singular to rounding, whatever its variables' units."""
    return _singular(matrices, try_cholesky(matrices))


def _singular(matrices: Array, factors: Array | None) -> Array:
    # Rounding can lift a pivot of 0 far above machine precision, so small pivots only raise suspicion.
    small = None if factors is None else diagonals(factors) ** 2 <= 1e-6 * diagonals(matrices)
    found = np.zeros(len(matrices), dtype=bool)
    if small is None or small.any():
        suspect = slice(None) if small is None else small.any(axis=1)
        correlations, sds = standardised(matrices[suspect])
        found[suspect] = (sds.min(axis=1) == 0) | (np.linalg.eigvalsh(correlations)[:, 0] <= SINGULAR)
    return found


def _singular_as_saved(matrices: Array, factors: Array | None) -> Array:
    """(n,) whether an eigenvalue is no more than single precision or saved decimals could make of 0."""
    found = np.zeros(len(matrices), dtype=bool)
    # Such an eigenvalue is at most about 1e-4, in absolute or relative terms, and leaves a small pivot.
    bound = 1e-3 * matrices.shape[-1] * np.maximum(diagonals(matrices), 1)
    suspect = ~found if factors is None else (diagonals(factors) ** 2 < bound).any(axis=1)
    rows, gaps = _saved(matrices, suspect)
    if len(rows):
        correlations, sds = standardised(matrices[rows])
        values, vectors = np.linalg.eigh(correlations)
        reach = _rounding_reach(vectors / np.where(sds > 0, sds, 1)[:, :, None], gaps)
        found[rows] = (values <= reach).any(axis=1)
    return found


def _saved(matrices: Array, among: Array) -> tuple[Array, Array]:
    """Positions of those `among` the matrices that were saved with fewer digits, and their `saved_gaps`."""
    rows = np.flatnonzero(among)
    if len(rows):
        rows = rows[may_be_saved(matrices[rows, -1])]
    gaps = as_matrices(saved_gaps(as_rows(matrices[rows]))) if len(rows) else matrices[:0]
    saved = gaps.any(axis=(1, 2))
    return rows[saved], gaps[saved]


def _rounding_reach(vectors: Array, gaps: Array) -> Array:
    """(n, d) how far rounding moves vᵀSv, for each column v: the worst case, or five standard deviations."""
    sizes = np.abs(vectors)
    worst = (sizes * (gaps @ sizes)).sum(axis=1) / 2
    variance = (sizes**2 * (gaps**2 @ sizes**2)).sum(axis=1) / 6
    return np.minimum(worst, 5 * np.sqrt(variance))


def try_cholesky(matrices: Array) -> Array | None:
    """Lower Cholesky factors, or None unless every matrix has one."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return None


def keep_definite(matrices: Array, doubtful: Array) -> Array:
    """Raise the diagonals of the `doubtful` matrices, in place, by just enough to outlast rounding."""
    if doubtful.any():
        diagonals(matrices)[doubtful] *= 1 + 4 * SINGULAR
    return matrices


# ---- Functions of (..., d, d) symmetric matrices


def from_eigen(values: Array, vectors: Array) -> Array:
    """Exactly symmetric matrices with these eigenvalues and eigenvectors."""
    return symmetrised((vectors * values[..., None, :]) @ vectors.mT)


def matrix_function(matrices: Array, function: Function) -> Array:
    """`function` applied to the eigenvalues."""
    values, vectors = eigen(matrices)
    return from_eigen(function(values), vectors)


def matrix_power(matrices: Array, exponent: float, as_saved: bool = False) -> Array:
    """A positive power of semidefinite matrices. Eigenvalues lost in rounding, or in saving, count as 0."""
    # A root would magnify them: 1e-16 to the power 0.1 is 0.025.
    values, vectors = resolved_eigen(matrices)
    if as_saved:
        rows, gaps = _saved(matrices, values[:, 0] < 1e-3 * np.maximum(values[:, -1], 1))
        values[rows] *= values[rows] > _rounding_reach(vectors[rows], gaps)
    return from_eigen(values.clip(0) ** exponent, vectors)


def matrix_log(matrices: Array, factors: Array) -> Array:
    """Logarithms of (n, d, d) definite matrices, given also their Cholesky factors."""
    graded = is_graded(matrices)
    values, vectors = eigen(matrices, graded)
    # The factor's singular values keep the digits that small eigenvalues lose.
    unsure = values[:, 0] <= ~graded * 1e-6 * values[:, -1]
    if unsure.any():
        vectors[unsure], roots, _ = np.linalg.svd(factors[unsure])
        values[unsure] = roots**2
    return from_eigen(np.log(values), vectors)


def divided_differences(values: Array, function: Function, slope: Function, scale: Array | float) -> Array:
    """(k, d, d) (f(a) − f(b))/(a − b) for pairs of (k, d) eigenvalues, or f′ where a − b ≪ `scale`."""
    a, b, images = values[:, :, None], values[:, None, :], function(values)
    rises = images[:, :, None] - images[:, None, :]
    return np.divide(rises, a - b, out=slope((a + b) / 2), where=np.abs(a - b) > 1e-5 * scale)


def function_derivative(vectors: Array, differences: Array, directions: Array) -> Array:
    """(k, n, d, d) derivative of a matrix function along (k or 1, n, d, d) symmetric directions."""
    vectors = vectors[:, None]
    return vectors @ ((vectors.mT @ directions @ vectors) * differences[:, None]) @ vectors.mT


# ---- Long data


def group_moments(groups: Groups) -> tuple[Array, Array]:
    """(G, c) means and (G, c, c) sample covariances of groups of two or more readings."""
    width = groups.readings.shape[1]
    means, covariances = np.empty((len(groups.sizes), width)), np.empty((len(groups.sizes), width, width))
    for members, readings in groups.by_size():
        means[members], covariances[members] = centre(readings)
    return means, covariances


def centre(readings: Array) -> tuple[Array, Array]:
    """Centre (g, size, c) readings in place, and give their means and sample covariances."""
    # Measured from the first reading, a constant column has a variance of exactly 0.
    first, size = readings[:, :1].copy(), readings.shape[1]
    readings -= first
    shift = np.full((1, size), 1 / size) @ readings
    readings -= shift
    return (first + shift)[:, 0], symmetrised(readings.mT @ readings / (size - 1))
