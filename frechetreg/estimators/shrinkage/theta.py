"""What a shrunken fit keeps of each direction."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array


class RegularizedTheta:
    """The directions of the cross-covariance, after the predictors have been whitened and filtered.

    Attributes
    ----------
    singular_values : each direction's strength, descending; its square is the variance that it explains
    shares : how much of each direction the fit keeps, from 0 to 1
    retained : booleans, set where that is more than half
    rank : how many are retained
    effective_rank : the sum of the shares
    """

    def __init__(self, rule: Any, scale: Array | float, by_slope: Callable[[Array], Any]) -> None:
        self._rule, self._scale, self._by_slope = rule, scale, by_slope
        components = rule.components
        passed, basis = np.linalg.eigh(rule.smoother)
        passed[passed < 1e-14 * passed.max(initial=0)] = 0
        filtered = (basis * np.sqrt(passed)).T @ components.cross
        left, strengths, _ = np.linalg.svd(filtered, full_matrices=False)
        # A direction is shrunk twice: by the filter on the components that it lies in, then by the cuts.
        shares = (passed @ left**2).clip(0, 1) * rule.kept[: len(strengths)]
        self.singular_values = strengths
        self.shares = np.where(strengths > 1e-7 * strengths.max(initial=0), shares, 0)
        self.retained = self.shares > 0.5
        self.rank, self.effective_rank = int(self.retained.sum()), float(self.shares.sum())

    @cached_property
    def matrix(self) -> Any:
        """(m, q) the slopes that the filter leaves: those of `params`, or else of the fixed coordinates."""
        return self._by_slope(self._rule.coefficients()[1:] / self._scale)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row a direction."""
        columns = {"singular value": self.singular_values, "share": self.shares, "retained": self.retained}
        return pd.DataFrame(columns, index=pd.RangeIndex(1, len(self.shares) + 1, name="direction"))

    @cached_property
    def components(self) -> pd.DataFrame:
        """One row a principal component of the scaled predictors: its variance, and the share passed."""
        passed = self._rule.smoother.diagonal()
        columns = {"variance": self._rule.components.strengths**2, "share": passed}
        return pd.DataFrame(columns, index=pd.RangeIndex(1, len(passed) + 1, name="component"))

    def __repr__(self) -> str:
        return f"Effective rank {self.effective_rank:.2f} of {len(self.shares)}\n{self.table}"
