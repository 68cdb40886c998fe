"""Term tests from distances alone (McArdle and Anderson 2001), in n² steps and for unequal spreads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.core.rows import Block
from frechetreg.fitting.least_squares import GlobalRule
from frechetreg.fitting.scores import Scores
from frechetreg.inference.hypotheses import Hypothesis, TermTests
from frechetreg.inference.influence import Estimates
from frechetreg.inference.reference import PairSums
from frechetreg.inference.resampling import N_RESAMPLES
from frechetreg.inference.significance import MAX_UNITS, RowSignificance


@dataclass(frozen=True)
class _GowerRule(GlobalRule):
    """Stands in for the fit to coordinates: each row's one "point" is the length of its residual.

    `products` is Bᵀ G B, for the design's orthonormal basis B and Gower's centred matrix G.
    """

    products: Array

    def explained(self, span: Array) -> float:
        return max(float(np.vdot(span, self.products @ span)), 0.0)

    def flat_influences(self, functionals: Array, block: Block) -> Scores:
        basis = self.design.orthonormal(block)
        return Scores(functionals @ basis.T, block.points[None], basis, block.roots)


class _GowerSignificance(RowSignificance):
    """The matched F needs only the residuals' lengths, and the sum of their squared inner products."""

    pairs: PairSums

    def _match(self, effects: Estimates, parts: list[slice], of_rows: Any, by_entry: bool) -> tuple[Any, Any]:
        make, (_, *others) = super()._match(effects, parts, of_rows, by_entry)
        return make, (self.pairs, *others)


class DistanceTests(TermTests):
    """Where the matched F is used, this spares the eigenvectors of an n × n matrix."""

    @cached_property
    def squares(self) -> Array:
        space: Any = self.fit.sample.space
        return space.squares_among(self.fit.sample.block.points)

    def pvalues(
        self,
        hypotheses: list[Hypothesis],
        method: str = "analytic",
        n_resamples: int = N_RESAMPLES,
        seed: Any = 0,
    ) -> Array:
        if method != "analytic" or not self.covariance.independent or len(self.fit.sample) <= MAX_UNITS:
            return super().pvalues(hypotheses, method, n_resamples, seed)
        return self._from_gower.pvalues(list(map(self._span, hypotheses)))

    @cached_property
    def _from_gower(self) -> RowSignificance:
        block, design = self.fit.sample.block, self.fit.rule.design
        basis = design.orthonormal(block)
        # Projecting off the intercept centres −D²/2, so G itself is never formed.
        gram = self.squares * (-0.5 if block.roots is None else -0.5 * block.roots * block.roots.T)
        fitted = gram @ basis
        products = basis.T @ fitted
        half = fitted - basis @ products / 2
        gram -= np.hstack([basis, half]) @ np.hstack([half, basis]).T
        squares = np.maximum(gram.diagonal(), 0)
        rule = _GowerRule(design, np.zeros(1), np.sqrt(np.abs(products.diagonal()))[:, None], products)
        tests = _GowerSignificance(rule, replace(block, points=np.sqrt(squares)[:, None]), self.covariance)
        tests.pairs = PairSums(gram, squares.sum(), squares.sum(), squares @ squares)
        return tests
