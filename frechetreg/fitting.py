"""A weight rule and a space put together: fitted Fréchet means."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from frechetreg.arrays import Array, chunks, progress
from frechetreg.events import event_sizes
from frechetreg.rows import BLOCK_CELLS, Block, Rows
from frechetreg.spaces.base import MAXITER, TOL, Means, Space
from frechetreg.weights.base import WeightRule

Rule = TypeVar("Rule", bound=WeightRule, covariant=True)
Other = TypeVar("Other", bound=WeightRule)

#: With fewer queries than this, looking for repeats costs more than it saves.
MIN_QUERIES_TO_MERGE = 64
SOLVE_CELLS = 2**21
#: Numbers this close, relative to their size, differ only by rounding.
ROUNDING = 1e-14


@dataclass
class SolverLog:
    """Whether every solve so far converged, and the most iterations that one took."""

    converged: bool = True
    n_iter: int = 0


@dataclass(frozen=True)
class Sample:
    """Rows in a space, with the settings of its solver."""

    space: Space
    rows: Rows
    tol: float = TOL
    maxiter: int = MAXITER
    log: SolverLog = field(default_factory=SolverLog)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def coordinates(self) -> Rows:
        """The rows as weight rules see them."""
        if self.space.flat:
            return self.rows
        return self.block.with_points(self.space.coordinates(self.block.points))

    @property
    def block(self) -> Block:
        return self.rows.whole("This computation")

    def select(self, positions: Array) -> "Sample":
        return replace(self, rows=self.rows.select(positions))

    def fit(self, learn: Callable[[Rows], Other]) -> "Fit[Other]":
        return Fit(self, learn(self.coordinates))

    def barycentres(self, weights: Array) -> Means:
        return self.space.barycentres(self.block.points, weights, self.tol, self.maxiter)

    def record(self, means: Means) -> Array:
        """The anchors, once any trouble in finding them has been logged and reported."""
        self.log.converged &= bool(means.converged.all())
        self.log.n_iter = max(self.log.n_iter, int(means.n_iter.max(initial=0)))
        means.report()
        return means.anchors

    def outcome(self) -> SolverLog:
        """The log, with at least the Fréchet mean's solve in it."""
        if not self.space.flat:
            _ = self.mean_anchor
        return self.log

    @cached_property
    def _first_rows(self) -> Block:
        return self.rows.take(slice(2))

    @cached_property
    def mean_anchor(self) -> Array:
        """(1, P) the Fréchet mean."""
        if self.space.flat:
            offset = self._first_rows.points[:1]
            total, weight = self.rows.reduce(
                lambda block: (block.raw_weights @ (block.points - offset), block.raw_weights.sum())
            )
            return offset + total / weight
        weights = self.block.raw_weights
        return self.record(self.barycentres(weights[None] / weights.sum()))

    @cached_property
    def event_sizes(self) -> Array:
        """(dim,) how far one event lies from the other rows, in the coordinates that are mostly one value."""
        return self.space.event_sizes(self._first_rows.points[:1], event_sizes(self.rows))

    def squared_distances(self, anchors: Array, block: Block) -> Array:
        """From the block's responses to one fit, or to one each."""
        fitted = np.broadcast_to(self.space.project(anchors), block.points.shape)
        return self.space.squared_distance(fitted, block.points)

    @cached_property
    def total_squares(self) -> tuple[float, float]:
        """Weighted sum of squared distances to the Fréchet mean, and the sum of the weights."""
        mean = self.mean_anchor
        squares, weight = self.rows.reduce(
            lambda block: (block.raw_weights @ self.squared_distances(mean, block), block.raw_weights.sum())
        )
        return float(squares), float(weight)

    @cached_property
    def varies(self) -> bool:
        """Whether the responses differ by more than rounding, each number judged by its own size."""
        first = self._first_rows.points[0]

        def differs(block: Block) -> np.bool_:
            return (np.abs(block.points - first) > ROUNDING * np.abs(first)).any()

        return bool(differs(self._first_rows) or self.rows.reduce(differs)) and self.total_squares[0] > 0

    def rsquared(self, residual_squares: float) -> float:
        """For responses that don't vary, 1 if they are fitted exactly and else 0."""
        squares, weight = self.total_squares
        if self.varies:
            return float(1 - residual_squares / squares)
        # Rounding in the metric's own units: the solver's, and that of a response's last digits.
        point = self._first_rows.points[:1]
        nudged = point * (1 + ROUNDING * (2 + np.cos(np.arange(point.shape[1]))))
        return float(residual_squares <= 4 * squares + weight * self.space.squared_distance(point, nudged)[0])


@dataclass(frozen=True)
class Fit(Generic[Rule]):
    """A rule learned from a sample."""

    sample: Sample
    rule: Rule

    def anchors(self, queries: Array) -> Array:
        """(k, P) unprojected fits at (k, m) queries that the rule determines."""
        sample = self.sample
        if sample.space.flat:
            return self.rule.averages(queries)
        if not len(queries):
            return sample.block.points[:0]
        repeats = None
        if len(queries) >= MIN_QUERIES_TO_MERGE and queries.size:
            queries, repeats = np.unique(queries, axis=0, return_inverse=True)
        training = sample.coordinates.whole("A fit in a curved space")
        parts = chunks(len(queries), sample.block.points.size, SOLVE_CELLS)
        solved = [
            sample.barycentres(self.rule.weights(queries[p], training)) for p in progress(parts, "Fitting")
        ]
        means = solved[0] if len(solved) == 1 else Means.join(solved)
        if repeats is not None:
            means = Means(*(values[repeats.ravel()] for values in vars(means).values()))
        return sample.record(means)

    def solve_once(self, query: Array) -> None:
        """Try the user's solver settings at one (m,) query, so that those that stop it short warn at once."""
        sample = self.sample
        if not sample.space.flat and (sample.tol, sample.maxiter) != (TOL, MAXITER):
            self.anchors(query[None])

    def entries(self, queries: Array) -> Array:
        """(k, D) fitted objects' entries."""
        space = self.sample.space
        if not len(queries):
            return np.empty((0, len(space.entry_names())))
        parts = chunks(len(queries), int(np.prod(space.shape)), 2 * BLOCK_CELLS)
        if not space.flat or len(parts) == 1:
            return space.decode(self.anchors(queries))
        entries = np.empty((len(queries), len(space.entry_names())))
        for part in progress(parts, "Fitting"):
            entries[part] = space.decode(self.anchors(queries[part]))
        return entries

    @cached_property
    def training_anchors(self) -> Array:
        """(n, P) fits at the training rows. Kept for curved spaces, where they cost n²."""
        return self.anchors(self.sample.block.exog)

    def squared_distances(self, rows: Rows) -> Array:
        """(n,) from each of these rows' responses to its fit; NaN where the rule has none."""

        def distances(block: Block) -> list[Array]:
            known = self.rule.determines(block.exog)
            found = np.full(len(block), np.nan)
            if known.any():
                block = block if known.all() else block.take(known)
                found[known] = self.sample.squared_distances(self.anchors(block.exog), block)
            return [found]

        return np.concatenate(rows.reduce(distances))

    @cached_property
    def squared_residuals(self) -> Array:
        """(n,) squared distances from the training responses to their fits."""
        if self.sample.space.flat:
            return self.squared_distances(self.sample.rows)
        return self.sample.squared_distances(self.training_anchors, self.sample.block)

    @cached_property
    def residual_squares(self) -> float:
        """Their weighted sum."""
        if not self.sample.space.flat:
            return float(self.sample.block.raw_weights @ self.squared_residuals)
        squares = self.sample.rows.reduce(
            lambda block: block.raw_weights @ self.sample.squared_distances(self.anchors(block.exog), block)
        )
        return float(squares)

    def refit(self, positions: Array) -> "Fit[WeightRule]":
        """The same estimator on some of the rows."""
        return self.sample.select(positions).fit(self.rule.refit)
