"""FRiSO's weights, and the choice of its budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, progress
from frechetreg.core.folds import Folds
from frechetreg.core.rows import Block, Rows
from frechetreg.estimators.friso.objective import Objective, Projection
from frechetreg.estimators.friso.solver import MAX_BUDGET, Solution, follow_path
from frechetreg.estimators.shrinkage.candidates import FoldErrors, Penalties
from frechetreg.estimators.shrinkage.estimators import held_out_errors, tuned
from frechetreg.estimators.shrinkage.findings import MAX_TERMS, ShrinkageFindings
from frechetreg.estimators.shrinkage.rule import SpectralRule, Standardised
from frechetreg.exceptions import ConvergenceWarning, check_number, listing, warn
from frechetreg.fitting.estimator import Estimator, Tuned, is_cv
from frechetreg.fitting.sample import Sample, Term

BUDGETS = np.append(0, 2.0 ** np.arange(-6, np.log2(MAX_BUDGET)))
#: With each allowance this many times the inverse of the weakest component's variance, nothing is shrunk.
BUDGET_MARGIN = 200
#: Once more terms than this are selected, the search ends at the first budget past the best.
MANY_TERMS = 50
#: Enough to rank budgets, or to tell which terms are in.
ROUGH_TOL = 1e-5


@dataclass(frozen=True)
class Selector:
    """The terms' columns, the projection onto a flat space, and the solver's limit."""

    terms: Sequence[Sequence[int]]
    project: Projection | None
    maxiter: int

    @classmethod
    def of(cls, sample: Sample) -> "Selector":
        project = sample.space.project if sample.space.flat else None
        return cls([term.columns for term in sample.terms], project, sample.maxiter)

    def solve(self, training: Rows, budgets: Array) -> tuple[Objective, list[Solution]]:
        """One solution for each of the ascending budgets."""
        objective = Objective(Standardised.of(training.whole("FRiSO")), self.terms, self.project)
        solutions = list(follow_path(objective, budgets, maxiter=self.maxiter))
        if short := [budget for budget, one in zip(budgets, solutions, strict=True) if not one.converged]:
            warn(f"FRiSO did not converge for budget {listing(short)}. Raise maxiter.", ConvergenceWarning)
        return objective, solutions


def selected_terms(terms: Sequence[Term], allowances: Array) -> list[str]:
    return [term.name for term in terms if allowances[term.columns[0]] > 0]


class FrisoFindings(ShrinkageFindings):
    """The further attributes of a fit that leaves some terms out altogether."""

    @property
    def budget(self) -> float:
        """The sum of the allowances."""
        return float(self.rule.tuning.budget)

    @property
    def allowances(self) -> Any:
        """(m,) the inverse of each column's ridge penalty; 0 for a term that is left out."""
        return self.results.by_column(self.rule.allowances, "allowance")

    @property
    def selected(self) -> list[str]:
        """Names of the terms in the fit."""
        return selected_terms(self.results.fit.sample.terms, self.rule.allowances)

    def summary_notes(self) -> Iterator[str]:
        yield from super().summary_notes()
        selected, count = self.selected, len(self.results.fit.sample.terms)
        where = "" if self.results.space.flat else ", on fixed coordinates,"
        which = f": {listing(selected, MAX_TERMS)}. To screen out noise, use stability_selection()"
        yield f"FRiSO{where} selected {len(selected)} of {count} terms{which if selected else ''}."


@dataclass(frozen=True)
class FrisoRule(SpectralRule):
    """Also holds each column's (m,) allowance, and whether the search for them converged."""

    allowances: Array
    converged: bool

    findings = FrisoFindings


@dataclass(frozen=True)
class Budget:
    selector: Selector
    budget: float

    def learn(self, training: Rows) -> FrisoRule:
        objective, (solution,) = self.selector.solve(training, np.array([self.budget]))
        ridge = SpectralRule.uncut(objective.components, objective.transfer(solution.allowances), self)
        allowances = objective.by_column(solution.allowances)
        return FrisoRule(**vars(ridge), allowances=allowances, converged=solution.converged)


def _held_out_path(objective: Objective, budgets: Array, test: Block) -> Iterator[tuple[Any, Any]]:
    """For each ascending budget, the test rows' unprojected squared errors, and how many terms are in."""
    components = objective.components
    exog = test.whitened(components.standardised(test.exog))
    points = test.whitened(test.points - components.centre)
    for solution in follow_path(objective, budgets, ROUGH_TOL):
        errors = exog @ objective.slopes(solution.allowances, components.cross) - points
        yield np.vdot(errors, errors), np.count_nonzero(solution.allowances)


def _searched(terms: Sequence[Sequence[int]], block: Block, folds: Folds) -> tuple[Array, FoldErrors]:
    """Budgets that select many terms are costly, so they are scored only while they might win."""
    strengths = Standardised.of(block).components.strengths
    budgets = BUDGETS[BUDGET_MARGIN * len(strengths) / strengths.min(initial=1) ** 2 >= BUDGETS]
    paths, weights, squares = [], [], []
    for train, test in folds:
        objective = Objective(Standardised.of(block.take(train)), terms)
        paths.append(_held_out_path(objective, budgets, block.take(test)))
        weights.append(block.raw_weights[test].sum())
    # The path ends at least squares. If that does better, the error falls again somewhere on the way.
    limit = cache(lambda: held_out_errors(Penalties(np.zeros(1)), block, folds).mean[0] * sum(weights))
    for _ in progress(range(len(budgets)), "Tuning"):
        errors, sizes = np.transpose([next(path) for path in paths])
        squares.append(errors)
        least = np.sum(squares, axis=1).min()
        if sizes.min() > MANY_TERMS and errors.sum() > least and least <= limit():
            break
    totals = np.array(weights)
    return budgets[: len(squares)], FoldErrors((squares / totals).T, totals / totals.sum())


@dataclass(frozen=True)
class Friso(Estimator):
    """Ridge with a penalty for each term, the inverse of its allowance. The allowances sum to `budget`."""

    budget: float | str = "cv"

    def fit(self, sample: Sample, folds: Folds) -> Tuned:
        selector, block = Selector.of(sample), sample.training
        if is_cv(self.budget):
            budgets, errors = _searched(selector.terms, block, folds)
            rule = Budget(selector, budgets[errors.mean.argmin()]).learn(block)
            found = tuned(rule, {"budget": budgets}, errors, errors.best())
        else:
            check_number("budget", self.budget, 0, MAX_BUDGET, closed=True)
            rule = Budget(selector, float(self.budget)).learn(block)
            found = Tuned(rule, budget=float(self.budget))
        sample.log.converged &= rule.converged
        return found
