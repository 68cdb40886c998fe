"""Coefficients of a fit in a flat space, with their errors."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from frechetreg.arrays import Array
from frechetreg.fitting import Fit
from frechetreg.inference.influence import LinearEstimates
from frechetreg.inference.sandwich import Sandwich
from frechetreg.weights.linear import GlobalRule


def t_ratio(effects: Array, se: Array) -> Array:
    """NaN for 0/0, as a constant response gives."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return effects / se


@dataclass(frozen=True)
class Coefficients:
    """(p, q) terms × responses, NaN for aliased terms."""

    fit: Fit[GlobalRule]
    sandwich: Sandwich
    terms: list[str]

    @property
    def space(self) -> Any:
        return self.fit.sample.space

    @cached_property
    def responses(self) -> list[Hashable]:
        return self.space.coordinate_names()

    @property
    def aliased(self) -> Array:
        return ~self.fit.rule.design.kept

    def combinations(self, matrix: Array) -> LinearEstimates:
        """The (k, p) combinations of terms, for every response."""
        return LinearEstimates.coefficients(self.fit, matrix @ self.fit.rule.design.coefficient_functionals)

    def values(self, estimates: LinearEstimates) -> Array:
        return estimates.anchors / self.space.coordinate_scale()

    @cached_property
    def estimates(self) -> LinearEstimates:
        return LinearEstimates.coefficients(self.fit, self.fit.rule.design.coefficient_functionals)

    def _without_aliased(self, values: Array) -> Array:
        values[self.aliased] = np.nan
        return values

    @cached_property
    def params(self) -> Array:
        return self._without_aliased(self.values(self.estimates))

    @cached_property
    def se(self) -> Array:
        return self._without_aliased(self.sandwich.standard_errors(self.estimates))

    def pvalues(self, tvalues: Array) -> Array:
        return 2 * scipy.special.stdtr(self.sandwich.covariance.df, -np.abs(tvalues))

    def band(self, alpha: float, seed: int) -> tuple[Array, Array]:
        se, critical = self.sandwich.band(self.estimates, self.se, alpha, seed)
        return self.params - critical * se, self.params + critical * se

    def covariance(self) -> Array:
        """(q·p, q·p), response-major."""
        covariance = self.sandwich.joint(self.estimates)
        aliased = np.tile(self.aliased, self.estimates.width)
        covariance[aliased] = covariance[:, aliased] = np.nan
        return covariance
