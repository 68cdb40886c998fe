"""A series as stretches of consecutive rows, and the correlation between one stretch and the next."""

from typing import NamedTuple

import numpy as np

from frechetreg.core.arrays import Array, chunks
from frechetreg.core.rows import BLOCK_CELLS
from frechetreg.fitting.scores import Scores

MIN_STRETCHES = 12
MAX_PERSISTENCE = 0.97
#: The working model's correlations are followed this far.
MAX_LAG = 200
#: Its rate of decay is read off this many of the residuals' autocorrelations.
FITTED_LAGS = 4
#: A series worth only this many independent rows leaves one degree of freedom. Found by simulation.
SHORT_SERIES = 4


def stretch_sizes(rows: int, length: int) -> Array:
    """Of stretches of about this length that make up a series."""
    count = min(max(rows // length, MIN_STRETCHES), rows)
    return np.bincount(np.arange(rows) * count // rows)


class SerialSums(NamedTuple):
    """Variances of k estimates if each entry's errors were ARMA(1, 1) with variance 1.

    Attributes
    ----------
    whole : (k, D) the true variance
    within : (k, D) the part of it that comes from pairs of rows in one stretch
    weights : (k, 1) the variance if the errors were independent
    noise : (k or 1, D) the residuals' variance
    rows : (1, 1) the length of the series
    """

    whole: Array
    within: Array
    weights: Array
    noise: Array
    rows: Array

    @classmethod
    def of(cls, scores: Scores, codes: Array) -> "SerialSums":
        count, rows = scores.multipliers.shape
        first, decay = _persistence(scores.vectors)
        lags = int(min(rows - 1, np.log(1e-12) / np.log(np.nanmax(np.abs(decay), initial=0.1)), MAX_LAG))
        steps = np.arange(rows) - np.searchsorted(codes, codes)
        products, lagged = np.empty((2, count, lags + 1)), np.empty((2, count, first.shape[1]))
        for part in chunks(count, rows, BLOCK_CELLS):
            weights = scores.multipliers[part]
            by_stretch = np.zeros((len(weights), codes[-1] + 1, steps.max() + 1))
            by_stretch[:, codes, steps] = weights
            products[:, part] = [_lagged_products(runs, lags) for runs in (weights[:, None], by_stretch)]
        for part in chunks(first.shape[1], lags * len(first), BLOCK_CELLS):
            correlations = np.repeat(decay[:, None, part], lags, axis=1)
            correlations[:, 0] = first[:, part]
            lagged[..., part] = (products[:, :, None, 1:] @ correlations.cumprod(axis=1))[:, :, 0]
        whole, within = products[:, :, :1] + 2 * lagged
        return cls(whole, within, products[0, :, :1], scores.squares.mean(axis=1), np.array([[rows]]))

    def restore(self, variances: Array, unseen: Array) -> tuple[Array, Array]:
        """(k, D) variances from stretches with what lies between those, and what that adds to 1/df.

        The (k, 1) squared weights that no stretch's residuals show are taken from the working model too.
        """
        whole, within, weights = (np.maximum(part, 1e-300) for part in self[:3])
        variances = variances + unseen / weights * within * self.noise
        return variances * (whole / within), (SHORT_SERIES * (whole / weights) / self.rows) ** 2


def _lagged_products(weights: Array, lags: int) -> Array:
    """(k, lags + 1) Σ wₜ wₜ₊ₗ within each of the (k, runs, length) runs."""
    from scipy import fft

    size = fft.next_fast_len(weights.shape[2] + min(lags, weights.shape[2]), real=True)
    power = np.square(np.abs(fft.rfft(weights, size))).sum(axis=1)
    products = fft.irfft(power, size)[:, : min(lags + 1, weights.shape[2])]
    return np.pad(products, [(0, 0), (0, lags + 1 - products.shape[1])])


def _persistence(residuals: Array) -> Array:
    """(2, k, D): autocorrelations at lag 1, and the rates at which later ones decay."""
    rows = residuals.shape[1]
    sums = np.array(
        [
            np.einsum("knd,knd->kd", residuals[:, lag:], residuals[:, : rows - lag])
            for lag in range(min(FITTED_LAGS + 2, rows))
        ]
    )
    correlations = sums[1:] / np.where(sums[0] > 0, sums[0], np.inf)
    # Fitting pulls the residuals' autocorrelation down by about this much.
    first = correlations[0] + (2 + 4 * correlations[0]) / rows
    # Noise on top of a persistent series hides it from lag 1, but not from the ratio of later lags.
    earlier, later = correlations[:-1].sum(axis=0), correlations[1:].sum(axis=0)
    clear = earlier > 3 * np.sqrt(FITTED_LAGS / rows)
    decay = np.where(clear, np.maximum(first, later / np.where(clear, earlier, 1)), first)
    rates = np.clip([first, decay], -MAX_PERSISTENCE, MAX_PERSISTENCE)
    # Too little persistence costs far more coverage than too much costs width, so the fit errs upwards.
    return np.minimum(rates + np.sqrt((1 - rates**2) / rows) / 2, 0.995)
