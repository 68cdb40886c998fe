"""Coverage of a local fit's 95% intervals, bands and balls, with the cross-validated bandwidth.

Usage: python benchmarks/local_coverage.py [runs at n = 200] [runs at n = 1,000]
"""

import sys

import numpy as np
from scipy.special import ndtri

import frechetreg as fr

#: The truth peaks at 0.25 and 0.75.
QUERIES = np.array([0.05, 0.15, 0.25, 0.35, 0.5, 0.65, 0.75, 0.85, 0.95])
PEAKS = np.isin(QUERIES, [0.25, 0.75])
NORMAL = ndtri((np.arange(40) + 0.5) / 40)


def wave(x):
    return np.sin(2 * np.pi * x)[:, None]


def vectors(x, noise):
    """Three responses, whose noise grows with the predictor."""
    return wave(x) * [1, 0.5, -1] + (0.25 + 0.5 * x[:, None]) * noise


def distributions(x, noise):
    """Normal distributions with a noisy mean and spread."""
    spread = (1 + 0.5 * x[:, None] ** 2) * (1 + 0.4 * np.tanh(noise[:, 1:2]))
    return wave(x) + 0.4 * noise[:, :1] + spread * NORMAL


def directions(x, noise):
    """A wavy path on the sphere, with isotropic noise."""
    centre = fr.Sphere().from_latlon(30 * wave(x)[:, 0], 120 * x)
    moved = centre + 0.2 * noise
    return moved / np.linalg.norm(moved, axis=1, keepdims=True)


def covered(draw, space, n, rng):
    x = rng.uniform(size=n)
    prediction = fr.FrechetLocal(draw(x, rng.normal(size=(n, 3))), x, space).fit().get_prediction(QUERIES)
    truth = draw(QUERIES, np.zeros((len(QUERIES), 3)))
    interval, band = (
        (lower <= truth) & (truth <= upper)
        for lower, upper in (prediction.conf_int(), prediction.conf_band())
    )
    band = band.all(axis=1)
    return interval.mean(), band.mean(), band[PEAKS].mean(), prediction.contains(truth).mean()


def main(small=300, large=150):
    print(
        "| Space | n | Runs | Intervals | Bands | Bands at the peaks | Balls |\n|---|---|---|---|---|---|---|"
    )
    for space, draw in (("euclidean", vectors), ("wasserstein", distributions), ("sphere", directions)):
        for n, runs in ((200, small), (1000, large)):
            rng = np.random.default_rng(0)
            shares = 100 * np.array([covered(draw, space, n, rng) for _ in range(runs)])
            cells = [f"{share.mean():.1f} ± {share.std() / runs**0.5:.1f}" for share in shares.T]
            print(f"| {space} | {n:,} | {runs} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
