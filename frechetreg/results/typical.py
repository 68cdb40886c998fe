"""The predictor values at which a summary shows fits."""

from typing import Any

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.wording import shortened, value_text
from frechetreg.fitting.rule import WeightRule
from frechetreg.inputs.model_data import Predictors

MAX_SETTINGS = 8


def typical_rows(predictors: Predictors, rule: WeightRule, move: bool) -> tuple[list[str], Array, str]:
    """Labels and design rows for typical values, then if `move` with one variable changed; and a note."""
    typical = predictors.typical()
    usual = {name: values[0] for name, values in typical.items()}
    if not usual:
        return [], np.empty((0, 0)), ""
    changes = [(name, value) for name, values in typical.items() for value in values[1:4]][
        : MAX_SETTINGS * move
    ]
    exog = predictors.at([usual, *({**usual, name: value} for name, value in changes)])
    known: Any = np.isfinite(exog).all(axis=1)
    known[known] = rule.determines(exog[known])
    labels = [
        "At typical values",
        *(f"  {shortened(name)} = {shortened(value_text(v))}" for name, v in changes),
    ]
    stated = ", ".join(f"{name} = {value_text(value)}" for name, value in list(usual.items())[:MAX_SETTINGS])
    note = f"Typical values are means and commonest levels: {stated}{', …' * (len(usual) > MAX_SETTINGS)}."
    if changes:
        note += " Each indented row changes one of them, numbers by one standard deviation."
    return np.array(labels)[known].tolist(), exog[known], note * bool(known.any())
