"""The shrinkage estimators, tuned by cross-validation on the space's fixed coordinates."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array, progress
from frechetreg.core.folds import Folds
from frechetreg.core.rows import Block
from frechetreg.estimators.shrinkage import candidates
from frechetreg.estimators.shrinkage.candidates import Blend, Candidates, FoldErrors
from frechetreg.estimators.shrinkage.denoiser import Denoiser
from frechetreg.estimators.shrinkage.rule import SpectralRule, Standardised
from frechetreg.exceptions import check_count, check_number
from frechetreg.fitting.estimator import Estimator, Tuned, is_cv
from frechetreg.fitting.sample import Sample


@dataclass(frozen=True)
class Spectral(Estimator):
    """Filters on the predictors' components and the cross-covariance's directions, averaged by error."""

    def fit(self, sample: Sample, folds: Folds) -> Tuned:
        return _blended(Denoiser.suited_to(sample.training), sample.training, folds)


@dataclass(frozen=True)
class Ridge(Estimator):
    """`alpha` is added to the diagonal of the predictors' correlation matrix."""

    alpha: float | str = "cv"

    def fit(self, sample: Sample, folds: Folds) -> Tuned:
        if is_cv(self.alpha):
            return _blended(candidates.Penalties(candidates.RIDGE_PENALTIES), sample.training, folds)
        check_number("alpha", self.alpha, closed=True)
        return _blended(candidates.Penalties(np.array([self.alpha])), sample.training, None)


@dataclass(frozen=True)
class PCR(Estimator):
    """Regression on the first `n_components` principal components of the scaled predictors."""

    n_components: int | str = "cv"

    def fit(self, sample: Sample, folds: Folds) -> Tuned:
        if is_cv(self.n_components):
            counts = np.arange(min(len(sample) - 1, sample.training.exog.shape[1]) + 1)
            return _blended(candidates.PrincipalComponents(counts), sample.training, folds)
        check_count("n_components", self.n_components, 0)
        return _blended(candidates.PrincipalComponents(np.array([self.n_components])), sample.training, None)


def held_out_errors(scored: Any, block: Block, folds: Folds) -> FoldErrors:
    """Of candidates that have `squares`, as `Candidates` do."""
    pairs = list(folds)
    squares = [
        scored.squares(Standardised.of(block.take(train)), block.take(test))
        for train, test in progress(pairs, "Tuning")
    ]
    weights = np.array([block.raw_weights[test].sum() for _, test in pairs])
    return FoldErrors(np.maximum(squares, 0) / weights[:, None], weights / weights.sum())


def tuned(rule: SpectralRule, scored: Any, errors: FoldErrors | None, shares: Array) -> Tuned:
    """With the settings of the candidate that has the largest share."""
    grid = scored.grid()
    best = np.unravel_index(shares.argmax(), [len(values) for values in grid.values()])
    settings = {name: np.asarray(grid[name])[at].item() for name, at in zip(grid, best, strict=True)}
    return Tuned(rule, None if errors is None else partial(_curve, grid, errors, shares), **settings)


def _curve(grid: dict[str, Any], errors: FoldErrors, shares: Array) -> pd.DataFrame:
    table = pd.MultiIndex.from_product(list(grid.values()), names=list(grid)).to_frame(index=False)
    return table.assign(cv_error=errors.mean, share=shares)


def _blended(among: Candidates, block: Block, folds: Folds | None) -> Tuned:
    """Without folds there must be one candidate."""
    training = Standardised.of(block)
    errors = None if folds is None else held_out_errors(among, block, folds)
    shares = np.ones(1) if errors is None else among.shares(errors, training)
    return tuned(among.rule(training, Blend(among, shares)), among, errors, shares)
