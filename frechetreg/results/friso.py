"""FRiSO's path, and the results of a fit at one budget."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from frechetreg.arrays import Array, as_floats
from frechetreg.data import ModelData, Term
from frechetreg.exceptions import InputError
from frechetreg.fitting import Fit, Sample
from frechetreg.results.regularized import RegularizedResults
from frechetreg.results.regularized_recipe import friso_selector
from frechetreg.weights.friso import FrisoRule
from frechetreg.weights.friso_solver import MAX_BUDGET

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def selected_terms(data: ModelData, allowances: Array) -> list[str]:
    return [term.name for term in data.predictors.terms if allowances[term.columns[0]] > 0]


@dataclass(frozen=True, repr=False)
class FrisoPath:
    """FRiSO at k budgets, in the order given.

    Attributes
    ----------
    budgets : (k,)
    allowances : (k, m) non-negative, each row summing to its budget; a term's columns have equal ones
    objective : (k,) mean squared distance from responses to fits; in a curved space, between coordinates
    selected : for each budget, the names of the terms with an allowance
    """

    budgets: Array
    allowances: Any
    objective: Any
    selected: list[list[str]]
    terms: list[Term]

    def plot(self, *, ax: Any = None) -> "Figure":
        """Each term's share of the budget, and the objective. `ax` is as in `plot_fit`."""
        from frechetreg.plotting.tuning import plot_path

        return plot_path(self, ax)

    def __repr__(self) -> str:
        columns = {"objective": np.asarray(self.objective), "selected": map(", ".join, self.selected)}
        return f"FRiSO path\n{pd.DataFrame(columns, pd.Index(self.budgets, name='budget'))}"


def friso_path(data: ModelData, sample: Sample, budgets: Any) -> FrisoPath:
    given = np.array(as_floats(budgets, "budgets"), ndmin=1)
    if given.ndim != 1 or not len(given) or not ((given >= 0) & (given <= MAX_BUDGET)).all():
        raise InputError(f"budgets must be a list of numbers from 0 to {MAX_BUDGET:g}, such as [0.5, 1, 2].")
    ascending, order = np.unique(given, return_inverse=True)
    selector = friso_selector(sample, data.predictors.terms)
    objective, solutions = selector.solve(sample.coordinates, ascending)
    allowances = objective.by_column(np.array([solution.allowances for solution in solutions]))[order]
    values = np.array([solution.value for solution in solutions])[order]
    selected = [selected_terms(data, row) for row in allowances]
    if data.index is None:
        return FrisoPath(given, allowances, values, selected, data.predictors.terms)
    index = pd.Index(given, name="budget")
    table = pd.DataFrame(allowances, index, data.predictors.names)
    return FrisoPath(
        given, table, pd.Series(values, index, name="objective"), selected, data.predictors.terms
    )


class FrisoResults(RegularizedResults):
    """A shrunken fit that leaves some terms out altogether."""

    _fit: Fit[FrisoRule]

    @property
    def budget(self) -> float:
        """The sum of the allowances."""
        return self.tuning["budget"]

    @property
    def allowances(self) -> Any:
        """(m,) the inverse of each column's ridge penalty; 0 for a term that is left out."""
        return self._by_column(self._fit.rule.allowances.copy(), "allowance")

    @property
    def selected(self) -> list[str]:
        """Names of the terms in the fit."""
        return selected_terms(self._data, self._fit.rule.allowances)

    @property
    def converged(self) -> bool:
        return self._fit.rule.converged and super().converged
