"""Influences on a local polynomial fit, whose design and degrees of freedom change with the query."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from frechetreg.arrays import Array, squared_norms
from frechetreg.exceptions import check_number, warn
from frechetreg.inference import bands
from frechetreg.inference.clusters import sum_by
from frechetreg.inference.influence import Estimates, LinearEstimates, Mapped
from frechetreg.inference.sandwich import Sandwich
from frechetreg.inference.scores import Scores
from frechetreg.inference.units import UnitScores
from frechetreg.rows import MAX_UNITS, Block
from frechetreg.spaces.base import Means

#: A fit's noise cannot be measured if rows with leverage 1 carry more than this share of it.
MAX_SATURATED_SHARE = 0.001
#: Nor if one cluster carries more than this.
MAX_CLUSTER_SHARE = 0.999


class LocalScores(Scores):
    """Scores with a (k, n, p) basis: one for each estimate."""

    def one(self, position: int) -> Scores:
        return Scores(**{**vars(super().one(position)), "basis": self.basis[position]})


@dataclass(frozen=True)
class LocalEstimates(LinearEstimates):
    """Fits of a `LocalRule`, with the (k, m) queries themselves as `functionals`."""

    fit: Any

    @property
    def streams(self) -> bool:
        return False

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def in_design(self) -> None:  # type: ignore[override]
        return None

    @property
    def averages(self) -> Array:
        return self.fit.rule.averages(self.functionals)

    @cached_property
    def _support(self) -> tuple[Array, Array]:
        size, blind = np.ones(len(self)), np.ones(len(self), dtype=bool)
        clusters = self.fit.sample.block.clusters
        for part, windows in self.fit.rule.scan(self.functionals):
            shares = np.square(windows.weights)
            total = np.where(windows.determined, shares.sum(axis=1), 1)
            alone = (shares * (squared_norms(windows.basis) > 1 - 1e-6)).sum(axis=1)
            unseen = alone > MAX_SATURATED_SHARE * total
            if clusters is not None:
                unseen |= (
                    sum_by(clusters, shares.T, clusters.max() + 1).max(axis=0) > MAX_CLUSTER_SHARE * total
                )
            size[part], blind[part] = 1 / total, unseen | ~windows.determined
        return size, blind

    @property
    def effective_n(self) -> Array:
        return self._support[0]

    @property
    def blind(self) -> Array:
        """(k,) booleans: are there too few rows near the query to measure the noise?"""
        return self._support[1]

    def _block_scores(self, block: Block, fixed_weights: bool) -> Scores:
        space, points = self.fit.sample.space, self.fit.sample.block.points
        pieces = [(w.weights, w.basis, w.mass, w.determined) for _, w in self.fit.rule.scan(self.functionals)]
        weights, basis, mass, determined = map(np.concatenate, zip(*pieces, strict=True))
        root = np.sqrt(mass)
        vectors = space.log(self.anchors, points[None]) * root[:, :, None]
        vectors -= basis @ (basis.mT @ vectors)
        hat = np.divide(weights, root, out=np.zeros_like(root), where=root > 0)
        weights[~determined] = 1 / len(points)
        vectors = space.solve_hessian(self.anchors, points, weights, vectors)
        return LocalScores(hat, self.in_view(vectors), hat, basis, block.clusters)

    def resampled_means(self, counts: Array) -> tuple[Means, Array]:
        rule, sample = self.fit.rule, self.fit.sample
        weights = np.empty((len(counts), len(self), len(sample)))
        determined = np.empty(weights.shape[:2], dtype=bool)
        for row, query in enumerate(self.functionals):
            windows = rule.windows(np.tile(query, (len(counts), 1)), counts)
            determined[:, row] = windows.determined
            weights[:, row] = np.where(windows.determined[:, None], windows.weights, 1 / len(sample))
        return sample.barycentres(weights.reshape(-1, len(sample))), determined


class LocalSandwich(Sandwich):
    """Takes each fit's degrees of freedom from the rows near it."""

    @property
    def shares_df(self) -> bool:
        return False

    def blind(self, estimates: Estimates) -> Array:
        source = estimates.source if isinstance(estimates, Mapped) else estimates
        assert isinstance(source, LocalEstimates)
        if source.blind.any():
            warn(
                "Too few rows or clusters lie near some queries to measure the noise, so their errors are "
                "NaN. Widen the bandwidth, or stay within the data."
            )
        return source.blind

    def radii(self, tangents: Estimates, alpha: float) -> Array:
        check_number("alpha", alpha, 0, 1)
        radii = np.full(len(tangents), np.nan)
        for row, one in self._one_by_one(tangents, ~self.blind(tangents)):
            noise = bands.Noise.of(one, self.covariance)
            squares = squared_norms(noise.root)
            largest = noise.root[np.argsort(squares)[-MAX_UNITS:]]
            match = UnitScores(largest, np.ones(len(largest)), noise.df).reference()
            radii[row] = np.sqrt(match._replace(mean=squares.sum()).quantile(alpha))
        return radii
