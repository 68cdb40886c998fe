"""Coefficients of a fit in a flat space, with their errors."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.entries import Entries
from frechetreg.fitting.fit import Fit
from frechetreg.fitting.least_squares import GlobalRule
from frechetreg.inference.influence import Fits, Mapped
from frechetreg.inference.sandwich import Errors, Sandwich
from frechetreg.results.tidy import columns_of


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

    def of_functionals(self, functionals: Array) -> Fits:
        values, fixed_weights = self.fit.rule.evaluate(functionals), self.sandwich.covariance.fixed_weights
        return Fits(self.fit, functionals, values, "coefficients", fixed_weights)

    def combinations(self, matrix: Array) -> Fits:
        """The (k, p) combinations of terms, for every response."""
        return self.of_functionals(matrix @ self.fit.rule.design.coefficient_functionals)

    def values(self, estimates: Fits) -> Array:
        return estimates.anchors / self.space.coordinate_scale()

    @cached_property
    def estimates(self) -> Fits:
        return self.of_functionals(self.fit.rule.design.coefficient_functionals)

    @cached_property
    def params(self) -> Array:
        return self.fit.rule.coefficients() / self.space.coordinate_scale()

    @cached_property
    def errors(self) -> Errors:
        return Errors(
            *(np.where(self.aliased[:, None], np.nan, part) for part in self.sandwich.errors(self.estimates))
        )

    def of_entries(self, entries: Entries) -> tuple[Array, Errors]:
        """(p, s) coefficients of some coordinates, and their errors."""
        if entries.exact:
            return self.params[:, entries.nearest], columns_of(self.errors, entries.nearest)
        se, df = self.sandwich.errors(Mapped(self.estimates, entries.of, len(entries.names)))
        return entries.of(self.params), Errors(np.where(self.aliased[:, None], np.nan, se), df)

    def band(self, alpha: float, seed: int) -> tuple[Array, Array]:
        half_width = self.sandwich.band(self.estimates, self.errors, alpha, seed) * self.errors.se
        return self.params - half_width, self.params + half_width

    def covariance(self) -> Array:
        """(q·p, q·p), response-major."""
        return self.sandwich.joint(self.estimates, self.errors)
