"""Cross-validation of shrunken fits."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from frechetreg.arrays import Array, progress
from frechetreg.folds import Folds
from frechetreg.rows import Block
from frechetreg.weights.spectral import SpectralRule, Standardised
from frechetreg.weights.spectral_candidates import Blend, Candidates, FoldErrors


class Scored(Protocol):
    def squares(self, training: Standardised, test: Block) -> Array: ...


def held_out_errors(candidates: Scored, block: Block, folds: Folds) -> FoldErrors:
    pairs = list(folds)
    squares = [
        candidates.squares(Standardised.of(block.take(train)), block.take(test))
        for train, test in progress(pairs, "Tuning")
    ]
    weights = np.array([block.raw_weights[test].sum() for _, test in pairs])
    return FoldErrors(np.maximum(squares, 0) / weights[:, None], weights / weights.sum())


@dataclass(frozen=True)
class Tuned:
    """A rule, and the candidates' errors and shares. Without a choice to make, there are no errors."""

    rule: SpectralRule
    candidates: Any
    errors: FoldErrors | None
    shares: Array

    def curve(self) -> pd.DataFrame | None:
        if self.errors is None:
            return None
        return self.candidates.table().assign(cv_error=self.errors.mean, share=self.shares)


def tune(candidates: Candidates, block: Block, folds: Folds | None) -> Tuned:
    """Without folds there must be one candidate."""
    training = Standardised.of(block)
    errors = None if folds is None else held_out_errors(candidates, block, folds)
    shares = np.ones(1) if errors is None else candidates.shares(errors, training)
    return Tuned(candidates.rule(training, Blend(candidates, shares)), candidates, errors, shares)
