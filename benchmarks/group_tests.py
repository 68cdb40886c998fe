"""Size and power of `frechet_anova` and `change_point` at the 5% level.

Usage: python benchmarks/group_tests.py [runs under the null] [runs under each alternative]
"""

import sys

import numpy as np
from scipy.special import ndtri

import frechetreg as fr

N = 60
LATE = np.arange(N) >= N // 2
NORMAL = ndtri((np.arange(20) + 0.5) / 20)
#: What happens to the second half of the latent noise: a shift of its first coordinate, and a factor.
CHANGES = {"none": (0, 1), "mean": (1.5, 1), "variance": (0, 1.5)}


def directions(noise):
    moved = np.column_stack([0.3 * noise, np.ones(N)])
    return moved / np.linalg.norm(moved, axis=1, keepdims=True)


def matrices(noise):
    root = np.zeros((N, 2, 2))
    root[:, [0, 1], [0, 1]], root[:, 1, 0] = np.exp(0.2 * noise[:, :2]), 0.3 * noise[:, 2]
    return root @ root.mT


DESIGNS = [
    ("Euclidean, 3", "euclidean", 3, lambda noise: noise),
    ("Euclidean, 100", "euclidean", 100, lambda noise: noise),
    ("Wasserstein", "wasserstein", 2, lambda noise: noise[:, :1] + np.exp(0.3 * noise[:, 1:]) * NORMAL),
    ("Sphere", "sphere", 2, directions),
    ("SPD, affine-invariant", fr.SPD("affine_invariant"), 3, matrices),
]


def pvalues(space, width, objects, change, rng):
    shift, factor = CHANGES[change]
    noise = rng.normal(size=(N, width)) * np.where(LATE, factor, 1)[:, None]
    noise[LATE, 0] += shift
    y, options = objects(noise), {"n_resamples": 99, "seed": rng}
    anova = fr.frechet_anova(y, LATE, space, **options)
    return anova.pvalue, anova.pvalue_asymptotic, fr.change_point(y, space, **options).pvalue


def main(null=1000, alternative=200):
    print(
        "| Space | ANOVA size | χ² size | Power: mean, variance | Change-point size | Power: mean, variance |"
    )
    print("|---|---|---|---|---|---|")
    for name, *design in DESIGNS:
        rng = np.random.default_rng(0)
        size, mean, variance = (
            100 * np.mean(np.array([pvalues(*design, change, rng) for _ in range(runs)]) <= 0.05, axis=0)
            for change, runs in zip(CHANGES, (null, alternative, alternative), strict=True)
        )
        print(
            f"| {name} | {size[0]:.1f} | {size[1]:.1f} | {mean[0]:.0f}, {variance[0]:.0f} "
            f"| {size[2]:.1f} | {mean[2]:.0f}, {variance[2]:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
