"""The training rows as they would be if one variable had other values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.rows import Block, Rows
from frechetreg.exceptions import InputError, InputTypeError, SizeError, check_choice, listing
from frechetreg.inputs.columns import as_column
from frechetreg.inputs.model_data import Predictors

MAX_VALUES = 1000


class Scenarios:
    """One variable, set or moved in every row, with others set as in `at`.

    Attributes
    ----------
    observed : its values in the training rows
    levels : its levels in order, or None if it is a quantity
    """

    def __init__(self, predictors: Predictors, rows: Rows, variable: Any, at: Any) -> None:
        if not isinstance(at, Mapping | None):
            raise InputTypeError(f"at must be a dict of variables and their values, not {at!r}.")
        self.predictors, self.rows, self.name, self.at = predictors, rows, variable, dict(at or {})
        typical = predictors.typical()
        check_choice("variable", variable, typical)
        if variable in self.at:
            raise InputError(f"at sets {variable!r} itself. Choose its values with values=.")
        self.observed, smooth = predictors.observed(variable)
        self.typical, column = typical[variable], as_column(self.observed, variable)
        if column.values.ndim > 1 or column.kind == "object":
            raise InputError(f"{variable!r} holds several numbers a row. Choose a variable that holds one.")
        self._has_slope = smooth and column.kind == "number"
        self.levels: list[Any] | None = None
        if column.is_categorical or column.kind == "boolean":
            self.levels = column.factorize()[1].tolist()
        elif len(self.typical) <= 2 or (not smooth and len(self.typical) >= len(column.factorize()[1])):
            self.levels = sorted(self.typical)

    def values(self, given: Any) -> list[Any]:
        """Those given; by default the levels, or the mean and a standard deviation either side."""
        values = self.levels or sorted(set(self.typical)) if given is None else given
        values = list(values) if pd.api.types.is_list_like(values) else [values]
        if not values:
            raise InputError(f"values is empty. Give some of {self.name!r}, such as {listing(self.typical)}.")
        if len(values) > MAX_VALUES:
            raise SizeError(f"{self.name!r} has {len(values):,} values. Choose {MAX_VALUES:,} or fewer.")
        return values

    def set_to(self, value: Any) -> Rows:
        return self.predictors.counterfactual({**self.at, self.name: value}, self.rows)

    def either_side(self, share: float) -> tuple[Rows, Rows, float]:
        """The rows moved down and up along the design's derivative, and how far apart that puts the variable.

        That is about `share` of its standard deviation.
        """
        if not self._has_slope:
            raise InputError(f"The fit has no slope in {self.name!r}. Give values= to compare.")
        mean, sd = self.typical[0], np.abs(np.subtract(self.typical, self.typical[0])).max()
        # Powers of two are added exactly.
        step, reach = 2.0 ** np.round(np.log2([1e-5 * sd, share * sd / 2]))

        def slopes(step: float) -> Rows:
            # Each row steps towards the mean, so that none leaves the range where the terms are defined.
            up = self.set_to(lambda x: x + step * (x < mean))
            down = self.set_to(lambda x: x - step * (x >= mean))
            return up.paired(down, lambda a, b: replace(a, exog=(a.exog - b.exog) / step))

        def extrapolated(near: Block, far: Block) -> Block:
            if (np.abs(near.exog - far.exog).sum(axis=0) > 0.05 * np.abs(near.exog).sum(axis=0) + 1e-9).any():
                raise InputError(f"The fit jumps at some values of {self.name!r}. Give values= to compare.")
            return replace(near, exog=reach * (2 * near.exog - far.exog))

        centre, move = self.set_to(lambda x: x), slopes(step).paired(slopes(2 * step), extrapolated)
        below = centre.paired(move, lambda a, b: replace(a, exog=a.exog - b.exog))
        return below, centre.paired(move, lambda a, b: replace(a, exog=a.exog + b.exog)), 2 * reach
