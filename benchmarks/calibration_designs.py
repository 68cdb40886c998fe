"""Simulated designs for the calibration study.

There are two predictors. The first moves the response by `effect`; the second never moves its mean.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import signal, special

import frechetreg as fr

CLUSTER_SIZE = 5
CORRELATION = 0.5
SCENARIOS = ["equal", "unequal", "skewed errors", "skewed predictor", "clusters", "serial", "weights"]


def normals(rng, n, width, scenario):
    """Columns with variance 1, correlated within clusters or over time where the scenario says so."""
    values = rng.standard_normal((n, width))
    if scenario == "clusters":
        shared = rng.standard_normal((n // CLUSTER_SIZE, width)).repeat(CLUSTER_SIZE, axis=0)
        return np.sqrt(CORRELATION) * shared + np.sqrt(1 - CORRELATION) * values
    if scenario == "serial":
        values[1:] *= np.sqrt(1 - CORRELATION**2)
        return signal.lfilter([1], [1, -CORRELATION], values, axis=0)
    return values


def predictors(rng, n, scenario):
    return (
        rng.exponential(size=(n, 2)) - 1 if scenario == "skewed predictor" else normals(rng, n, 2, scenario)
    )


def errors(rng, x, width, scenario):
    if scenario == "skewed errors":
        return rng.exponential(size=(len(x), width)) - 1
    noise = normals(rng, len(x), width, scenario)
    if scenario == "unequal":
        return noise * (0.5 + np.abs(x[:, 1:]) / 2) * np.exp(x[:, :1] / 4)
    return noise * (1 + x[:, 1:] / 3) if scenario == "skewed predictor" else noise


def symmetric_exp(coordinates):
    a, b, c = coordinates.T / 2
    values, vectors = np.linalg.eigh(np.array([[a, c / np.sqrt(2)], [c / np.sqrt(2), b]]).transpose(2, 0, 1))
    return vectors * np.exp(values)[:, None] @ vectors.mT


def on_sphere(coordinates):
    tangents = 0.3 * coordinates
    angles = np.linalg.norm(tangents, axis=1, keepdims=True)
    return np.hstack([np.cos(angles), tangents * np.sinc(angles / np.pi)])


def quantile_functions(coordinates):
    """Random location and random scales of the two tails, at 25 levels."""
    scores = special.ndtri(fr.Wasserstein((np.arange(25) + 0.5) / 25).levels)
    scales = 3 + 2 * np.tanh(coordinates[:, 1:] / 3)
    return coordinates[:, :1] + scales[:, :1] * np.minimum(scores, 0) + scales[:, 1:] * np.maximum(scores, 0)


def censored(coordinates):
    """Quantiles cut off at 0, so that the fit at the query lies on that bound at the lower levels."""
    return np.maximum(quantile_functions(coordinates * [-1, 1, 1]), 0)


SPACES = {
    "Euclidean": ("euclidean", None, lambda coordinates: coordinates),
    "Wasserstein": ("wasserstein", 3, quantile_functions),
    "on a boundary": (fr.Wasserstein(lower=0), 3, censored),
    "sphere": ("sphere", 2, on_sphere),
    "log-Euclidean": (fr.SPD("log_euclidean"), 3, symmetric_exp),
    "affine-invariant": (fr.SPD("affine_invariant"), 3, symmetric_exp),
}


@dataclass(frozen=True)
class Design:
    """One cell of the study."""

    space: str
    scenario: str
    n: int
    width: int = 0
    method: str = "global"

    @property
    def dimension(self):
        return self.width or SPACES[self.space][1]

    @property
    def is_curved(self):
        return self.space in ("sphere", "affine-invariant")

    @property
    def weak_effect(self):
        """An effect that a test should find most of the time, but not always."""
        return 3.5 / np.sqrt(self.n) / self.dimension**0.35

    def draw(self, rng, n, effect):
        """Predictors, responses and case weights."""
        x = predictors(rng, n, self.scenario)
        if self.is_curved:
            # A term test then needs fits at only a dozen values of the other predictor.
            x = np.round(2 * x) / 2
        coordinates = effect * x[:, :1] + errors(rng, x, self.dimension, self.scenario)
        if self.method != "global":
            coordinates[:, 0] += (
                effect * x[:, 1]
            )  # The cross-covariance needs full rank for a limit to exist.
        weights = rng.lognormal(0, 0.5, n) if self.scenario == "weights" else None
        return x, SPACES[self.space][2](coordinates), weights

    def fit(self, rng, n, effect, method="global"):
        if self.scenario == "by":
            return self._fit_readings(rng, n, effect)
        x, y, weights = self.draw(rng, n, effect)
        # Thresholds midway between the population's two values of 1/σ, so that the stronger is dropped.
        options = {"tau": 3.5 if self.space == "sphere" else 0.84} if method == "denoised" else {}
        if self.scenario == "clusters":
            options |= {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(n) // CLUSTER_SIZE}}
        if self.scenario == "serial":
            options |= {"cov_type": "HAC"}
        return fr.FrechetOLS(y, x, SPACES[self.space][0], weights=weights).fit(method, **options)

    def _fit_readings(self, rng, n, effect):
        """Groups have 10 readings where the second predictor is negative, and 100 elsewhere."""
        x = rng.standard_normal((n, 2))
        group = np.repeat(np.arange(n), np.where(x[:, 1] < 0, 10, 100))
        centres = 0.3 * (effect * x[:, 0] + rng.standard_normal(n))
        readings = pd.DataFrame(x[group], columns=["x1", "x2"]).assign(group=group)
        readings["y"] = centres[group] + rng.standard_normal(len(group))
        space = fr.Wasserstein((np.arange(25) + 0.5) / 25)
        return fr.frechet_ols("y ~ x1 + x2", readings, space, by="group").fit()

    @property
    def query(self):
        values = [[2.0, 0.0]] if self.space == "on a boundary" else [[1.0, 0.0]]
        return pd.DataFrame(values, columns=["x1", "x2"]) if self.scenario == "by" else np.array(values)


def all_designs():
    sizes = (50, 200, 1000)
    designs = [Design("Euclidean", s, n, q) for q in (1, 100) for s in SCENARIOS for n in sizes]
    designs += [Design("Euclidean", "unequal", n, 10) for n in sizes]
    for space in ("Wasserstein", "sphere", "log-Euclidean", "affine-invariant"):
        designs += [Design(space, s, n) for s in SCENARIOS[1:] for n in (sizes if s == "unequal" else [200])]
    designs += [Design("on a boundary", "equal", n) for n in sizes]
    designs += [Design("Wasserstein", "by", n) for n in sizes]
    for method in ("multilabel", "denoised"):
        designs += [Design("Euclidean", "unequal", n, 3, method) for n in sizes]
        designs += [Design("sphere", "equal", 200, 0, method)]
    return designs
