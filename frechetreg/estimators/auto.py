"""The estimator that predicts best."""

from dataclasses import dataclass

import pandas as pd

from frechetreg.core.folds import Folds
from frechetreg.estimators.knn import KNN
from frechetreg.estimators.shrinkage.estimators import Spectral
from frechetreg.fitting.estimator import Estimator, Tuned
from frechetreg.fitting.fit import Fit
from frechetreg.fitting.sample import Sample


@dataclass(frozen=True)
class Auto(Estimator):
    """The linear denoiser or nearest neighbours, whichever has the less held-out error once tuned."""

    def fit(self, sample: Sample, folds: Folds) -> Tuned:
        members: list[Estimator] = [Spectral(), KNN()]
        tuned = [Fit.by(member, sample, folds) for member in members]
        errors = [fit.tuning.table["cv_error"].min() for fit in tuned]
        table = pd.DataFrame({"estimator": [member.name for member in members], "cv_error": errors})
        best = tuned[table["cv_error"].argmin()]
        return Tuned(best.rule, table, estimator=best.estimator.name)
