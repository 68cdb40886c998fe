"""Means, spreads and ranges that merge across partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.inputs.typical import around, commoner_first


@dataclass(frozen=True)
class Moments:
    """Of n values, or of each column of n rows. `squares` sums the squared departures from the mean."""

    n: int
    mean: Any
    squares: Any
    low: Any
    high: Any
    n_low: Any
    n_high: Any

    @classmethod
    def of(cls, values: Array) -> "Moments":
        mean, low, high = values.mean(axis=0), values.min(axis=0), values.max(axis=0)
        squares = np.square(values - mean).sum(axis=0)
        return cls(
            len(values), mean, squares, low, high, (values == low).sum(axis=0), (values == high).sum(axis=0)
        )

    @classmethod
    def join(cls, *parts: "Moments") -> "Moments":
        n, origin = sum(part.n for part in parts), parts[0].mean
        mean = origin + sum(part.n * (part.mean - origin) for part in parts) / n
        low, high = (
            np.min([part.low for part in parts], axis=0),
            np.max([part.high for part in parts], axis=0),
        )
        return cls(
            n,
            mean,
            sum(part.squares_about(mean) for part in parts),
            low,
            high,
            sum(part.n_low * (part.low == low) for part in parts),
            sum(part.n_high * (part.high == high) for part in parts),
        )

    def squares_about(self, centre: Any) -> Any:
        return self.squares + self.n * np.square(self.mean - centre)

    def columns(self) -> Sequence["Moments"]:
        return [Moments(self.n, *each) for each in zip(*list(vars(self).values())[1:], strict=True)]

    def typical(self) -> list[Any]:
        """What `typical_numbers` gives for the values themselves."""
        low, high = float(self.low), float(self.high)
        if low == high:
            return [low]
        if self.n_low + self.n_high == self.n:
            return commoner_first(low, high, self.n_low, self.n_high)
        return around(float(self.mean), float(np.sqrt(self.squares / (self.n - 1))), low, high)
