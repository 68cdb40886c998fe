"""Rows to predict at."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array


@dataclass(frozen=True)
class Queries:
    """Design rows for the queries that have a fit, booleans that say which those are, and labels for all."""

    exog: Array
    known: Array
    index: pd.Index | None

    def spread(self, values: Array) -> Array:
        """Values for the known queries, with NaN rows in the others' places."""
        if len(values) == len(self.known):
            return values
        everywhere = np.full((len(self.known), *values.shape[1:]), np.nan)
        everywhere[self.known] = values
        return everywhere

    def labelled(self, values: Array, columns: Any) -> Any:
        """(k, ·) values, spread, as a frame if the queries have labels."""
        values = self.spread(values)
        return values if self.index is None else pd.DataFrame(values, self.index, columns)
