"""P-values for "these functionals are zero for every response", robust to unequal variances.

The statistic is the functionals' sum of squares over its variance. Its null distribution is that of the wild
bootstrap, found without draws, or a matched F where that has no power or would cost too much.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, chunks, seeded, squared_norms, starts_of
from frechetreg.core.rows import BLOCK_CELLS, Rows
from frechetreg.exceptions import UnavailableError, listing
from frechetreg.fitting import scores
from frechetreg.fitting.fit import Fit
from frechetreg.fitting.least_squares import GlobalRule
from frechetreg.fitting.sample import Sample
from frechetreg.fitting.scores import SATURATED, Scores
from frechetreg.inference import moderation, reference
from frechetreg.inference.covariance import Covariance
from frechetreg.inference.dependence import Clusters, Independent
from frechetreg.inference.influence import Estimates, Fits
from frechetreg.inference.permutation import blocked_pvalue
from frechetreg.inference.reference import FReference, PairSums
from frechetreg.inference.resampling import resampling_pvalue, run_batches
from frechetreg.inference.units import ClusterUnits, RowUnits, satterthwaite
from frechetreg.spaces import Euclidean

#: Sign flips are for at most this many rows or clusters.
MAX_UNITS = 500
#: They have no power when four units hold this much of what is tested.
FEW_CARRIERS = 0.85
#: A sum of squares this far below the total is rounding.
NEGLIGIBLE = 1e-24


def few_carry(shares: Array) -> bool:
    return bool(np.sort(shares)[-4:].sum() >= FEW_CARRIERS * shares.sum())


class Significance(ABC):
    """Tests on a least-squares fit to flat responses. A hypothesis is an orthonormal (r, k) span."""

    def __init__(self, rule: GlobalRule, rows: Rows, covariance: Covariance) -> None:
        self.rule, self.rows, self.covariance = rule, rows, covariance

    @staticmethod
    def of(rule: GlobalRule, rows: Rows, covariance: Covariance) -> "Significance":
        return (RowSignificance if covariance.independent else ClusterSignificance)(rule, rows, covariance)

    def estimates(self, span: Array) -> Fits:
        """The span's functionals as estimates."""
        fit = Fit(Sample(Euclidean(), self.rows), self.rule)
        return Fits(fit, span.T, self.rule.evaluate(span.T), "tangents")

    @property
    def residuals(self) -> Fits:
        """An estimate that is only there for its scores' basis and residuals."""
        return self.estimates(np.eye(self.rule.design.rank, 1))

    @cached_property
    def _survey(self) -> tuple[Array, Array]:
        covariance = self.covariance
        dependence = covariance.dependence if covariance.clustered else Independent()
        own, squares = dependence.sums(
            self.residuals,
            lambda units: [units.own_directions()],
            lambda rows: squared_norms(rows.raw.vectors[0].T),
        )
        return squares, np.vstack(own)[: 0 if covariance.pooled else None]

    @property
    def residual_squares(self) -> Array:
        """(q,) for each response."""
        return self._survey[0]

    @property
    def untestable(self) -> Array:
        """(b, r) orthonormal functionals that one row or cluster settles alone, whose noise nothing shows."""
        return self._survey[1]

    def _testable(self, span: Array) -> Array:
        if not len(self.untestable) or not span.size:
            return span
        _, overlap, rotation = np.linalg.svd(self.untestable @ span)
        return span @ rotation[np.count_nonzero(overlap > 1e-7) :].T

    def why_untestable(self, index: Any) -> str:
        """The warning for errors that are NaN, which names rows by their labels if there is an index."""
        design = self.rule.design
        leverages = self.rows.reduce(lambda block: [1 - squared_norms(design.orthonormal(block)) < SATURATED])
        rows = np.flatnonzero(np.concatenate(leverages))
        if not len(rows):
            return (
                "One cluster alone settles part of the design, as its own dummy does, so errors that rest on "
                "that part are NaN. The other errors stand."
            )
        return (
            f"Row {listing(rows if index is None else index[rows])} has leverage 1, so errors that rest on "
            "it cannot be estimated and are NaN. Look for a rare level or an extreme value."
        )

    def pvalues(self, spans: list[Array], method: str = "analytic", **resampling: Any) -> Array:
        """One for each span; NaN where nothing in it can be tested."""
        if method != "analytic" and not self.covariance.dependence.plain:
            raise UnavailableError(
                f"Resampling cannot follow a {self.covariance.dependence.name} design. Use method='analytic'."
            )
        spans = list(map(self._testable, spans))
        pvalues = np.full(len(spans), np.nan)
        testable = [position for position, span in enumerate(spans) if span.size]
        spans = [spans[position] for position in testable]
        rounding = NEGLIGIBLE * np.vdot(self.rule.effects, self.rule.effects)
        if not spans or self.residual_squares.sum() <= rounding:
            pvalues[testable] = [self.rule.explained(span) <= rounding for span in spans]
            return pvalues
        widths = [span.shape[1] for span in spans]
        parts = [slice(start, start + width) for start, width in zip(starts_of(widths), widths, strict=True)]
        pooled = self.covariance.pooled and method == "analytic"
        matches = self.references(self.estimates(np.hstack(spans)), parts, pooled)[0]
        dependence = self.covariance.dependence
        flips = not pooled and dependence.plain and dependence.n_units <= MAX_UNITS
        for position, span, match in zip(testable, spans, matches, strict=True):
            ratio = self.rule.explained(span) / match.mean
            if (
                method == "permutation"
                and (block := self.rows.whole("A permutation test")).clusters is not None
            ):
                pvalues[position] = blocked_pvalue(self.rule, block, span, 1, **resampling)
            elif method != "analytic":
                pvalues[position] = self._resampled(span, ratio, method, **resampling)
            elif flips and not match.noisy and not few_carry(self._shares(span)):
                pvalues[position] = reference.sign_flip_pvalue(self._form(span, ratio))
            else:
                pvalues[position] = match.pvalue(self.rule.explained(span))
        return pvalues

    def references(
        self, effects: Estimates, parts: list[slice], pooled: bool, by_entry: bool = False
    ) -> tuple[list[FReference], Any]:
        """For the sum of squares of each part of some effects; and if `by_entry`, their (k, D) variances."""
        count, df_resid = len(self.rows), self.covariance.df_resid

        def of_rows(rows: RowUnits) -> tuple[Any, ...]:
            # The sum of squares is moderated like one estimate, whose residuals are the rows' norms.
            raw, shares = rows.raw, np.array([rows.shares[part].sum(axis=0) for part in parts])
            norms = RowUnits(
                Scores(np.sqrt(shares), squared_norms(raw.vectors)[..., None] ** 0.5, raw.basis, raw.roots)
            )
            return PairSums.of(raw.vectors[0]), moderation.Pooled.of(norms), norms.carriers()[:2]

        make, (pairs, sums, carriers) = self._match(effects, parts, of_rows, by_entry)
        # Fitting puts this mean squared cosine between the residuals of different rows.
        dimension = pairs.dimension((count - df_resid) / (df_resid * (count - 1)))
        matches, variances = make(dimension)
        if pooled:
            tested = sums[0].weights[:, 0]
            each = zip(sums[0].variance[:, 0], tested * dimension, strict=True)
            return [FReference(mean, df_num, df_resid * dimension) for mean, df_num in each], variances
        information = moderation.information(sums, satterthwaite(*carriers)[:, None], dimension)
        means = moderation.towards_pooled(np.array(matches)[:, :1], sums, information)[:, 0]
        return [match._replace(mean=mean) for match, mean in zip(matches, means, strict=True)], variances

    @abstractmethod
    def _match(self, effects: Estimates, parts: list[slice], of_rows: Any, by_entry: bool) -> tuple[Any, Any]:
        """In one pass: unmoderated `references`, given the residuals' dimension; and `of_rows` summed."""

    @abstractmethod
    def _shares(self, span: Array) -> Array:
        """How much of the span each unit holds."""

    @abstractmethod
    def _form(self, span: Array, ratio: float) -> Array:
        """Flipping the restricted residuals by signs s gives more than `ratio` where sᵀ form s ≥ 0."""

    @abstractmethod
    def _resampled(self, span: Array, ratio: float, method: str, n_resamples: int, seed: Any) -> float: ...


class RowSignificance(Significance):
    """For independent rows."""

    def _match(self, effects: Estimates, parts: list[slice], of_rows: Any, by_entry: bool) -> tuple[Any, Any]:
        def of_units(rows: RowUnits) -> tuple[Any, Any]:
            variances = squared_norms(rows.raw.vectors[0]) / rows.slack
            sums = tuple(reference.row_sums(rows.raw.hat[part].T, variances) for part in parts)
            return sums, scores.variances(rows.corrected) if by_entry else 0

        (sums, variances), by_row = Independent().sums(effects, of_units, of_rows)
        size = len(self.rows), self.rule.design.rank
        return lambda d: ([reference.row_reference(one, d, *size) for one in sums], variances), by_row

    @cached_property
    def _products(self) -> tuple[RowUnits, Array, Array]:
        """The rows' leverages, residuals × coefficients, and the residuals' Gram matrix."""
        block = self.rows.take(slice(None))
        basis = self.rule.design.orthonormal(block)
        cross, gram = np.zeros(basis.shape), np.zeros((len(block), len(block)))
        # A few columns at a time, so that a wide response is never copied whole.
        for columns in chunks(block.points.shape[1], len(block), 2 * BLOCK_CELLS):
            residuals = self.rule.residuals(block, basis, columns)
            cross += residuals @ self.rule.effects[:, columns].T
            gram += residuals @ residuals.T
        return RowUnits(Scores(basis.T, cross[None], basis)), cross, gram

    @cached_property
    def _scratch(self) -> Array:
        """Fresh n × n arrays for each span would cost as much as the arithmetic."""
        return np.empty((2, len(self.rows), len(self.rows)))

    def _shares(self, span: Array) -> Array:
        return squared_norms(self._products[0].raw.basis @ span)

    def _form(self, span: Array, ratio: float) -> Array:
        (rows, cross, gram), scratch = self._products, self._scratch
        basis, effects = rows.raw.basis, span.T @ self.rule.effects
        tested, weights = basis @ span, self._shares(span) / rows.slack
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

    def _resampled(self, span: Array, ratio: float, method: str, n_resamples: int, seed: Any) -> float:
        rows = RowUnits(self.residuals.scores_of(self.rows.whole("A resampling test")))
        basis, tested = rows.raw.basis, rows.raw.basis @ span
        weights = squared_norms(tested) / rows.slack
        restricted = rows.raw.vectors[0] + tested @ (span.T @ self.rule.effects)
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


class ClusterSignificance(Significance):
    """For clusters, and stretches of a series: each is flipped whole."""

    def _match(self, effects: Estimates, parts: list[slice], of_rows: Any, by_entry: bool) -> tuple[Any, Any]:
        *found, by_row = reference.unit_references(effects, parts, self.covariance.dependence, of_rows)
        return lambda _: found, by_row

    @cached_property
    def _clusters(self) -> list[ClusterUnits]:
        dependence = self.covariance.dependence
        assert isinstance(dependence, Clusters)
        return dependence.merged(MAX_UNITS).sums(self.residuals, lambda units: [units.compressed()])[0]

    def _shares(self, span: Array) -> Array:
        return np.concatenate([np.square(units.basis @ span).sum(axis=(1, 2)) for units in self._clusters])

    def _form(self, span: Array, ratio: float) -> Array:
        order = np.argsort(np.concatenate([units.codes for units in self._clusters]))
        fitted, coupling, kernels = span @ (span.T @ self.rule.effects), 0, []
        for units in self._clusters:
            # A cluster adds eᵀ kernel e to the variance, for its residuals e.
            adjusted = units.adjusted(units.basis @ span)
            kernels.append(adjusted @ adjusted.mT)
            coupling += np.tensordot(units.basis, kernels[-1] @ units.basis, ((0, 1), (0, 1)))
        form = np.zeros((len(order), len(order)))
        for columns in chunks(fitted.shape[1], len(order) * len(span), 2**19):
            pieces = []
            for units, kernel in zip(self._clusters, kernels, strict=True):
                restricted = units.vectors[0, :, :, columns] + units.basis @ fitted[:, columns]
                weighted = kernel @ restricted
                own = np.einsum("gmq,gmq->g", restricted, weighted)
                pieces.append((units.basis.mT @ restricted, units.basis.mT @ weighted, own))
            sums, weighted, own = map(np.concatenate, zip(*pieces, strict=True))
            # The refit to the flipped residuals takes from each cluster's in proportion to all the sums.
            half = (span @ (span.T @ sums) - ratio * (coupling @ sums)) / 2 + ratio * weighted
            form += np.tensordot(half, sums, ((1, 2), (1, 2))) - np.diag(ratio * own / 2)
        return (form + form.T)[np.ix_(order, order)]

    def _resampled(self, span: Array, ratio: float, method: str, n_resamples: int, seed: Any) -> float:
        if method != "wild":
            raise UnavailableError(
                "A series cannot be permuted. Use method='wild', which flips whole stretches."
            )
        form = self._form(span, ratio)
        signs = seeded(seed).choice([-1.0, 1.0], (n_resamples, len(form)))
        return resampling_pvalue(np.einsum("bg,bg->b", signs @ form, signs) >= -1e-9 * np.abs(form).sum())
