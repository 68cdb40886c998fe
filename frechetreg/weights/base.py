"""What every weight rule provides. Rules see responses only as fixed coordinates."""

from abc import ABC, abstractmethod

import numpy as np

from frechetreg.arrays import Array
from frechetreg.rows import Block, Rows


class WeightRule(ABC):
    """A fitted map from a query to one signed weight for each training row."""

    #: Why `determines` can fail, to finish the sentence "Row 3 has no fit: ...".
    undetermined_reason = ""
    #: Estimates are linear functionals of one design, and in a flat space their influences stream.
    linear = False
    #: The weights depend on the predictors alone.
    ignores_responses = True

    @abstractmethod
    def weights(self, queries: Array, training: Block) -> Array:
        """(k, n) weights for (k, m) queries, each row summing to 1."""

    @abstractmethod
    def averages(self, queries: Array) -> Array:
        """(k, q) training coordinates averaged with those weights, in a new array."""

    @abstractmethod
    def refit(self, training: Rows) -> "WeightRule":
        """The rule learned from other rows, with the same tuning."""

    def determines(self, queries: Array) -> Array:
        """(k,) booleans: do the training rows settle the fit at each finite query?"""
        return np.ones(len(queries), dtype=bool)

    def functional_weights(self, functionals: Array, block: Block) -> Array:
        """(k, n) for estimates as the rule describes them: by their queries, unless it is `linear`."""
        return self.weights(functionals, block)

    def evaluate(self, functionals: Array) -> Array:
        """(k, q) their values, in coordinates."""
        return self.averages(functionals)
