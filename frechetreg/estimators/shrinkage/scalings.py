"""Ways to scale the predictors and the response before filtering, all free of the predictors' units."""

from dataclasses import dataclass

import numpy as np

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.estimators.shrinkage.rule import Components, Standardised, thin_svd

PILOT_PENALTIES = np.logspace(-8, 3, 23)
#: Added to every predictor's importance, as a share of the mean, so that none is switched off.
IMPORTANCE_FLOOR = 0.02
#: Components of less variance than this are taken for the predictors' own noise.
NOISE_VARIANCE = 2.0
#: Added to the response's principal variances before whitening, as a share of their mean.
WHITENING_FLOOR = 1e-3
#: A response longer than this is whitened along this many axes, found from a sketch.
MAX_AXES = 128


@dataclass(frozen=True)
class Scaling:
    """Principal components of the predictors after each has been stretched.

    Attributes
    ----------
    strengths : (t,)
    loadings : (m, t) from standardised predictors to scores
    rotation : (s, t) from the plain scores to these, on the training rows
    """

    strengths: Array
    loadings: Array
    rotation: Array

    @classmethod
    def plain(cls, components: Components) -> "Scaling":
        strengths = components.strengths
        return cls(strengths, components.axes / strengths, np.eye(len(strengths)))

    @classmethod
    def stretched(cls, components: Components, importance: Array) -> "Scaling":
        """With variances that follow the (m,) importances and average 1."""
        if not importance.any():
            return cls.plain(components)
        relative = importance / importance[components.inverse_sd > 0].mean()
        stretch = np.sqrt((relative + IMPORTANCE_FLOOR) / (1 + IMPORTANCE_FLOOR))
        rotation, strengths, axes = thin_svd(components.root * stretch, len(components.strengths))
        return cls(strengths, stretch[:, None] * axes / strengths, rotation)

    def rotated(self, matrix: Array) -> Array:
        """An (s, s) matrix on the plain scores, as one on these."""
        return self.rotation.T @ matrix @ self.rotation


def pilot_penalty(components: Components, rows: Standardised) -> float:
    """The ridge penalty of greatest marginal likelihood."""
    ratios = components.strengths**2 / PILOT_PENALTIES[:, None]
    total = max(squared_norms(rows.points).sum(), 1e-290)
    unexplained = np.maximum(1 - ratios / (1 + ratios) @ components.signal.diagonal() / total, 1e-14)
    return PILOT_PENALTIES[
        ((len(rows.exog) - 1) * np.log(unexplained) + np.log1p(ratios).sum(axis=1)).argmin()
    ]


def importances(components: Components, penalty: float) -> dict[str, Array]:
    """(m,) for each predictor: how little of it is noise, how well it alone predicts, and its pilot slope."""
    axes, strengths, variances = components.axes, components.strengths, components.strengths**2
    varies = components.inverse_sd > 0
    noise = axes**2 @ (variances / (1 + (variances / NOISE_VARIANCE) ** 2))
    alone, ridge = components.root.T, axes * (strengths / (variances + penalty))
    # A slope is judged against how well the data determine it, as in automatic relevance determination.
    determined = np.where(varies, axes**2 @ (variances / (variances + penalty)), 1)
    return {
        "noise": varies / (noise + IMPORTANCE_FLOOR),
        "correlation": np.vecdot(alone @ components.signal, alone).clip(0),
        "slope": np.vecdot(ridge @ components.signal, ridge).clip(0) / determined,
    }


def whitened_signal(components: Components, rows: Standardised) -> Array:
    """The `signal` of the response with its leading axes brought to one variance, up to a factor.

    Directions are then ranked by canonical correlation, so that a quiet one can show where the signal is.
    """
    points, cross = rows.points, components.cross
    mean_variance = squared_norms(points).sum() / points.shape[1]
    if points.shape[1] <= MAX_AXES:
        variances, axes = np.linalg.eigh(points.T @ points)
        along = cross @ axes
    else:
        if len(points) > MAX_AXES:
            sketch = np.random.default_rng(0).standard_normal((points.shape[1], MAX_AXES))
            points = np.linalg.qr(points @ sketch)[0].T @ points
        variances, axes = np.linalg.eigh(points @ points.T)
        along = cross @ points.T @ axes / np.sqrt(np.where(variances > 0, variances, np.inf))
    # Few rows cannot estimate many variances, so the smaller ones are all taken as equal.
    least = max(variances[max(len(variances) - 1 - len(rows.exog) // 4, 0)], 0)
    floor = WHITENING_FLOOR * mean_variance + np.finfo(float).tiny
    removed = 1 - (least + floor) / (np.maximum(variances, least) + floor)
    return components.signal - along * removed @ along.T
