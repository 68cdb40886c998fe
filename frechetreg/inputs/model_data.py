"""What a model holds once its input has been read, whether from a formula or from arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.core.readings import Grouped
from frechetreg.core.rows import Rows
from frechetreg.exceptions import InputError
from frechetreg.fitting.sample import Term
from frechetreg.spaces import Space


class Predictors(ABC):
    """Turns new data into rows of the design, as the training data was."""

    #: A name for each of the m columns, the intercept left out.
    names: list[str]
    terms: list[Term]

    @abstractmethod
    def transform(self, new: Any) -> tuple[Array, pd.Index | None]:
        """(k, m) design rows, all NaN where one is incomplete, and an index if output is to be labelled."""

    @abstractmethod
    def typical(self) -> dict[str, list[Any]]:
        """For each variable its usual value, then the values to compare it at.

        A number gives its mean, then one standard deviation either side, kept within the observed range.
        A category or a two-valued number gives its commonest level, then the others.
        """

    @abstractmethod
    def observed(self, name: str) -> tuple[Any, bool]:
        """A variable's training values, and whether the design takes any number between them."""

    def for_shrinkage(self) -> "Predictors":
        """For a fit that gives a constant column no effect, and so can predict where that column differs."""
        return self

    def frame(self, rows: list[dict[str, Any]]) -> Any:
        """Values of the variables in a form that `transform` takes."""
        return pd.DataFrame(rows)

    def at(self, rows: list[dict[str, Any]]) -> Array:
        """Design rows for made-up values of the variables; NaN where a term is undefined, as a log can be."""
        try:
            return self.transform(self.frame(rows))[0]
        except InputError:
            if len(rows) == 1:
                return np.full((1, len(self.names)), np.nan)
            return np.vstack([self.at([row]) for row in rows])


@dataclass(frozen=True)
class ModelData:
    """A model's private, validated copy of its input.

    Attributes
    ----------
    space : sized for the response
    rows : the complete rows with positive weight; under `by`, one a group
    predictors : the design's columns and terms
    index : labels of those rows, or None where input was plain arrays and so is output
    response : the response's name, for a summary
    n_dropped : rows, or under `by` groups, left out for missing values or zero weight
    align : takes a column name, or an array as long as the input was, and the argument's name for
        messages; gives one value for each of `rows`
    groups : under `by`, the readings behind each row
    in_order : False if the rows were sorted by text keys into another order than the data had
    notes : how the input was read, where a summary should say so
    """

    space: Space
    rows: Rows
    predictors: Predictors
    index: pd.Index | None
    response: str
    n_dropped: int
    align: Callable[[Any, str], Array]
    groups: Grouped | None = None
    notes: tuple[str, ...] = ()
    in_order: bool = True

    def labels(self, groups: Any) -> Any:
        """An optional `groups` argument as a label for each row, or None."""
        return None if groups is None else self.align(groups, "groups")
