"""An estimator is its settings, and a way from a sample to a weight rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import pandas as pd

from frechetreg.core.folds import Folds
from frechetreg.fitting.rule import WeightRule
from frechetreg.fitting.sample import Sample


class Tuned:
    """A rule, and the search that chose it.

    Parameters
    ----------
    rule : WeightRule
    table : DataFrame, or a function that gives one, optional
        One row a candidate: its settings and its `cv_error`. It becomes the results' `cv_curve`.
    **settings
        What was chosen or given. They become the results' `tuning`.
    """

    def __init__(
        self,
        rule: WeightRule,
        table: pd.DataFrame | Callable[[], pd.DataFrame] | None = None,
        **settings: Any,
    ) -> None:
        self.rule, self._table, self.settings = rule, table, settings
        self.searched = table is not None

    @cached_property
    def table(self) -> pd.DataFrame | None:
        return self._table() if callable(self._table) else self._table


class Estimator(ABC):
    """Subclass this, usually as a dataclass of settings, and pass an instance to `FrechetModel.fit`."""

    @property
    def name(self) -> str:
        """What summaries call it."""
        return type(self).__name__.lower()

    @abstractmethod
    def fit(self, sample: Sample, folds: Folds) -> WeightRule | Tuned:
        """Learn a rule from `sample.training`. Any tuning should use `folds`: (train, test) positions."""


def is_cv(setting: Any) -> bool:
    """Whether a setting is left to cross-validation."""
    return setting is None or (isinstance(setting, str) and setting == "cv")
