"""Normal distributions, with the Wasserstein distance."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.readings import Grouped, Groups
from frechetreg.exceptions import InputError, refuse_rows
from frechetreg.spaces.euclidean import Euclidean
from frechetreg.spaces.labelled import count_axes, row_index, unlabelled
from frechetreg.spaces.matrices.algebra import group_moments
from frechetreg.spaces.matrices.covariance_correction import true_moments
from frechetreg.spaces.matrices.spd import BuresSPD
from frechetreg.spaces.product import Product


class Moments(NamedTuple):
    """Means and covariances of normal distributions, or any numbers in their shape."""

    mean: Any
    cov: Any


class Gaussian(Product, name="gaussian"):
    """Normal distributions, given as `(means, covs)` of shapes (n, d) and (n, d, d).

    The squared distance is that of the means plus the Bures one of the covariances, which may be
    singular. Results are named pairs `.mean`, `.cov`. In one dimension, give (n,) means and variances.

    Parameters
    ----------
    correct_bias : bool
        From readings, estimate each group's true covariance, free of the bias from its size. False keeps
        the sample covariance, for groups that are whole populations.

    Examples
    --------
    >>> Gaussian().mean(([0, 4], [1, 9]))
    Moments(mean=array([2.]), cov=array([[4.]]))
    """

    plot_kinds = ("ellipses",)

    def __init__(self, *, correct_bias: bool = True) -> None:
        super().__init__(Euclidean(), BuresSPD())
        self.correct_bias = correct_bias

    def __repr__(self) -> str:
        return f"Gaussian({'' if self.correct_bias else 'correct_bias=False'})"

    def describe(self) -> str:
        return (
            "Entries are the means and covariances of normal distributions, fitted in the Wasserstein metric."
        )

    def read(self, objects: Any, labels: Sequence[Hashable] | None = None) -> tuple[Self, Array]:
        (_, means), (_, covs) = self._items(objects)
        row_index([means, covs], "the means and covariances")
        means, names = unlabelled(means, 1, labels)
        covs, names = unlabelled(covs, 2, names)
        space, entries = super().read(
            (means, covs.reshape(-1, 1, 1) if covs.shape[1:] in ((), (1,)) else covs)
        )
        location, scatter = space.parts
        if location.shape[0] != scatter.shape[0]:
            raise InputError(
                f"The means have {location.shape[0]} variables and the covariances {scatter.shape[0]}. "
                "Give (means, covs) of shapes (n, d) and (n, d, d)."
            )
        location.labels = scatter.labels = space.labels = names
        return space, entries

    def as_batch(self, objects: Any) -> tuple[Any, bool]:
        (_, means), (_, covs) = self._items(objects)
        axes = count_axes(means), count_axes(covs)
        single = axes[1] == 0 or (axes[0] < 2 == axes[1] and np.shape(covs) == (np.size(means),) * 2)
        return (([means], [covs]) if single else (means, covs)), single

    def as_tuple(self, items: Iterable[Any]) -> Moments:
        return Moments(*items)

    def entry_names(self) -> list[Hashable]:
        sides = self.labels or range(self.parts[0].shape[0])
        return [*(f"mean[{side}]" for side in sides), *(f"cov{name}" for name in self.parts[1].entry_names())]

    def estimate(self, groups: Grouped) -> tuple[Moments, tuple[str, ...]]:
        if not self.correct_bias or groups.sizes.min() < 2:
            return super().estimate(groups)
        means, covariances, notes = true_moments(self.parts[1], groups)
        return Moments(means, covariances), notes

    def from_groups(self, groups: Groups) -> Moments:
        refuse_rows(
            groups.sizes < 2,
            "Gaussian() needs 2 complete readings, but there are fewer",
            "Drop or merge those groups.",
            "group",
        )
        return Moments(*group_moments(groups))
