"""P-values for "these functionals are zero for every response", robust to unequal variances.

The statistic is the functionals' sum of squares. Its null distribution is that of the wild bootstrap,
found without draws, or a matched F where that has no power or would cost too much.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from frechetreg.arrays import Array, chunks, seeded, squared_norms
from frechetreg.exceptions import UnavailableError
from frechetreg.inference import reference
from frechetreg.inference.clusters import cluster_sums, collapse, merge_sums
from frechetreg.inference.covariance import Covariance
from frechetreg.inference.reference import FReference
from frechetreg.inference.resampling import resampling_pvalue, run_batches
from frechetreg.inference.scores import SATURATED
from frechetreg.inference.units import UnitScores, seam_inflation, with_units
from frechetreg.rows import BLOCK_CELLS, MAX_UNITS, Block, Rows
from frechetreg.weights.linear import GlobalRule

#: Sign flips have no power when four units hold this much of what is tested.
FEW_CARRIERS = 0.85
#: A sum of squares this far below the total is rounding.
NEGLIGIBLE = 1e-24


def few_carry(shares: Array) -> bool:
    return bool(np.sort(shares)[-4:].sum() >= FEW_CARRIERS * shares.sum())


def residual_variances(basis: Array, squares: Array) -> Array:
    """Squared residual norms (n, ...) over one minus the leverage."""
    return (squares.T / np.maximum(1 - squared_norms(basis), SATURATED)).T


class Significance(ABC):
    """Tests on a least-squares fit to flat responses. A hypothesis is an orthonormal (r, k) span."""

    def __init__(self, rule: GlobalRule, rows: Rows, covariance: Covariance) -> None:
        self.rule, self.rows, self.covariance = rule, rows, covariance

    @staticmethod
    def of(rule: GlobalRule, rows: Rows, covariance: Covariance) -> "Significance":
        return (RowSignificance if covariance.independent else UnitSignificance)(rule, rows, covariance)

    def residuals(self, block: Block) -> tuple[Array, Array]:
        """The block's orthonormal basis and whitened residuals."""
        basis = self.rule.design.orthonormal(block)
        return basis, self.rule.residuals(block, basis)

    @cached_property
    def residual_squares(self) -> float:
        rule = self.rule
        return self.rows.reduce(lambda b: np.square(rule.residuals(b, rule.design.orthonormal(b))).sum())

    def residual_root(self) -> Array:
        """R with RᵀR the residuals' matrix of sums of squares and products."""
        return self.rows.reduce(
            lambda block: self.residuals(block)[1], lambda a, b: np.linalg.qr(np.vstack([a, b]), mode="r")
        )

    @abstractmethod
    def variance_df(self, span: Array) -> float:
        """Degrees of freedom of the sandwich variance of the span's effects."""

    def pvalues(self, spans: list[Array], method: str = "analytic", **resampling: Any) -> Array:
        """One for each span; NaN where nothing in it can be tested."""
        spans = [self.covariance.blind_spots.avoided(span) for span in spans]
        pvalues = np.full(len(spans), np.nan)
        testable = [position for position, span in enumerate(spans) if span.size]
        spans = [spans[position] for position in testable]
        rounding = NEGLIGIBLE * np.vdot(self.rule.coefficients, self.rule.coefficients)
        if self.residual_squares <= rounding:
            pvalues[testable] = [self.rule.explained(span) <= rounding for span in spans]
        elif method == "analytic":
            pvalues[testable] = self._analytic(spans)
        else:
            pvalues[testable] = [self._resampled(span, method, **resampling) for span in spans]
        return pvalues

    @abstractmethod
    def _analytic(self, spans: list[Array]) -> list[float]: ...

    @abstractmethod
    def _resampled(self, span: Array, method: str, n_resamples: int, seed: Any) -> float: ...


class RowSignificance(Significance):
    """For independent rows."""

    def sampled_residuals(self, block: Block) -> Iterator[tuple[slice, Array]]:
        """The block's residuals a few columns at a time, so that a wide response is never copied whole."""
        basis = self.rule.design.orthonormal(block)
        for columns in chunks(block.points.shape[1], len(block), 2 * BLOCK_CELLS):
            yield columns, self.rule.residuals(block, basis, columns)

    @cached_property
    def _sampled(self) -> tuple[Array, Array, Array]:
        """For an even spread of rows: the basis, residuals × coefficients, and the residuals' Gram matrix."""
        block = self.rows.spaced(MAX_UNITS)
        basis = self.rule.design.orthonormal(block)
        cross, gram = np.zeros(basis.shape), np.zeros((len(block), len(block)))
        for columns, residuals in self.sampled_residuals(block):
            cross += residuals @ self.rule.coefficients[:, columns].T
            gram += residuals @ residuals.T
        return basis, cross, gram

    def dimension(self, gram: Array) -> float:
        return reference.effective_dimension(
            gram, reference.fitting_cosine(len(self.rows), self.rule.design.rank)
        )

    def reference(self, sums: Any, dimension: float) -> FReference:
        """The F reference from `f_sums` over all rows."""
        return reference.f_reference(sums, dimension, len(self.rows), self.rule.design.rank)

    def variance_df(self, span: Array) -> float:
        design = self.rule.design
        squares = self.rows.reduce(
            lambda block: np.square(squared_norms(design.orthonormal(block) @ span)).sum()
        )
        return span.shape[1] ** 2 / squares * self.covariance.df_resid / len(self.rows)

    def _analytic(self, spans: list[Array]) -> list[float]:
        basis, _, gram = self._sampled
        flip = len(self.rows) <= MAX_UNITS and not self.covariance.pooled
        by_f = {
            at: span for at, span in enumerate(spans) if not flip or few_carry(squared_norms(basis @ span))
        }
        matched = dict(zip(by_f, self._f_references(list(by_f.values()), gram), strict=True)) if by_f else {}
        # Fresh n × n arrays for each span would cost as much as the arithmetic.
        scratch = np.empty((2, *gram.shape))
        return [
            matched[at].pvalue(self.rule.explained(span))
            if at in matched
            else reference.sign_flip_pvalue(self._form(span, scratch))
            for at, span in enumerate(spans)
        ]

    def _f_references(self, spans: list[Array], gram: Array) -> list[FReference]:
        rule = self.rule
        dimension = self.dimension(gram)
        if self.covariance.pooled:
            squares, df_resid = self.residual_squares, self.covariance.df_resid
            return [reference.pooled_reference(squares, span.shape[1], dimension, df_resid) for span in spans]

        def sums(block: Block) -> tuple[Any, ...]:
            basis = rule.design.orthonormal(block)
            variances = residual_variances(basis, squared_norms(rule.residuals(block, basis)))
            return tuple(reference.f_sums(basis @ span, variances) for span in spans)

        return [self.reference(total, dimension) for total in self.rows.reduce(sums)]

    def _studentise(self, span: Array, basis: Array, squares: Array) -> tuple[Array, Array, Array, float]:
        """The tested basis and its effects, each row's weight in their variance, and the observed ratio."""
        tested, effects = basis @ span, span.T @ self.rule.coefficients
        weights = residual_variances(basis, squared_norms(tested))
        return tested, effects, weights, np.vdot(effects, effects) / (weights @ squares)

    def _form(self, span: Array, scratch: Array) -> Array:
        """Flipping the restricted residuals by signs s exceeds the observed ratio where sᵀ form s ≥ 0."""
        basis, cross, gram = self._sampled
        tested, effects, weights, ratio = self._studentise(span, basis, gram.diagonal())
        # Both factors are low-rank updates, which spares two products of n × n matrices.
        weighted = weights[:, None] * basis
        half = ratio * (weighted - basis @ (basis.T @ weighted) / 2)
        form = np.matmul(np.hstack([tested, half, basis]), np.hstack([tested, basis, half]).T, out=scratch[0])
        form[np.diag_indices_from(form)] -= ratio * weights
        half = cross @ span + tested @ (effects @ effects.T) / 2
        restricted = np.matmul(np.hstack([tested, half]), np.hstack([half, tested]).T, out=scratch[1])
        restricted += gram
        form *= restricted
        return form

    def _resampled(self, span: Array, method: str, n_resamples: int, seed: Any) -> float:
        basis, residuals = self.residuals(self.rows.whole("A resampling test"))
        tested, effects, weights, ratio = self._studentise(span, basis, squared_norms(residuals))
        restricted = residuals + tested @ effects
        norms, count, rank = squared_norms(restricted), *basis.shape
        loadings = np.hstack([basis, weights[:, None] * basis])
        overlap = basis.T @ loadings[:, rank:]
        generator = seeded(seed)

        def exceeds(batch: slice) -> Array:
            size = batch.stop - batch.start
            if method == "wild":
                moved = np.where(generator.random((size, 1, count)) < 0.5, -1, 1) * loadings.T
                squares = weights @ norms
            else:
                order = generator.random((size, count)).argsort(axis=1)
                moved, squares = loadings[order].transpose(0, 2, 1), weights[order] @ norms
            products = (moved.reshape(-1, count) @ restricted).reshape(size, 2, rank, -1)
            fitted, weighted = products[:, 0], products[:, 1]
            variance = squares + (fitted * (overlap @ fitted - 2 * weighted)).sum(axis=(1, 2))
            return np.square(span.T @ fitted).sum(axis=(1, 2)) >= ratio * variance * (1 - 1e-9)

        batches = chunks(n_resamples, 2 * rank * max(restricted.shape))
        return resampling_pvalue(np.concatenate(run_batches(exceeds, batches, None, "Resampling")))


class UnitSignificance(Significance):
    """For clusters and series: whole units are flipped."""

    @cached_property
    def _units(self) -> Rows:
        return with_units(self.covariance, self.rows)

    @cached_property
    def sums(self) -> tuple[Array, Array]:
        """For each unit, (r, r) the basis times itself and (r, q) the basis times the residuals."""
        rule = self.rule

        def products(block: Block) -> list[tuple[Array, Array]]:
            assert block.clusters is not None
            basis = rule.design.orthonormal(block)
            both = np.hstack([basis, rule.residuals(block, basis)])
            return cluster_sums(block.clusters % MAX_UNITS, basis[:, :, None] * both[:, None])

        totals = collapse(self._units.reduce(products, merge_sums))[1]
        return totals[:, :, : rule.design.rank], totals[:, :, rule.design.rank :]

    def inflation(self, span: Array) -> float:
        if self.covariance.maxlags is None:
            return 1.0
        block = self._units.whole("cov_type='HAC'")
        assert block.clusters is not None
        basis, residuals = self.residuals(block)
        return seam_inflation(basis @ span, residuals, block.clusters)

    def unit_scores(self, span: Array, cross: Array) -> tuple[UnitScores, Array]:
        """The units' influence on the span's effects, and their shares of the span."""
        overlaps = self.sums[0] @ span
        shares = np.einsum("grk,rk->g", overlaps, span)
        flat = (len(shares), -1)
        sums = (span.T @ cross).reshape(flat)
        return UnitScores.correct(sums, shares, overlaps.reshape(flat), self.inflation(span)), shares

    def variance_df(self, span: Array) -> float:
        return self.unit_scores(span, self.sums[1])[0].df

    def _analytic(self, spans: list[Array]) -> list[float]:
        pvalues = []
        for span in spans:
            scores, shares = self.unit_scores(span, self.sums[1])
            if few_carry(shares):
                pvalues.append(scores.reference().pvalue(self.rule.explained(span)))
            else:
                pvalues.append(reference.sign_flip_pvalue(self._form(span, scores)))
        return pvalues

    def _form(self, span: Array, scores: UnitScores) -> Array:
        grams, cross = self.sums
        flat = (len(grams), -1)
        restricted = cross + grams @ span @ (span.T @ self.rule.coefficients)
        effects = span.T @ restricted
        # The resampled ratios have no seams, so only the observed one keeps the inflation.
        factors = scores.factors[:, None, None] / np.sqrt(self.inflation(span))
        own, overlaps = factors * effects, factors * (span.T @ grams)
        coupling = np.einsum("gkr,gks->rs", overlaps, overlaps)
        half = coupling @ restricted / 2 - overlaps.transpose(0, 2, 1) @ own
        variance = half.reshape(flat) @ restricted.reshape(flat).T
        variance += variance.T + np.diag(squared_norms(own.reshape(flat)))
        ratio = self.rule.explained(span) / np.vdot(scores.root, scores.root)
        return effects.reshape(flat) @ effects.reshape(flat).T - ratio * variance

    def _resampled(self, span: Array, method: str, n_resamples: int, seed: Any) -> float:
        if method != "wild":
            raise UnavailableError(
                "Dependent rows cannot be permuted. Use method='wild', which flips whole units."
            )
        form = self._form(span, self.unit_scores(span, self.sums[1])[0])
        signs = seeded(seed).choice([-1.0, 1.0], (n_resamples, len(form)))
        return resampling_pvalue(np.einsum("bg,bg->b", signs @ form, signs) >= -1e-9 * np.abs(form).sum())
