"""The shrinkage estimators, tuned by cross-validation on the space's fixed coordinates."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array, progress
from frechetreg.core.folds import Folds
from frechetreg.core.rows import Block, Rows
from frechetreg.estimators.shrinkage import candidates
from frechetreg.estimators.shrinkage.candidates import Blend, Candidates, FoldErrors
from frechetreg.estimators.shrinkage.denoiser import Denoiser
from frechetreg.estimators.shrinkage.rule import SpectralRule, Standardised, in_memory, standardise
from frechetreg.exceptions import check_count, check_number
from frechetreg.fitting.estimator import Estimator, Tuned, is_cv
from frechetreg.fitting.sample import Sample


@dataclass(frozen=True)
class Spectral(Estimator):
    """Filters on the predictors' components and the cross-covariance's directions, averaged by error."""

    def fit(self, sample: Sample, folds: Folds) -> Tuned:
        rows = sample.coordinates.whole('A regularized fit other than "ridge" or "pcr"')
        training = Standardised.of(rows)
        return _blended(Denoiser.suited_to(training), training, rows, folds)


@dataclass(frozen=True)
class Ridge(Estimator):
    """`alpha` is added to the diagonal of the predictors' correlation matrix."""

    alpha: float | str = "cv"

    def fit(self, sample: Sample, folds: Folds) -> Tuned:
        training, rows = standardise(sample.coordinates), sample.coordinates
        if is_cv(self.alpha):
            return _blended(candidates.Penalties(candidates.RIDGE_PENALTIES), training, rows, folds)
        check_number("alpha", self.alpha, closed=True)
        return _blended(candidates.Penalties(np.array([self.alpha])), training, rows, None)


@dataclass(frozen=True)
class PCR(Estimator):
    """Regression on the first `n_components` principal components of the scaled predictors."""

    n_components: int | str = "cv"

    def fit(self, sample: Sample, folds: Folds) -> Tuned:
        training, rows = standardise(sample.coordinates), sample.coordinates
        if is_cv(self.n_components):
            counts = np.arange(min(len(sample) - 1, len(training.mean)) + 1)
            return _blended(candidates.PrincipalComponents(counts), training, rows, folds)
        check_count("n_components", self.n_components, 0)
        return _blended(candidates.PrincipalComponents(np.array([self.n_components])), training, rows, None)


def held_out_errors(scored: Any, rows: Rows, folds: Folds) -> FoldErrors:
    """Of candidates that have `squares`, as `Candidates` do."""
    squares, totals = [], []
    # Rows in partitions may be too many to hold every fold's positions at once.
    for pair in progress(list(folds), "Tuning") if isinstance(rows, Block) else folds:
        train, test = (in_memory(rows.select(positions)) for positions in pair)
        squares.append(scored.squares(Standardised.of(train), test))
        totals.append(test.raw_weights.sum())
    weights = np.array(totals)
    return FoldErrors(np.maximum(squares, 0) / weights[:, None], weights / weights.sum())


def tuned(rule: SpectralRule, grid: dict[str, Any], errors: FoldErrors | None, shares: Array) -> Tuned:
    """With the settings of the candidate that has the largest share."""
    best = np.unravel_index(shares.argmax(), [len(values) for values in grid.values()])
    settings = {name: np.asarray(grid[name])[at].item() for name, at in zip(grid, best, strict=True)}
    return Tuned(rule, None if errors is None else partial(_curve, grid, errors, shares), **settings)


def _curve(grid: dict[str, Any], errors: FoldErrors, shares: Array) -> pd.DataFrame:
    table = pd.MultiIndex.from_product(list(grid.values()), names=list(grid)).to_frame(index=False)
    return table.assign(cv_error=errors.mean, share=shares)


def _blended(among: Candidates, training: Standardised, rows: Rows, folds: Folds | None) -> Tuned:
    """Without folds there must be one candidate."""
    errors = None if folds is None else held_out_errors(among, rows, folds)
    shares = np.ones(1) if errors is None else among.shares(errors, training)
    return tuned(among.rule(training, Blend(among, shares)), among.grid(), errors, shares)
