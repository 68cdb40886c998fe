"""Complementary-pairs stability selection (Shah and Samworth 2013) on FRiSO's path."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array, progress, seeded
from frechetreg.estimators.friso.estimator import BUDGETS, ROUGH_TOL
from frechetreg.estimators.friso.objective import Objective
from frechetreg.estimators.friso.solver import MAX_BUDGET, follow_path
from frechetreg.estimators.shrinkage.rule import Standardised
from frechetreg.exceptions import InputError, check_count, check_number
from frechetreg.fitting.sample import Sample

#: By default each half picks as many terms as keeps the error bound within this.
DEFAULT_BOUND = 1.0
MIN_UNITS = 6


@dataclass(frozen=True, repr=False)
class StabilitySelection:
    """Terms that FRiSO picks in most halves of the data.

    Attributes
    ----------
    probabilities : Series, the share of halves that picked each term
    selected : names of the terms whose share reaches `threshold`
    error_bound : on the expected number of selected terms that halves pick no more often than the average
        term, which is how noise is picked
    n_terms : how many terms a half picked, on average
    """

    probabilities: pd.Series
    selected: list[str]
    threshold: float
    error_bound: float
    n_terms: float

    def __repr__(self) -> str:
        table = pd.DataFrame({"probability": self.probabilities})
        table["selected"] = table.index.isin(self.selected)
        return (
            f"Stability selection at {self.threshold:g}: {len(self.selected)} of {len(table)} terms, with at "
            f"most {self.error_bound:.2g} false ones expected\n{table}"
        )


def error_bound(picked: float, count: int, threshold: float, n_pairs: int) -> float:
    """For halves that pick `picked` of `count` terms: the bound for unimodal counts where it applies."""
    share, step = picked / count, 1 / (2 * n_pairs)
    factor = 1 / (2 * threshold - 1)
    if share**2 <= 1 / 3 and threshold > 0.75:
        factor = min(factor, 4 * (1 - threshold + step) / (1 + 2 * step))
    elif share**2 <= 1 / 3 and threshold > 0.5 + max(2 * step, min(share**2, step + 0.75 * share**2)):
        factor = min(factor, 1 / (2 * (2 * threshold - 1 - step)))
    return min(factor * picked * share, count)


def _pick(objective: Objective, n_terms: int | None, budget: float | None) -> Array:
    """(terms,) booleans: those in at this budget, or the first `n_terms` to enter."""
    for solution in follow_path(objective, BUDGETS if budget is None else [budget], ROUGH_TOL):
        allowances = solution.allowances
        if n_terms is not None and np.count_nonzero(allowances) >= min(n_terms, objective.usable.sum()):
            break
    picked = allowances > 0
    picked[np.argsort(-allowances, kind="stable")[n_terms or len(picked) :]] = False
    return picked


def select_stable(
    sample: Sample,
    n_terms: int | None,
    budget: float | None,
    threshold: float,
    n_pairs: int,
    groups: Array | None,
    seed: Any,
) -> StabilitySelection:
    check_number("threshold", threshold, 0.5, 1, closed=True)
    check_count("n_pairs", n_pairs, 1)
    if threshold == 0.5:
        raise InputError("threshold must be above 0.5, or nothing bounds the error. Try 0.9.")
    if n_terms is not None and budget is not None:
        raise InputError("n_terms and budget both say how much each half picks. Give one of them.")
    block, terms = sample.training, sample.terms
    columns = [term.columns for term in terms]
    count = int(Objective(Standardised.of(block), columns).usable.sum())
    if count < 2:
        raise InputError("Stability selection compares terms, so it needs two that vary. Use fit().anova().")
    if budget is not None:
        check_number("budget", budget, 0, MAX_BUDGET)
    elif n_terms is None:
        within = (k for k in range(1, count) if error_bound(k, count, threshold, n_pairs) <= DEFAULT_BOUND)
        n_terms = max(within, default=1)
    else:
        check_count("n_terms", n_terms, 1)

    units = np.arange(len(block)) if groups is None else pd.factorize(groups)[0]
    n_units = units.max() + 1
    if n_units < MIN_UNITS:
        raise InputError(
            f"Stability selection halves the data, so it needs {MIN_UNITS} rows or groups or more."
        )
    generator, picks = seeded(seed), np.zeros(len(terms))
    for _ in progress(range(n_pairs), "Stability selection"):
        sides = (generator.permutation(n_units) // (n_units // 2))[units]
        for side in (0, 1):
            picks += _pick(Objective(Standardised.of(block.take(sides == side)), columns), n_terms, budget)

    probabilities = pd.Series(picks / (2 * n_pairs), [term.name for term in terms], name="probability")
    picked = float(probabilities.sum())
    selected = list(probabilities.index[probabilities >= threshold])
    bound = error_bound(picked, count, threshold, n_pairs)
    return StabilitySelection(probabilities, selected, threshold, bound, picked)
