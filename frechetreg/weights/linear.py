"""Global Fréchet regression (Petersen and Müller 2019): the weights of least squares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from frechetreg.arrays import Array
from frechetreg.rows import PILOT_ROWS, Block, Rows
from frechetreg.weights.base import WeightRule
from frechetreg.weights.design import Design, augment


@dataclass(frozen=True)
class GlobalRule(WeightRule):
    """Weights pᵢ(1 + x̃ᵢᵀ Σ⁻¹ z).

    Attributes
    ----------
    design : the predictors' basis
    offset : (q,) one observed response, subtracted so that constant responses have exactly zero slopes
    coefficients : (r, q) of the coordinates less `offset`, on the design's basis
    """

    design: Design
    offset: Array
    coefficients: Array

    undetermined_reason = "it breaks an exact relation that holds among the training predictors"

    @staticmethod
    def learn(training: Rows) -> "GlobalRule":
        """Least squares in one pass over the rows, or two if the predictors are ill-conditioned."""
        pilot = training.spaced(PILOT_ROWS)
        weights = pilot.raw_weights + np.finfo(float).tiny
        origin, offset = (weights / weights.sum()) @ pilot.exog, pilot.points[0].copy()
        tall = len(origin) < len(training)

        def products(block: Block) -> tuple[Array, Array]:
            augmented = augment(block.exog, origin)
            weighted = block.weighted(augmented).T
            return weighted @ (block.points - offset), weighted @ augmented if tall else np.zeros(())

        cross, gram = training.reduce(products)
        design = Design.learn(training, origin, gram if tall else None)
        return GlobalRule(design, offset, design.whitening.T @ cross)

    @staticmethod
    def design_of(block: Block) -> Design:
        """The predictors' basis alone, at the cost of a fit to one coordinate."""
        return GlobalRule.learn(block.with_points(block.points[:, :1])).design

    def refit(self, training: Rows) -> "GlobalRule":
        return GlobalRule.learn(training)

    @property
    def least_squares(self) -> "GlobalRule":
        """The global rule on the same rows, which the tests use whatever the estimator."""
        return self

    def explained(self, span: Array) -> float:
        """The sum of squares that an orthonormal (r, k) span of the design's basis explains."""
        effects = span.T @ self.coefficients
        return float(np.vdot(effects, effects))

    def intercept_only(self) -> "GlobalRule":
        """The rule that ignores the predictors, whose fit is the Fréchet mean."""
        design = self.design
        kept = np.arange(len(design.kept)) == 0
        constant = Design(design.origin, design.root[:1], design.whitening[:, :1], kept)
        return GlobalRule(constant, self.offset, self.least_squares.coefficients[:1])

    @cached_property
    def _augmented_coefficients(self) -> Array:
        coefficients = self.design.whitening @ self.coefficients
        coefficients[0] += self.offset
        return coefficients

    def averages(self, queries: Array) -> Array:
        return augment(queries, self.design.origin) @ self._augmented_coefficients

    def evaluate(self, functionals: Array) -> Array:
        """(k, q) values of fits or coefficients, in coordinates."""
        return functionals @ self.coefficients + self.design.mass(functionals) * self.offset

    def determines(self, queries: Array) -> Array:
        return self.design.determines(queries)

    def weights(self, queries: Array, training: Block) -> Array:
        return self.functional_weights(self.design.basis(queries), training)

    def functional_weights(self, functionals: Array, block: Block) -> Array:
        """(k, n) the weight of each of the block's rows in each functional."""
        return functionals @ block.weighted(self.design.basis(block.exog)).T

    def residuals(self, block: Block, basis: Array, columns: slice = slice(None)) -> Array:
        """(n, q) whitened least-squares residuals, given the block's `orthonormal` basis."""
        residuals = block.whitened(block.points[:, columns] - self.offset[columns])
        residuals -= basis @ self.coefficients[:, columns]
        return residuals

    def flat_influence(self, functionals: Array, block: Block, basis: Array) -> tuple[Array, Array]:
        """Derivatives of the functionals in the block's log case weights.

        They are (k, n) multipliers times (k or 1, n, q) vectors, kept apart because the product is large.
        """
        return functionals @ basis.T, self.residuals(block, basis)[None]

    def gradient_influence(
        self, functionals: Array, training: Block, basis: Array, tangents: Array
    ) -> tuple[Array, Array]:
        """The same for weighted sums of (k, n, dim) tangents that vanish at the fitted weights."""
        whitened = training.whitened(tangents)
        return functionals @ basis.T, whitened - basis @ (basis.T @ whitened)

    def resampled_weights(self, functionals: Array, training: Block, counts: Array) -> tuple[Array, Array]:
        """(b, k, n) weights when rows are repeated `counts` (b, n) times, and (b, k) which are determined."""
        basis = self.design.basis(training.exog)
        weighted = basis.T * (counts * training.raw_weights)[:, None, :]
        gram = weighted @ basis
        solved = functionals @ np.linalg.pinv(gram, rtol=1e-10, hermitian=True)
        missed = np.linalg.norm(solved @ gram - functionals, axis=2)
        return solved @ weighted, missed <= 1e-6 * np.linalg.norm(functionals, axis=1)
