"""From the arguments of `fit_regularized` to a tuned rule."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from frechetreg.data import Term
from frechetreg.exceptions import InputError, check_choice, check_count, check_number
from frechetreg.fitting import Sample
from frechetreg.folds import Folds
from frechetreg.weights.friso import Selector, tune_budget
from frechetreg.weights.friso_solver import MAX_BUDGET
from frechetreg.weights.spectral_candidates import RIDGE_PENALTIES, PrincipalComponents, Ridge
from frechetreg.weights.spectral_denoiser import Denoiser
from frechetreg.weights.spectral_search import Tuned, tune

#: The argument that fixes each method's tuning.
SETTINGS = {"spectral": None, "ridge": "alpha", "pcr": "n_components", "friso": "budget"}


def friso_selector(sample: Sample, terms: list[Term]) -> Selector:
    """FRiSO's solver for these terms, which projects its fits where the space is flat."""
    project = sample.space.project if sample.space.flat else None
    return Selector([term.columns for term in terms], project, sample.maxiter)


@dataclass(frozen=True)
class Recipe:
    """A method, and the value that fixes its tuning or None to cross-validate it."""

    method: str
    value: Any
    terms: list[Term]

    @classmethod
    def checked(cls, method: str, terms: list[Term], **settings: Any) -> "Recipe":
        check_choice("method", method, SETTINGS)
        given = {
            name: v for name, v in settings.items() if not (v is None or (isinstance(v, str) and v == "cv"))
        }
        for owner, name in SETTINGS.items():
            if name in given and owner != method:
                raise InputError(f"{name} belongs to method={owner!r}, not {method!r}. Change one of them.")
        for name, value in given.items():
            if name == "n_components":
                check_count(name, value, 0)
            else:
                check_number(name, value, 0, MAX_BUDGET if name == "budget" else np.inf, closed=True)
        return cls(method, next(iter(given.values()), None), terms)

    def tune(self, sample: Sample, folds: Folds) -> Tuned:
        block = sample.coordinates.whole("fit_regularized")
        if len(block) < 2:
            raise InputError("Only one row is left, and a regression needs at least two. Give more rows.")
        if self.method == "friso":
            return tune_budget(friso_selector(sample, self.terms), block, folds, self.value)
        fixed = None if self.value is None else np.array([self.value])
        needed = folds if fixed is None else None
        if self.method == "ridge":
            return tune(Ridge(RIDGE_PENALTIES if fixed is None else fixed), block, needed)
        if self.method == "pcr":
            counts = np.arange(min(len(block) - 1, block.exog.shape[1]) + 1)
            return tune(PrincipalComponents(counts if fixed is None else fixed), block, needed)
        return tune(Denoiser.suited_to(block), block, needed)
