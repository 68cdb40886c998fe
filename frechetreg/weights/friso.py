"""FRiSO's weights, and the choice of its budget by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from frechetreg.arrays import Array, squared_norms
from frechetreg.exceptions import ConvergenceWarning, listing, warn
from frechetreg.folds import Folds
from frechetreg.rows import Block, Rows
from frechetreg.weights.friso_objective import Objective, Projection
from frechetreg.weights.friso_solver import MAX_BUDGET, Solution, follow_path
from frechetreg.weights.spectral import SpectralRule, Standardised, standardise
from frechetreg.weights.spectral_search import Tuned, held_out_errors

BUDGETS = np.append(0, 2.0 ** np.arange(-6, np.log2(MAX_BUDGET)))
#: With each allowance this many times the inverse of the weakest component's variance, nothing is shrunk.
BUDGET_MARGIN = 200
#: Enough to rank budgets, or to tell which terms are in.
ROUGH_TOL = 1e-5


@dataclass(frozen=True)
class Selector:
    """The terms' columns, the projection onto a flat space, and the solver's limit."""

    terms: Sequence[Sequence[int]]
    project: Projection | None
    maxiter: int

    def solve(self, training: Rows, budgets: Array) -> tuple[Objective, list[Solution]]:
        """One solution for each of the ascending budgets."""
        objective = Objective(standardise(training), self.terms, self.project)
        solutions = list(follow_path(objective, budgets, maxiter=self.maxiter))
        if short := [budget for budget, one in zip(budgets, solutions, strict=True) if not one.converged]:
            warn(f"FRiSO did not converge for budget {listing(short)}. Raise maxiter.", ConvergenceWarning)
        return objective, solutions


@dataclass(frozen=True)
class FrisoRule(SpectralRule):
    """Also holds each column's (m,) allowance, and whether the search for them converged."""

    allowances: Array
    converged: bool


@dataclass(frozen=True)
class Budget:
    selector: Selector
    budget: float

    def learn(self, training: Rows) -> FrisoRule:
        objective, (solution,) = self.selector.solve(training, np.array([self.budget]))
        ridge = SpectralRule.uncut(objective.components, objective.transfer(solution.allowances), self)
        allowances = objective.by_column(solution.allowances)
        return FrisoRule(**vars(ridge), allowances=allowances, converged=solution.converged)


@dataclass(frozen=True)
class Budgets:
    """Ascending candidates, scored on unprojected coordinates."""

    terms: Sequence[Sequence[int]]
    budgets: Array

    def table(self) -> pd.DataFrame:
        return pd.DataFrame({"budget": self.budgets})

    def squares(self, training: Standardised, test: Block) -> Array:
        objective = Objective(training, self.terms)
        components = objective.components
        exog = test.whitened(components.standardised(test.exog))
        points = test.whitened(test.points - components.centre)
        fits = (
            np.linalg.multi_dot([exog, objective.transfer(solution.allowances), components.cross])
            for solution in follow_path(objective, self.budgets, ROUGH_TOL)
        )
        return np.array([squared_norms(fitted - points).sum() for fitted in fits])


def tune_budget(selector: Selector, block: Block, folds: Folds, budget: float | None) -> Tuned:
    """The fit at this budget, or without one at the budget of least held-out error."""
    if budget is not None:
        given = Budgets(selector.terms, np.array([float(budget)]))
        return Tuned(Budget(selector, budget).learn(block), given, None, np.ones(1))
    strengths = Objective(Standardised.of(block), selector.terms).components.strengths
    most = BUDGET_MARGIN * len(strengths) / strengths.min(initial=1) ** 2
    candidates = Budgets(selector.terms, BUDGETS[most >= BUDGETS])
    errors = held_out_errors(candidates, block, folds)
    rule = Budget(selector, candidates.budgets[errors.mean.argmin()]).learn(block)
    return Tuned(rule, candidates, errors, errors.best())
