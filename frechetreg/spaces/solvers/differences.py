"""Derivatives of a user's own maps, whose units and offsets are unknown."""

from collections.abc import Callable

import numpy as np

from frechetreg.core.arrays import Array

STEPS = 10.0 ** np.arange(-18, 13, 2)


def jacobians(function: Callable[[Array], Array], k: int, dim: int) -> Array:
    """(k, dim, D) derivatives at 0 of a function from (k, dim, dim) moves to (k × dim, D) values.

    Central differences are taken with ever longer steps, and each derivative is the one that agrees best with
    the next. A direction's step stops growing once the function bends over it.
    """
    steps = np.zeros((k, dim, 1))
    best, errors, previous, bent = np.zeros(()), np.array(0.1), np.zeros(()), np.zeros(steps.shape, bool)
    for step in STEPS:
        steps[~bent] = step
        with np.errstate(all="ignore"):
            ahead, behind = (function(side * np.eye(dim)).reshape(k, dim, -1) for side in (steps, -steps))
            slopes = (ahead - behind) / (2 * steps)
            error = np.where(bent, np.inf, np.abs(previous / slopes - 1))
            # Both estimates may round alike, so their agreement counts only above the shorter one's rounding.
            error += 100 * np.finfo(float).eps * np.abs(ahead / (ahead - behind))
        best, errors = np.where(error < errors, previous, best), np.fmin(error, errors)
        bent |= ((errors < 1e-5) & ~(error < 1e-2)).any(axis=2, keepdims=True)
        if bent.all():
            break
        previous = slopes
    return best
