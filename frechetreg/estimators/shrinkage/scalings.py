"""Ways to scale the predictors and the response before filtering, all free of the predictors' units."""

from dataclasses import dataclass

import numpy as np

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.estimators.shrinkage.rule import Components, Standardised

PILOT_PENALTIES = np.logspace(-8, 3, 23)
#: Added to every predictor's importance, as a share of the mean, so that none is switched off.
IMPORTANCE_FLOOR = 0.02
#: This many predictors have slopes of their own under a stretch, or this share of their rank if that is more.
MIN_FREE, SHARE_FREE = 32, 0.3
#: The others move together, as the pilot's slopes do on at most this many directions of the response.
MAX_TIED = 20
#: The pilot spreads a sparse signal over all predictors, and this power gathers it again.
SLOPE_POWER = 1.5
#: Components of less variance than this are taken for the predictors' own noise.
NOISE_VARIANCE = 2.0
#: Added to the response's principal variances before whitening, as a share of their mean.
WHITENING_FLOOR = 1e-3
#: With over twice this many rows and coordinates, whitening is along this many axes, found from a sketch.
SKETCHED_AXES = 128
#: Eigenvalues of a Gram matrix below this share of the largest are mostly rounding.
NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Scalings:
    """Principal components of the predictors, under each of v ways to stretch them.

    Attributes
    ----------
    variances : (v, t); one of 0 marks a component that is absent
    loadings : (v, m, t) from standardised predictors to scores
    rotation : (v, s, t) from the plain scores to these, on the training rows
    """

    variances: Array
    loadings: Array
    rotation: Array

    @classmethod
    def plain(cls, components: Components) -> "Scalings":
        strengths = components.strengths
        return cls(strengths[None] ** 2, components.axes[None] / strengths, np.eye(len(strengths))[None])

    @classmethod
    def stretched(cls, components: Components, penalty: float) -> "Scalings":
        """With variances that follow each of the `_importances`, and average 1.

        Of many predictors only the most important are free, and the rest are tied to the pilot's slopes. That
        leaves room for nearly all of any ridge fit, and takes a fraction of the time to decompose.
        """
        importances, varies = _importances(components, penalty), components.inverse_sd > 0
        means = importances.sum(axis=1, keepdims=True) / max(varies.sum(), 1)
        relative = importances / np.where(means > 0, means, 1) + IMPORTANCE_FLOOR * varies
        stretch = np.sqrt(relative / (1 + IMPORTANCE_FLOOR))[:, :, None]
        count = max(MIN_FREE, int(SHARE_FREE * len(components.strengths)))
        free = np.arange(len(stretch))[:, None], np.argsort(-relative)[:, :count]
        tied = stretch[:, :, :0]
        if count < len(varies):
            tied = stretch * _pilot_slopes(components, penalty)
            tied[free] = 0
            _, inverses, turn = principal_axes(tied, MAX_TIED)
            tied = stretch * (tied @ (turn * inverses[:, None]))
        scores = np.concatenate(
            [components.root @ tied, (stretch[free] * components.root.T[free[1]]).mT], axis=2
        )
        variances, inverses, axes = principal_axes(scores, len(components.strengths))
        axes = axes * inverses[:, None]
        loadings = tied @ axes[:, : tied.shape[2]]
        loadings[free] = stretch[free] * axes[:, tied.shape[2] :]
        return cls(variances, loadings, scores @ axes)


def _pilot_slopes(components: Components, penalty: float) -> Array:
    """(m, k) on the response's strongest directions."""
    roots = 1 / np.sqrt(components.strengths[:, None] ** 2 + penalty)
    filtered = roots * components.strengths[:, None] * components.cross
    return components.axes @ (roots * filtered @ principal_axes(filtered, MAX_TIED)[2])


def strongest(gram: Array, count: int) -> tuple[Array, Array, Array]:
    """Gram matrices' `count` largest eigenvalues, their inverse roots, and the eigenvectors as columns.

    The first two are 0 where an eigenvalue is negligible.
    """
    values, vectors = np.linalg.eigh(gram)
    values = values[..., : -count - 1 : -1]
    present = values > NEGLIGIBLE * values[..., :1] + 1e-290
    return values * present, np.where(present, values, np.inf) ** -0.5, vectors[..., : -count - 1 : -1]


def principal_axes(matrices: Array, count: int) -> tuple[Array, Array, Array]:
    """`strongest` of MᵀM, found from MMᵀ where that is smaller."""
    if matrices.shape[-1] <= matrices.shape[-2]:
        return strongest(matrices.mT @ matrices, count)
    values, inverses, left = strongest(matrices @ matrices.mT, count)
    return values, inverses, matrices.mT @ (left * inverses[..., None, :])


def pilot_penalty(rows: Standardised) -> float:
    """The ridge penalty of greatest marginal likelihood."""
    ratios = rows.components.strengths**2 / PILOT_PENALTIES[:, None]
    shares = squared_norms(rows.components.cross) / max(rows.total, 1e-290)
    unexplained = np.maximum(1 - ratios / (1 + ratios) @ shares, 1e-14)
    return PILOT_PENALTIES[
        ((len(rows.exog) - 1) * np.log(unexplained) + np.log1p(ratios).sum(axis=1)).argmin()
    ]


def _importances(components: Components, penalty: float) -> Array:
    """(3, m) for each predictor: how little of it is noise, how well it alone predicts, its pilot slope."""
    axes, strengths, variances = components.axes, components.strengths, components.strengths**2
    varies, squares, cross = components.inverse_sd > 0, axes**2, components.narrow_cross
    noise = squares @ (variances / (1 + (variances / NOISE_VARIANCE) ** 2))
    alone = squared_norms(axes @ (strengths[:, None] * cross))
    ridge = squared_norms(axes @ ((strengths / (variances + penalty))[:, None] * cross))
    # A slope is judged against how well the data determine it, as in automatic relevance determination.
    determined = np.where(varies, squares @ (variances / (variances + penalty)), 1)
    slope = (ridge / (ridge.max(initial=0) or 1) / determined) ** SLOPE_POWER
    return np.array([varies / (noise + IMPORTANCE_FLOOR), alone, slope])


def whitened_cross(rows: Standardised) -> Array:
    """The `cross` of the response with its leading axes brought to one variance, up to a factor.

    Directions are then ranked by canonical correlation, so that a quiet one can show where the signal is.
    """
    points, cross = rows.points, rows.components.cross
    if min(points.shape) > 2 * SKETCHED_AXES:
        # Mixing rows, not coordinates, leaves the answer free of how the response is turned.
        sketch = np.random.default_rng(0).standard_normal((SKETCHED_AXES, len(points))) @ points
        points = np.linalg.qr(points @ sketch.T)[0].T @ points
    # Few rows cannot estimate many variances, so the smaller ones are all taken as equal.
    variances, _, axes = principal_axes(points, len(rows.exog) // 4 + 1)
    variances += WHITENING_FLOOR * rows.total / points.shape[1] + np.finfo(float).tiny
    return cross - cross @ axes * (1 - np.sqrt(variances[-1] / variances)) @ axes.T
