"""Permutation of residuals that respects subjects or blocks (Freedman and Lane 1983; Winkler et al. 2015)."""

from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, chunks, group_sums, seeded
from frechetreg.core.rows import Block
from frechetreg.fitting.least_squares import GlobalRule
from frechetreg.inference.resampling import resampling_pvalue, run_batches

#: With fewer clusters than this, a variance from their totals is noisy enough to cost most of the power.
MIN_CLUSTERS = 12


def blocked_pvalue(
    rule: GlobalRule, block: Block, span: Array, share: float, n_resamples: int, seed: Any
) -> float:
    """The restricted residuals are shuffled within each cluster, and the clusters' means among the clusters.

    The statistic is the span's sum of squares over its sandwich variance; the observed one counts by `share`.
    """
    basis, effects = rule.design.orthonormal(block), rule.effects - span @ (span.T @ rule.effects)
    restricted, tested = block.whitened(block.points - rule.offset) - basis @ effects, basis @ span
    codes, count = np.unique(np.asarray(block.clusters), return_inverse=True)[1], len(block)
    constant = np.sqrt(block.raw_weights / np.bincount(codes, block.raw_weights)[codes])[:, None]
    between = group_sums(codes, constant * restricted)
    within, slots = restricted - constant * between[codes], np.argsort(codes, kind="stable").argsort()
    units, generator = codes if len(between) >= MIN_CLUSTERS else np.arange(count), seeded(seed)

    def statistics(moved: Array) -> Array:
        """For (n, b, q) residuals."""
        fitted = np.tensordot(basis.T, moved, 1)
        left = moved - np.tensordot(basis, fitted, 1)
        variance = sum(np.square(group_sums(units, left, weights)).sum(axis=(0, 2)) for weights in tested.T)
        return np.square(np.tensordot(span.T, fitted, 1)).sum(axis=(0, 2)) / np.maximum(variance, 1e-300)

    def exceeds(batch: slice) -> Array:
        size = batch.stop - batch.start
        rows = (codes + generator.random((size, count))).argsort(axis=1)[:, slots].T
        clusters = generator.random((size, len(between))).argsort(axis=1)[:, codes].T
        return statistics(within[rows] + constant[:, None] * between[clusters]) >= observed * (1 - 1e-9)

    observed = share * statistics(restricted[:, None])
    batches = chunks(n_resamples, 4 * restricted.size)
    return resampling_pvalue(np.concatenate(run_batches(exceeds, batches, None, "Resampling")))
