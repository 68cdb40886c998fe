"""The influence of each row on a fit: its derivative in the row's log case weight (Lemmas 2.4 and 2.5)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeVar

import numpy as np

from frechetreg.arrays import Array, squared_norms
from frechetreg.fitting import Fit
from frechetreg.inference.scores import Scores
from frechetreg.rows import Block, add
from frechetreg.spaces.base import Means
from frechetreg.weights.linear import GlobalRule

Total = TypeVar("Total")
View = Literal["entries", "tangents", "coefficients"]


class Estimates(ABC):
    """k estimates that a covariance can be asked about."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, part: Any) -> Self: ...

    @property
    @abstractmethod
    def width(self) -> int:
        """About how many numbers each estimate has."""

    @property
    def in_design(self) -> Array | None:
        """(k, r) the estimates as functionals of the model's design, if they are."""
        return None

    @abstractmethod
    def scores(self, fixed_weights: bool = False) -> Scores:
        """The influence of all rows."""

    def reduce(
        self,
        kernel: Callable[[Scores], Total],
        merge: Callable[[Total, Total], Total] = add,
        fixed_weights: bool = False,
    ) -> Total:
        """`kernel` applied to the influence of blocks of rows, and merged."""
        return kernel(self.scores(fixed_weights))

    @property
    def streams(self) -> bool:
        """Does `reduce` hold only a block of rows at a time?"""
        return False

    @abstractmethod
    def resampled(self, counts: Array) -> tuple[Array, Array]:
        """(k, b, D) departures from the estimates for (b, n) row counts, and (k, b) which exist."""


@dataclass(frozen=True)
class LinearEstimates(Estimates):
    """Fits or coefficients of a global, multilabel or denoised model.

    Attributes
    ----------
    functionals : (k, r) see `Design`
    anchors : (k, P) the fits, or for coefficients their values
    view : the units of the influence
    """

    fit: Fit[GlobalRule]
    functionals: Array
    anchors: Array
    view: View = "entries"

    @classmethod
    def coefficients(cls, fit: Fit[GlobalRule], functionals: Array) -> "LinearEstimates":
        return cls(fit, functionals, fit.rule.evaluate(functionals), "coefficients")

    def __len__(self) -> int:
        return len(self.functionals)

    def __getitem__(self, part: Any) -> Self:
        return replace(self, functionals=self.functionals[part], anchors=self.anchors[part])

    @property
    def width(self) -> int:
        return self.anchors.shape[1]

    @property
    def streams(self) -> bool:
        return self.fit.sample.space.flat

    @property
    def is_linear(self) -> bool:
        """Is the influence one linear function of the functional, whatever the estimate?"""
        space = self.fit.sample.space
        return space.flat and (space.linear or self.view != "entries")

    def on_basis(self) -> Self:
        """The r estimates of which every linear one is a combination."""
        identity = np.eye(self.fit.rule.design.rank)
        return replace(self, functionals=identity, anchors=self.fit.rule.evaluate(identity))

    @property
    def in_design(self) -> Array:
        return self.functionals

    @property
    def effective_n(self) -> Array:
        """(k,) for fits, the size of a plain sample whose mean would be as precise."""
        return 1 / (squared_norms(self.functionals) * self.fit.sample.typical_weight)

    @property
    def averages(self) -> Array:
        """(k, q) the training coordinates under each estimate's weights."""
        return self.fit.rule.evaluate(self.functionals)

    def in_view(self, tangents: Array) -> Array:
        space = self.fit.sample.space
        if self.view == "entries":
            return space.differential(self.anchors, tangents)
        scale = space.coordinate_scale() if self.view == "coefficients" else 1.0
        return tangents if np.all(scale == 1) else tangents / scale

    def scores(self, fixed_weights: bool = False) -> Scores:
        return self._block_scores(
            self.fit.sample.coordinates.whole("This covariance, band or region"), fixed_weights
        )

    def reduce(
        self,
        kernel: Callable[[Scores], Total],
        merge: Callable[[Total, Total], Total] = add,
        fixed_weights: bool = False,
    ) -> Total:
        if not self.streams:
            return kernel(self.scores(fixed_weights))
        return self.fit.sample.rows.reduce(
            lambda block: kernel(self._block_scores(block, fixed_weights)), merge
        )

    def _block_scores(self, block: Block, fixed_weights: bool) -> Scores:
        rule, sample = self.fit.rule, self.fit.sample
        basis = rule.design.orthonormal(block)
        if sample.space.flat and fixed_weights:
            multipliers, vectors = self._fixed_flat_influence(block)
        elif sample.space.flat:
            multipliers, vectors = rule.flat_influence(self.functionals, block, basis)
        else:
            points = sample.block.points
            weights = rule.functional_weights(self.functionals, block)
            tangents = sample.space.log(self.anchors, points[None])
            if fixed_weights:
                multipliers, vectors = weights, tangents
            else:
                multipliers, vectors = rule.gradient_influence(self.functionals, block, basis, tangents)
            vectors = sample.space.solve_hessian(self.anchors, points, weights, vectors)
        is_global = rule.least_squares is rule and not fixed_weights
        hat = multipliers if is_global else self.functionals @ basis.T
        return Scores(multipliers, self.in_view(vectors), hat, basis, block.clusters)

    def _fixed_flat_influence(self, block: Block) -> tuple[Array, Array]:
        """wᵢ(x)(yᵢ − fit(x)) for a fit, and its derivative in x at the predictors' mean for a slope."""
        rule = self.fit.rule
        mass = rule.design.mass(self.functionals)
        is_fit = mass != 0
        at_mean = rule.design.basis(rule.design.mean[None])
        centres = np.where(is_fit, self.anchors / np.where(is_fit, mass, 1), rule.evaluate(at_mean))
        weights = rule.functional_weights(self.functionals, block)
        vectors = weights[:, :, None] * (block.points - centres[:, None])
        vectors -= rule.functional_weights(at_mean, block).T * (self.anchors * ~is_fit)[:, None]
        return np.ones(weights.shape), vectors

    def resampled_means(self, counts: Array) -> tuple[Means, Array]:
        """The b × k refits, replicate by replicate, and (b, k) which are determined."""
        sample = self.fit.sample
        training = sample.coordinates.whole("The bootstrap")
        weights, determined = self.fit.rule.resampled_weights(self.functionals, training, counts)
        if not determined.all():
            original = self.fit.rule.functional_weights(self.functionals, training)
            weights = np.where(determined[:, :, None], weights, original)
        return sample.barycentres(weights.reshape(-1, len(training))), determined

    def resampled(self, counts: Array) -> tuple[Array, Array]:
        means, determined = self.resampled_means(counts)
        refits = means.anchors.reshape(*determined.shape, -1).transpose(1, 0, 2)
        usable = determined & means.converged.reshape(determined.shape)
        return self.in_view(self.fit.sample.space.log(self.anchors, refits)), usable.T


@dataclass(frozen=True)
class Differences(Estimates):
    """Estimates less others, pair by pair; `pooled` if they are for a classical covariance."""

    first: Estimates
    second: Estimates
    pooled: bool

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, part: Any) -> Self:
        return replace(self, first=self.first[part], second=self.second[part])

    @property
    def width(self) -> int:
        return self.first.width

    @property
    def in_design(self) -> Array | None:
        first, second = self.first.in_design, self.second.in_design
        return None if first is None or second is None else first - second

    def scores(self, fixed_weights: bool = False) -> Scores:
        return self._subtract(self.first.scores(fixed_weights), self.second.scores(fixed_weights))

    def _subtract(self, first: Scores, second: Scores) -> Scores:
        return first.pooled_minus(second) if self.pooled else first.minus(second)

    def reduce(
        self,
        kernel: Callable[[Scores], Total],
        merge: Callable[[Total, Total], Total] = add,
        fixed_weights: bool = False,
    ) -> Total:
        first, second = self.first, self.second
        if not (first.streams and isinstance(first, LinearEstimates) and isinstance(second, LinearEstimates)):
            return super().reduce(kernel, merge, fixed_weights)

        def on(block: Block) -> Total:
            both = (side._block_scores(block, fixed_weights) for side in (first, second))
            return kernel(self._subtract(*both))

        return first.fit.sample.rows.reduce(on, merge)

    @property
    def streams(self) -> bool:
        return self.first.streams

    def resampled(self, counts: Array) -> tuple[Array, Array]:
        (first, first_exists), (second, second_exists) = (
            self.first.resampled(counts),
            self.second.resampled(counts),
        )
        return first - second, first_exists & second_exists


@dataclass(frozen=True)
class Mapped(Estimates):
    """A smooth function of estimates, by the delta method with a (D, S) Jacobian."""

    source: Estimates
    jacobian: Array

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, part: Any) -> Self:
        return replace(self, source=self.source[part])

    @property
    def width(self) -> int:
        return max(self.jacobian.shape)

    @property
    def in_design(self) -> Array | None:
        return self.source.in_design

    def scores(self, fixed_weights: bool = False) -> Scores:
        scores = self.source.scores(fixed_weights)
        return replace(scores, vectors=scores.vectors @ self.jacobian)

    def resampled(self, counts: Array) -> tuple[Array, Array]:
        departures, exists = self.source.resampled(counts)
        return departures @ self.jacobian, exists
