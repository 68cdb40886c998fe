"""What spaces of symmetric matrices share."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.readings import Grouped, Groups
from frechetreg.exceptions import InputError, refuse_rows
from frechetreg.spaces.base import Space
from frechetreg.spaces.matrices.algebra import as_matrices, as_rows, diagonals
from frechetreg.spaces.matrices.checks import check_definite, check_semidefinite, check_symmetric, singular
from frechetreg.spaces.matrices.covariance_correction import group_moments, true_moments
from frechetreg.spaces.presentation import Plots
from frechetreg.spaces.samples import naming, read_vector_samples


class SymmetricMatrices(Space):
    """What spaces of (n, d, d) symmetric matrices share."""

    object_ndim: ClassVar[int] = 2
    #: The diagonal is the same in every object.
    fixed_diagonal: ClassVar[bool] = False
    #: What to do about matrices that come without their diagonal.
    diagonal_remedy: ClassVar[str]

    def read(self, objects: Any, labels: Sequence[Hashable] | None = None) -> tuple[Self, Array]:
        space, entries = super().read(objects, labels)
        # Matrices that lack only their diagonal would else be dropped as incomplete.
        if entries.shape[1] > 1 and not np.isfinite(entries[:, 0]).all():
            finite = np.isfinite(as_matrices(entries))
            if count := np.count_nonzero(finite.any(axis=(1, 2)) & ~diagonals(finite).any(axis=1)):
                raise InputError(
                    f"The diagonal is NaN or infinite in {count:,} of the matrices. {self.diagonal_remedy}"
                )
        return space, entries

    def distinct_entries(self) -> Array:
        """The upper triangle, in the order of `numpy.triu_indices`."""
        return np.flatnonzero(np.triu(np.ones(self.shape), self.fixed_diagonal and self.shape[0] > 1))


class CovarianceMatrices(SymmetricMatrices):
    """What spaces of covariance matrices share. List it before `FlatSpace` or `Manifold`."""

    diagonal_remedy = (
        "For correlations, set it to 1 and use space='correlation'. If they are Fisher's z, "
        "apply np.tanh first."
    )
    #: Singular matrices are outside the space.
    definite: ClassVar[bool] = False
    #: The metric averages variances as this power of them, or as logarithms for 0.
    exponent: float = 1
    correct_bias = True

    def plots(self) -> Plots:
        from frechetreg.spaces.matrices.plots import ellipses, heatmaps

        return {"heatmaps": heatmaps, "ellipses": ellipses} if self.shape[0] > 1 else {}

    def encode(self, entries: Array) -> Array:
        return as_rows(self.validated(entries)).copy()

    def validated(self, entries: Array) -> Array:
        """(n, d, d) symmetric matrices, perhaps a view of the entries. Invalid ones are refused by row."""
        matrices = check_symmetric(as_matrices(entries))
        (check_definite if self.definite else check_semidefinite)(matrices)
        return matrices

    def interval(self, anchors: Array, half_width: Array) -> tuple[Array, Array]:
        """The delta method on the entries, with variances on the log scale."""
        centre = self.decode(anchors.copy())
        lower, upper = centre - half_width, centre + half_width
        diagonal = np.s_[:, :: as_matrices(centre).shape[-1] + 1]
        variance, reach = np.maximum(centre[diagonal], 0), half_width[diagonal]
        ratio = reach / np.maximum(variance, 1e-3 * reach + np.finfo(float).tiny)
        lower[diagonal] = variance * np.exp(-ratio)
        # Where a variance can be 0 the log scale has no upper edge, so its stretch is capped.
        capped = np.clip(ratio, 1e-300, 200 if self.definite else 2)
        upper[diagonal] = variance + reach * np.expm1(capped) / capped
        return lower, upper

    def from_samples(self, samples: Any, weights: Any = None) -> Array:
        """The matrices behind samples of any sizes, such as each subject's time series, as `by=` finds them.

        Parameters
        ----------
        samples : sequence or dict of n tables, each (size, d)
            Named columns are matched by name. Incomplete readings are left out.
        weights : sequence or dict of n (size,) arrays, optional
            A weight for each reading. Only their ratios within a sample count.

        Returns
        -------
        (n, d, d) array
        """
        groups, index = read_vector_samples(samples, weights, None)
        with naming(index):
            return self.estimate(groups)[0]

    def estimate(self, groups: Grouped) -> tuple[Any, tuple[str, ...]]:
        return true_moments(self, groups)[1:] if self.correct_bias else super().estimate(groups)

    def unbiased(self, covariances: Array, dof: Any) -> Array:
        """Objects that average to the true one, for usable sample covariances of normal readings."""
        return covariances

    def from_groups(self, groups: Groups) -> Array:
        return self.from_covariances(self.usable_moments(groups)[1])

    def usable_moments(self, groups: Groups) -> tuple[Array, Array]:
        """Each group's means and sample covariance. Groups that give no object are refused."""
        width = groups.readings.shape[1]
        fewest = self.fewest_readings(width)
        other = " or use metric='frobenius', 'power' or 'bures'" if fewest > 2 else ""
        refuse_rows(
            groups.sizes < fewest,
            f"{self!r} needs {fewest} complete readings of {width} variables, but there are fewer",
            f"Drop or merge those groups{other}.",
            "group",
        )
        means, covariances = group_moments(groups)
        refuse_rows(
            self.unusable(covariances),
            f"{self!r} cannot use readings that are constant{' or collinear' if self.definite else ''}",
            f"Drop those groups or that variable{other}.",
            "group",
        )
        return means, covariances

    def fewest_readings(self, width: int) -> int:
        """The smallest group that can give an object, for `width` variables."""
        return width + 1 if self.definite else 2

    def unusable(self, covariances: Array) -> Array:
        """(G,) whether each sample covariance gives no object of this space."""
        return singular(covariances) if self.definite else np.zeros(len(covariances), dtype=bool)

    def from_covariances(self, covariances: Array) -> Array:
        """Objects for usable sample covariances."""
        return covariances
