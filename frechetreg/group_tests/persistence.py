"""Series with no change that are as persistent as a given one, whether or not that one has a change.

Serial correlation is estimated with steps taken out, so that a real change does not pass for persistence.
Each resample draws its own ARMA model from the posterior, which allows for the error in that estimate.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import fft
from scipy.special import ndtri, softmax

from frechetreg.core.arrays import Array, squared_norms

#: Prior chances of white noise, AR(1), ARMA(1, 1) and AR(2).
FAMILY_PRIOR = np.array([0.35, 0.3, 0.25, 0.1])
MODELS_PER_FAMILY = 1000
#: The likelihood counts at most this many values, or it would be finer than the grid of models.
MAX_VALUES = 6000
#: The prior chance that a direction which stands out is like the others after all.
ALIKE = 0.8
#: So many steps may be taken out, so that a change and its reversal do not pass for persistence either.
MAX_STEPS = 3
#: A step stays in the innovations up to this many standard errors, which chance alone may give.
CHANCE_STEP = 6
BURN_IN = 50


@dataclass(frozen=True)
class Models:
    """A grid of g ARMA models, white noise first, for series of one length.

    Attributes
    ----------
    ar, ma : (g, 3) and (g, 2) lag polynomials
    prior : (g,)
    edges : (b + 1,) of bins of the cosine transform's terms, the constant left out
    spectra : (g, b) in those bins, with a geometric mean of 1
    """

    ar: Array
    ma: Array
    prior: Array
    edges: Array
    spectra: Array

    @classmethod
    def for_length(cls, n: int) -> "Models":
        # A golden-ratio lattice fills the unit square evenly. Roots are even in artanh, up to 0.99.
        count = MODELS_PER_FAMILY
        u, v, zeros = (
            (np.arange(count) + 0.5) / count,
            np.arange(count) * (5**0.5 - 1) / 2 % 1,
            np.zeros(count),
        )
        lag_one, partial = np.tanh(3.8 * u - 1.2), 1.6 * v - 0.8
        first = np.concatenate([[0], lag_one, np.tanh(2.6 * u), lag_one * (1 - partial)])
        second = np.concatenate([[0], zeros, zeros, partial])
        moving = np.concatenate([[0], zeros, np.tanh(2.6 * u - 2.2 * v + 0.9), zeros])
        ones = np.ones(len(first))
        ar, ma = np.column_stack([ones, -first, -second]), np.column_stack([ones, -moving])

        edges = np.unique(np.append(np.geomspace(1, n, 40), np.linspace(1, n, 30)).round().astype(int)) - 1
        waves = np.exp(np.outer(range(3), 0.5j * np.pi * (edges[:-1] + edges[1:] + 1) / n))
        spectra = np.abs(ma @ waves[:2] / (ar @ waves)) ** 2
        spectra /= np.exp(np.log(spectra) @ np.diff(edges) / (n - 1))[:, None]
        sizes = [1, count, count, count]
        return cls(ar, ma, np.repeat(FAMILY_PRIOR / sizes, sizes), edges, spectra)

    def whitened(self, cosines: Array, model: int) -> Array:
        return cosines / np.sqrt(self.spectra[model]).repeat(np.diff(self.edges))[:, None]

    def innovations(self, series: Array, model: int, cuts: Array) -> Array:
        """(n, r) under one model, less most of a large step, which would recur in every resample."""
        both = np.hstack([_best_step(series, cuts), series])
        # A stationary series run backwards has the same correlations, so it serves as its own past.
        both = _filtered(self.ar[model], self.ma[model], both[BURN_IN:0:-1], both)
        step, innovations = both[:, :1] / np.linalg.norm(both[:, 0]), both[:, 1:]
        size, limit = step.T @ innovations, CHANCE_STEP * _without(step, innovations).std(axis=0)
        return innovations - step @ (size - size.clip(-limit, limit))

    def posterior(self, series: Array, cuts: Array, prior: Array) -> Array:
        """(g,) for (n, r) series that share a model, by Whittle's likelihood with steps integrated out."""
        n, residuals, steps, evidence = len(series), series, np.empty((len(series), 0)), []
        for extra in range(min(MAX_STEPS, n // 4)):
            step = _without(steps, _best_step(residuals, cuts))
            if np.linalg.norm(step) < 1e-6:
                break
            steps = np.hstack([steps, step / np.linalg.norm(step)])
            residuals = _without(steps, series)
            if np.linalg.norm(residuals) <= 1e-10 * np.linalg.norm(series):
                return np.eye(1, len(prior))[0]  # Steps and no noise.
            cosines = _cosines(residuals)
            likelihood = self._likelihood(_cosines(steps), cosines)
            if not extra:
                dimension = _dimension(self.whitened(cosines, int(likelihood.argmax())))
                dimension = max(min(dimension, MAX_VALUES / n), 1)
            # Each further step pays for its place, and for its size in every dimension, as in BIC.
            evidence.append(dimension * likelihood - extra * np.log(n) * (1.5 + dimension / 2))
        return softmax(evidence + np.log(prior)).sum(axis=0)

    def _likelihood(self, steps: Array, residuals: Array) -> Array:
        """(g,) restricted log likelihoods of one column, from the `_cosines` of steps and of residuals."""

        def products(left: Array, right: Array) -> Array:
            binned = np.add.reduceat(left[:, :, None] * right[:, None], self.edges[:-1])
            return np.tensordot(1 / self.spectra, binned, 1)

        information, overlap = products(steps, steps), products(steps, residuals)
        total = 1 / self.spectra @ np.add.reduceat(squared_norms(residuals), self.edges[:-1])
        squares = total - (overlap * (np.linalg.inv(information) @ overlap)).sum(axis=(1, 2))
        return -(np.linalg.slogdet(information)[1] + (len(steps) - 1) * np.log(squares)) / 2


def _cosines(series: Array) -> Array:
    """Terms of the cosine transform, which are nearly uncorrelated in a stationary series."""
    return fft.dct(series, axis=0, norm="ortho")[1:]


def _best_step(series: Array, cuts: Array) -> Array:
    """(n, 1) the step that fits centred series best."""
    n = len(series)
    cut = cuts[(squared_norms(series.cumsum(axis=0)[cuts - 1]) / cuts / (n - cuts)).argmax()]
    return (np.arange(n) < cut)[:, None] - cut / n


def _without(steps: Array, series: Array) -> Array:
    """Residuals of (n, r) series on orthonormal (n, s) steps."""
    return series - steps @ (steps.T @ series)


def _dimension(rows: Array) -> float:
    """(tr Σ)² / tr Σ² from pairs of distinct rows: how many independent columns they are worth."""
    norms = squared_norms(rows)
    products = np.square(rows.T @ rows).sum() - norms @ norms
    return min((norms.sum() ** 2 - norms @ norms) / products, rows.shape[1]) if products > 0 else 1.0


def _likeliest(posterior: Array) -> int:
    """White noise while it is plausible, as its resamples are then plain permutations."""
    return 0 if posterior[0] > 0.2 else int(posterior[1:].argmax()) + 1


def _slow_directions(cosines: Array, generator: np.random.Generator) -> tuple[Array, int]:
    """An (r, r) rotation, slowest direction first, and how many are slower than any in 19 shuffles."""
    contrast = 1 / (1.49 - 1.4 * np.cos(np.pi * np.linspace(0, 1, len(cosines) + 2)[1:-1]))  # AR(1) at 0.7
    contrast -= contrast.mean()
    excess, directions = np.linalg.eigh(cosines.T * contrast @ cosines)
    shuffled = (np.linalg.eigvalsh(cosines.T * generator.permutation(contrast) @ cosines) for _ in range(19))
    return directions[:, ::-1], int(np.sum(excess[1:] > max(values[-1] for values in shuffled)))


@dataclass(frozen=True)
class Surrogates:
    """Permuted innovations, filtered back into series.

    Attributes
    ----------
    innovations : (n, r)
    parts : slices of columns that share a model, each with its (g,) posterior
    block : so many innovations move together, which keeps some of the dependence that the models miss
    sizes : surrogates of the innovations' sizes, where those come in calm and volatile spells
    """

    models: Models
    innovations: Array
    parts: list[tuple[slice, Array]]
    block: int
    sizes: "Surrogates | None" = None

    @classmethod
    def of(cls, series: Array, cuts: Array, generator: np.random.Generator) -> "Surrogates":
        """For (n, r) centred series. Directions share a model, except those clearly slower than the rest."""
        models, series, apart = Models.for_length(len(series)), series.copy(), 0
        shared = models.posterior(series, cuts, models.prior)
        # The slowest directions can hide others, so look twice.
        for _ in range(min(2, series.shape[1] - 1)):
            rest = series[:, apart:]
            rotation, count = _slow_directions(models.whitened(_cosines(rest), _likeliest(shared)), generator)
            if not count:
                break
            rest[:], apart = rest @ rotation, apart + count
            shared = models.posterior(series[:, apart:], cuts, models.prior)

        prior = ALIKE * shared + (1 - ALIKE) * models.prior
        parts = [(slice(j, j + 1), models.posterior(series[:, [j]], cuts, prior)) for j in range(apart)]
        parts.append((slice(apart, None), shared))
        for columns, posterior in parts:
            if model := _likeliest(posterior):
                series[:, columns] = models.innovations(series[:, columns], model, cuts)
        persistent = any(_likeliest(posterior) for _, posterior in parts)
        block = round(len(series) ** (1 / 3)) if persistent else 1
        return cls(models, series - series.mean(axis=0), parts, block)

    def with_spells(self, cuts: Array, generator: np.random.Generator) -> "Surrogates":
        """Also as persistent in spread, if the normal scores of the innovations' sizes are not white."""
        squares = squared_norms(self.innovations)
        ranks = pd.Series(squares / (squares.mean() or 1)).round(9).rank().to_numpy()
        scores = ndtri(ranks / (len(ranks) + 1))
        if not np.ptp(scores):
            return self
        sizes = Surrogates.of(scores[:, None] - scores.mean(), cuts, generator)
        return replace(self, sizes=sizes) if sizes.block > 1 else self

    def draw(self, orders: Array, generator: np.random.Generator) -> Array:
        """(b, n, r) centred series with a mean square of 1, from (b, n) orders of the innovations."""
        if self.sizes:  # The largest innovations go where the drawn sizes are largest.
            ranks = self.sizes.draw(orders, generator)[:, :, 0].argsort().argsort()
            orders = squared_norms(self.innovations).argsort()[ranks]
        elif self.block > 1:  # Blocks take the order of their keys.
            orders = orders[:, np.arange(orders.shape[1]) // self.block].argsort(kind="stable")
        ar, ma, drawn = self.models.ar, self.models.ma, self.innovations.take(orders, axis=0)
        pasts = generator.integers(len(self.innovations), size=(len(orders), BURN_IN))
        for columns, posterior in self.parts:
            chosen = generator.choice(len(posterior), len(orders), p=posterior)
            for row in np.flatnonzero(chosen):
                model, past = chosen[row], self.innovations[pasts[row], columns]
                series = _filtered(ma[model], ar[model], past, drawn[row, :, columns])
                drawn[row, :, columns] = series - series.sum(axis=0) / len(series)
        drawn /= np.sqrt(squared_norms(drawn.reshape(len(drawn), -1)) / orders.shape[1])[:, None, None]
        return drawn


def _filtered(numerator: Array, denominator: Array, past: Array, series: Array) -> Array:
    from scipy.signal import lfilter

    return lfilter(numerator, denominator, np.concatenate([past, series]), axis=0)[len(past) :]
