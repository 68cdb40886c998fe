"""Bandwidths chosen by cross-validated squared error in a space's fixed coordinates."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from frechetreg.arrays import Array, squared_norms
from frechetreg.exceptions import InputError
from frechetreg.folds import Folds
from frechetreg.rows import Block
from frechetreg.weights.kernels import Kernel
from frechetreg.weights.local import LocalRule

#: Larger samples are merged into at most this many cells of neighbouring rows.
MAX_CELLS = 1000
#: Along one predictor this many are fine enough, until they hold five rows each.
LINE_CELLS = 400
#: A bandwidth must give a fit to this share of the held-out rows that the widest one does.
MIN_REACH = 0.98
#: Candidates lie on a grid with this many steps to each doubling.
STEPS = 8


def cell_codes(scaled: Array, limit: int) -> tuple[Array, float]:
    """(n,) codes of the finest cubic grid that leaves at most `limit` cells occupied, and their width."""
    scaled = scaled - scaled.min(axis=0)
    codes, width = np.zeros(len(scaled), dtype=int), scaled.max()
    trial = width
    while trial > 1e-12 * scaled.max():
        finer = np.zeros_like(codes)
        for column in (scaled / trial).astype(int).T:
            finer = pd.factorize(finer * (column.max() + 1) + column)[0]
        if finer.max() >= limit:
            break
        stalled = finer.max() == codes.max()
        codes, width = finer, trial
        trial /= max(2 if stalled else 1.1, (limit / (codes.max() + 1)) ** (0.5 / scaled.shape[1]))
    # Where predictors take few values, holding out a cell must not remove all rows that share one.
    copies = limit // (codes.max() + 1)
    return codes * copies + np.arange(len(codes)) % copies, width


def merged(block: Block, codes: Array, rows: Array) -> tuple[Block, float]:
    """These rows as one weighted mean for each cell, and the sum of squares that this hides."""
    cells, weights = pd.factorize(codes[rows])[0], block.raw_weights[rows]
    totals = np.bincount(cells, weights)
    averaging = sparse.csr_array((weights / totals[cells], (cells, rows)), shape=(len(totals), len(block)))
    means = Block(averaging @ block.exog, averaging @ block.points, totals)
    hidden = weights @ squared_norms(block.points)[rows] - totals @ squared_norms(means.points)
    return means, max(float(hidden), 0.0)


@dataclass(frozen=True)
class Split:
    """Rows to fit and rows to predict. If they are the same, each is left out of its own fit."""

    train: Block
    test: Block
    hidden: float = 0.0

    def errors(self, bandwidth: Array, kernel: Kernel) -> Array:
        """Squared error at each test row; NaN where it has no fit."""
        rule, errors = LocalRule(self.train, bandwidth, kernel), np.empty(len(self.test))
        positions = np.arange(len(self.test))
        for part in rule.parts(len(self.test)):
            others = positions[part, None] != positions if self.test is self.train else None
            windows = rule.windows(self.test.exog[part], others)
            squares = squared_norms(windows.weights @ self.train.points - self.test.points[part])
            errors[part] = np.where(windows.determined, squares, np.nan)
        return errors


@dataclass(frozen=True)
class _FoldSplits:
    """Copies one fold's rows at a time, as there may be as many folds as rows."""

    block: Block
    pairs: list[tuple[Array, Array]]

    def __iter__(self) -> Iterator[Split]:
        return (Split(self.block.take(train), self.block.take(test)) for train, test in self.pairs)


def _merged_splits(block: Block, scales: Array, limit: int, folds: Folds | None) -> tuple[list[Split], Array]:
    """Splits of cells whose sides are in proportion to the (m,) scales, and those sides."""
    codes, width = cell_codes(block.exog / scales, limit)
    if folds is None:
        cells, hidden = merged(block, codes, np.arange(len(block)))
        return [Split(cells, cells, hidden)], width * scales
    coarse = cell_codes(block.exog / scales, limit // 4)[0]
    splits = [Split(merged(block, codes, train)[0], *merged(block, coarse, test)) for train, test in folds]
    return splits, width * scales


def choose_bandwidth(
    block: Block, smoothed: Array, kernel: Kernel, folds: Folds | None
) -> tuple[Array, Array]:
    """(c, m) bandwidths that were tried, widest first, and their (c,) errors; NaN where one is too narrow.

    Predictors that are not `smoothed` get an infinite one. Without `folds`, one row is left out at a time.
    """
    exog, block = block.exog, block.with_points(block.points - block.points[0])
    spread, quartiles = exog.std(axis=0), np.ptp(np.percentile(exog, [25, 75], axis=0), axis=0) / 1.35
    spread = np.where(smoothed, np.where(quartiles > 0, np.minimum(spread, quartiles), spread), np.inf)
    top = int(np.ceil(STEPS * np.log2(2 * (np.ptp(exog, axis=0) / spread).max())))
    bottom = np.full(len(spread), STEPS * np.log2(min(0.1, 2 / len(block))))
    limit = MAX_CELLS if smoothed.sum() > 1 else min(max(LINE_CELLS, len(block) // 5), MAX_CELLS)
    if len(block) <= limit:
        splits = [Split(block, block)] if folds is None else _FoldSplits(block, list(folds))
        return _search(splits, kernel, spread, bottom, top)
    scales = spread
    # With several predictors, a first search shows along which of them the cells must be fine.
    for _ in range(min(smoothed.sum(), 2)):
        cells, sides = _merged_splits(block, scales, limit, folds)
        resolved = STEPS * np.log2(np.divide(sides / 5, spread, out=np.exp2(bottom / STEPS), where=smoothed))
        tried, errors = _search(cells, kernel, spread, np.clip(resolved, bottom, 0), top)
        scales = tried[np.nanargmin(errors)]
    return tried, errors


def _search(
    splits: Iterable[Split], kernel: Kernel, spread: Array, bottom: Array, top: int
) -> tuple[Array, Array]:
    """Predictors first share one multiple of their spread; then each moves alone, in shrinking strides."""
    smoothed = np.isfinite(spread)

    def bandwidth(steps: tuple[int, ...]) -> Array:
        return spread / kernel.sd * 2 ** (np.array(steps) / STEPS)

    def held_out(steps: tuple[int, ...]) -> Array:
        return np.concatenate([split.errors(bandwidth(steps), kernel) for split in splits])

    best = (top,) * len(spread)
    widest = held_out(best)
    known = ~np.isnan(widest)
    if not known.any():
        raise InputError("No held-out row can be predicted from the others. Give more rows, or a bandwidth.")
    weights = np.concatenate([split.test.raw_weights for split in splits]) * known
    hidden, widest = sum(split.hidden for split in splits), np.nan_to_num(widest)
    tried = {best: (weights @ widest + hidden) / weights.sum()}

    def improves(steps: tuple[int, ...]) -> bool:
        nonlocal best
        if steps in tried or max(steps) > top or (steps < bottom).any():
            return False
        errors = held_out(steps)
        reached = ~np.isnan(errors)
        tried[steps] = np.nan
        if weights @ reached >= MIN_REACH * weights.sum():
            # A stray row that has no neighbours must not dictate the bandwidth for all the others.
            tried[steps] = (weights @ np.where(reached, errors, widest) + hidden) / weights.sum()
        if better := tried[steps] < tried[best] * (1 - 1e-9):
            best = steps
        return better

    level = top
    while level >= bottom.max() and not np.isnan(tried.get((level,) * len(spread), 0)):
        level -= STEPS if level > STEPS else STEPS // 2
        improves((level,) * len(spread))
    for stride in (STEPS, STEPS // 2, STEPS // 4, STEPS // 8)[: 4 if smoothed.sum() == 1 else 3]:
        moves = np.kron(np.eye(len(spread), dtype=int)[smoothed], [[stride], [-stride]])
        while sum(improves(tuple((best + move).tolist())) for move in moves):
            pass
    order = sorted(tried, reverse=True)
    return np.array([bandwidth(steps) for steps in order]), np.array([tried[steps] for steps in order])
