"""Balls that hold a new response, calibrated on out-of-fold distances."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from frechetreg.arrays import Array, progress
from frechetreg.fitting import Fit
from frechetreg.folds import Folds

#: Ridge penalties a row for the regression of log distance on scaled predictors. The last keeps one radius.
PENALTIES = np.array([1e-3, 0.1, 1, 10, np.inf])


Refit = Callable[[Array], Fit[Any]]
Pairs = Sequence[tuple[Array, Array]]


def _held_out(fit: Fit[Any], pairs: Pairs, refit: Refit) -> Iterator[tuple[Array, Array]]:
    """For each fold, the held-out rows that its fit can predict, and their squared distances."""
    block = fit.sample.rows.whole("Cross-validation")
    for train, test in progress(pairs, "Cross-validation"):
        squares = refit(train).squared_distances(block.take(test))
        known = ~np.isnan(squares)
        yield test[known], squares[known]


def out_of_fold_squares(fit: Fit[Any], pairs: Pairs, refit: Refit) -> Array:
    """(n,) squared distance from each response to the fits made without it, averaged over those fits.

    NaN for a row that was never held out, or that the others cannot predict, such as a level's only one.
    """
    totals, counts = np.zeros((2, len(fit.sample)))
    for rows, squares in _held_out(fit, pairs, refit):
        np.add.at(totals, rows, squares)
        np.add.at(counts, rows, 1)
    return totals / np.where(counts > 0, counts, np.nan)


def _ridge(exog: Array, values: Array, queries: Array) -> Array:
    """(k, penalties) predictions."""
    centre, sd = exog.mean(axis=0), exog.std(axis=0)
    sd[sd <= 1e-14 * np.abs(centre)] = np.inf
    left, strengths, right = np.linalg.svd((exog - centre) / sd, full_matrices=False)
    filters = strengths[:, None] / (strengths[:, None] ** 2 + len(exog) * PENALTIES)
    slopes = right.T @ (filters * (left.T @ (values - values.mean()))[:, None])
    return values.mean() + (queries - centre) / sd @ slopes


@dataclass(frozen=True)
class PredictionBalls:
    """Out-of-fold distances, each over its expected size given the predictors.

    Attributes
    ----------
    exog, log_distances : the rows that were held out
    penalty : position in PENALTIES of the one that predicts log distances best
    ratios : sorted
    """

    exog: Array
    log_distances: Array
    penalty: int
    ratios: Array

    @classmethod
    def calibrate(cls, fit: Fit[Any], folds: Folds) -> "PredictionBalls":
        pairs, distances = list(folds), np.full(folds.n, np.nan)
        for rows, squares in _held_out(fit, pairs, fit.refit):
            # One distance a row: an average over folds would vary less than a new response's does.
            distances[rows] = np.sqrt(squares)
        known, exog = ~np.isnan(distances), fit.sample.block.exog
        # The floor keeps a few near-perfect fits from dominating the logs.
        floor = 0.05 * distances[known].mean() if distances[known].any() else 1.0
        logs = np.log(distances + floor)
        expected = np.full((len(logs), len(PENALTIES)), logs[known].mean() if known.any() else 0.0)
        for train, test in pairs:
            if known[train].any():
                expected[test] = _ridge(exog[train[known[train]]], logs[train[known[train]]], exog[test])
        penalty = int(np.square(expected - logs[:, None])[known].sum(axis=0).argmin())
        ratios = np.sort((distances / np.exp(expected[:, penalty]))[known])
        return cls(exog[known], logs[known], penalty, ratios)

    def radii(self, queries: Array, alpha: float) -> Array:
        """(k,), infinite if there are too few rows for this level."""
        position = math.ceil((len(self.ratios) + 1) * (1 - alpha) - 1e-9)
        if position > len(self.ratios):
            return np.full(len(queries), np.inf)
        return self.ratios[position - 1] * np.exp(
            _ridge(self.exog, self.log_distances, queries)[:, self.penalty]
        )
