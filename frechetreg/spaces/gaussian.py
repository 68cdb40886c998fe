"""Normal distributions, with the Wasserstein distance."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from frechetreg.arrays import Array, as_floats
from frechetreg.exceptions import InputError, refuse_rows
from frechetreg.groups import Groups
from frechetreg.spaces.bures import Bures
from frechetreg.spaces.euclidean import Euclidean
from frechetreg.spaces.matrices import group_moments
from frechetreg.spaces.product import Product


class Moments(NamedTuple):
    """Means and covariances of normal distributions, or any numbers in their shape."""

    mean: Any
    cov: Any


class Gaussian(Product):
    """Normal distributions, given as `(means, covs)` of shapes (n, d) and (n, d, d).

    The squared distance is that of the means plus the Bures one of the covariances, which may be
    singular. Results are named pairs `.mean`, `.cov`. In one dimension, give (n,) means and variances.

    Examples
    --------
    >>> Gaussian().mean(([0, 4], [1, 9]))
    Moments(mean=array([2.]), cov=array([[4.]]))
    """

    plot_kinds = ("ellipses",)

    def __init__(self) -> None:
        super().__init__(Euclidean(), Bures())

    def __repr__(self) -> str:
        return "Gaussian()"

    def describe(self) -> str:
        return (
            "Entries are the means and covariances of normal distributions, fitted in the Wasserstein metric."
        )

    def read(self, objects: Any, labels: Sequence[Hashable] | None = None) -> tuple[Self, Array]:
        space, entries = super().read(self._with_matrices(objects))
        location, scatter = space.parts
        if location.shape[0] != scatter.shape[0]:
            raise InputError(
                f"The means have {location.shape[0]} variables and the covariances {scatter.shape[0]}. "
                "Give (means, covs) of shapes (n, d) and (n, d, d)."
            )
        location.labels = scatter.labels = space.labels = labels or location.labels
        return space, entries

    def encode_like(self, objects: Any) -> Array:
        return super().encode_like(self._with_matrices(objects))

    def _with_matrices(self, objects: Any) -> tuple[Any, Any]:
        """The pair, with a column of variances as 1 × 1 matrices."""
        (_, means), (_, covs) = self._items(objects)
        cells = as_floats(list(covs) if getattr(covs, "dtype", None) == np.dtype(object) else covs, "covs")
        return means, cells.reshape(-1, 1, 1) if cells.shape[1:] in ((), (1,)) else cells

    def as_batch(self, objects: Any) -> tuple[Any, bool]:
        means, covs = (as_floats(item, "An object") for _, item in self._items(objects))
        single = covs.ndim == 0 or (covs.ndim == 2 and covs.shape == (means.size,) * 2 and means.ndim < 2)
        return ((means[None], covs[None]) if single else (means, covs)), single

    def as_tuple(self, items: Iterable[Any]) -> Moments:
        return Moments(*items)

    def entry_names(self) -> list[Hashable]:
        sides = self.labels or range(self.parts[0].shape[0])
        return [*(f"mean[{side}]" for side in sides), *(f"cov{name}" for name in self.parts[1].entry_names())]

    def from_groups(self, groups: Groups) -> Moments:
        refuse_rows(
            groups.sizes < 2,
            "Gaussian() needs 2 complete readings, but there are fewer",
            "Drop or merge those groups.",
            "group",
        )
        return Moments(*group_moments(groups))

    def resized_groups(self, groups: Groups, size: int) -> Iterator[Array]:
        means = group_moments(groups)[0]
        for covariances in self.parts[1].resized_groups(groups, size):
            yield np.hstack([means, covariances])
