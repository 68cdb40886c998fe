"""Projections that reduce to a convex dual problem with one unknown for each row of the matrix."""

from collections.abc import Callable

import numpy as np

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.exceptions import ConvergenceWarning, warn

MAX_STEPS = 200

#: The dual's value (k,), its gradient (k, d), and whatever else a Newton step needs.
State = tuple[Array, ...]


def solve_dual(
    evaluate: Callable[[Array, Array], State],
    newton_step: Callable[[State], Array],
    start: Array,
    tolerance: Array,
    what: str,
) -> State:
    """Damped semismooth Newton on k problems at once; warns of any that stop short.

    `evaluate(positions, duals)` gives the state of those problems. Each stops when no entry of its
    gradient exceeds its `tolerance`.
    """
    duals, state = start.copy(), evaluate(np.arange(len(start)), start)
    values, gradients = state[:2]
    steps, lengths = np.zeros_like(duals), np.ones(len(duals))
    for attempt in range(MAX_STEPS + 1):
        live = np.flatnonzero(~(np.abs(gradients).max(axis=1) <= tolerance))
        if not len(live):
            break
        if attempt == MAX_STEPS:
            warn(
                f"The search for the nearest {what} did not converge for {len(live):,} fits. They are valid, "
                "but may not be the nearest. Predict nearer to the data.",
                ConvergenceWarning,
            )
            break
        moved = live[lengths[live] == 1]
        steps[moved] = newton_step(tuple(part[moved] for part in state))
        move = lengths[live, None] * steps[live]
        trial = evaluate(live, duals[live] + move)
        gain = values[live] - trial[0]
        # Near the solution the gain is lost in rounding, and only the gradient shows progress.
        accepted = (gain > -1e-4 * np.vecdot(gradients[live], move)) | (
            (gain > -1e-12 * np.abs(values[live]))
            & (squared_norms(trial[1]) < squared_norms(gradients[live]))
        )
        duals[live[accepted]] += move[accepted]
        for part, new in zip(state, trial, strict=True):
            part[live[accepted]] = new[accepted]
        lengths[live] = np.where(accepted, 1, lengths[live] / 2)
    return state
