"""Dependent rows gathered into units that are close to independent: clusters, or stretches of time."""

from dataclasses import dataclass, replace

import numpy as np

from frechetreg.arrays import Array, squared_norms
from frechetreg.inference.covariance import Covariance
from frechetreg.inference.reference import (
    FReference,
    effective_dimension,
    mean_squared_cosine,
    variance_df,
)
from frechetreg.inference.scores import SATURATED
from frechetreg.rows import MAX_UNITS, Rows

MIN_STRETCHES = 12
MAX_AUTOCORRELATION = 0.95


def with_units(covariance: Covariance, rows: Rows) -> Rows:
    """Rows whose `clusters`, taken modulo MAX_UNITS, are the units. A union of clusters is a cluster too."""
    if covariance.maxlags is None:
        return rows
    return replace(rows.whole("cov_type='HAC'"), clusters=stretches(len(rows), covariance.stretch))


def stretches(rows: int, length: int) -> Array:
    """(n,) codes that cut a series into stretches of about this length."""
    count = min(max(rows // length, MIN_STRETCHES), MAX_UNITS, rows)
    return np.arange(rows) * count // rows


def seam_inflation(weights: Array, residuals: Array, codes: Array) -> float:
    """Variance of the (n, k) weighted sums over what is found within stretches, were the errors AR(1)."""
    from scipy.signal import lfilter

    energy = np.vdot(residuals, residuals)
    rho = np.vdot(residuals[1:], residuals[:-1]) / energy if energy > 0 else 0.0
    # Fitting pulls the residuals' autocorrelation down by about this much.
    rho = np.clip(rho + (2 + 4 * rho) / len(residuals), -MAX_AUTOCORRELATION, MAX_AUTOCORRELATION)
    steps = np.arange(len(codes)) - np.searchsorted(codes, codes)
    by_stretch = np.zeros((steps.max() + 1, codes[-1] + 1, weights.shape[1]))
    by_stretch[steps, codes] = weights
    whole, within = (np.vdot(w, 2 * lfilter([1], [1, -rho], w, axis=0) - w) for w in (weights, by_stretch))
    return float(whole / within)


@dataclass(frozen=True)
class UnitScores:
    """Each unit's influence on some estimates, corrected for what fitting takes from its residuals.

    Attributes
    ----------
    root : (G, D), whose sum of squares estimates the variance
    factors : (G,) the corrections
    df : degrees of freedom of that estimate
    from_fitting : the mean squared cosine that fitting puts between the units' scores
    """

    root: Array
    factors: Array
    df: float
    from_fitting: float = 0.0

    @classmethod
    def correct(cls, sums: Array, shares: Array, overlaps: Array, inflation: float = 1.0) -> "UnitScores":
        """From (G, D) raw sums; `shares` and `overlaps` as in `variance_df`."""
        left = shares - squared_norms(overlaps)
        visible = left > SATURATED * shares.sum()
        factors = np.sqrt(inflation * np.divide(shares, left, out=np.zeros_like(left), where=visible))
        shares, overlaps = shares * factors**2, overlaps * factors[:, None]
        df = variance_df(shares, overlaps) if visible.any() else np.nan
        from_fitting = mean_squared_cosine(np.diag(shares) - overlaps @ overlaps.T)
        return cls(sums * factors[:, None], factors, df, from_fitting or 0.0)

    def reference(self) -> FReference:
        dimension = min(effective_dimension(self.root @ self.root.T, self.from_fitting), self.root.shape[1])
        return FReference(float(np.vdot(self.root, self.root)), dimension, dimension * self.df)
