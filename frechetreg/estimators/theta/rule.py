"""The paper's multilabel and denoised estimators: global weights plus a cross term through Θ."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from frechetreg.core.arrays import Array, check_size
from frechetreg.core.rows import Block, Rows
from frechetreg.estimators.theta.cross_covariance import CrossTermDerivative, Spectrum
from frechetreg.fitting.least_squares import GlobalRule
from frechetreg.fitting.scores import Scores


@dataclass(frozen=True)
class ThetaRule(GlobalRule):
    """Weights pᵢ(1 + x̃ᵢᵀ Σ⁻¹ z + x̃ᵢᵀ Θ ỹᵢ), divided by their sum.

    Attributes
    ----------
    base : the global rule on the same rows
    spectrum : Θ
    shifts : (rank, q) Σ pᵢ (x̃ᵢᵀuₖ)(ỹᵢᵀvₖ) ỹᵢ for each direction k
    """

    base: GlobalRule
    spectrum: Spectrum
    shifts: Array
    training: Rows = field(repr=False)

    ignores_responses = False

    @classmethod
    def on(cls, base: GlobalRule, spectrum: Spectrum, training: Rows) -> "ThetaRule":
        """The rule for a global fit and its Θ."""

        def shifts(block: Block) -> Array:
            products, centred = _direction_products(base, spectrum, block)
            return block.weighted(products).T @ centred / base.design.total_weight

        unshifted = cls(
            base.design, base.offset, base.effects, base, spectrum, training.reduce(shifts), training
        )
        return unshifted.with_spectrum(spectrum)

    def with_spectrum(self, spectrum: Spectrum) -> "ThetaRule":
        """The rule for another threshold on the same directions, with no pass over the rows."""
        total = spectrum.total
        shift = spectrum.values[: len(self.shifts)] @ self.shifts / total
        coefficients = self.base.effects / total
        coefficients[0] = self.base.effects[0] + self.design.root[0, 0] * shift
        return replace(self, effects=coefficients, spectrum=spectrum)

    def refit(self, training: Rows) -> "ThetaRule":
        base = GlobalRule.learn(training)
        spectrum = Spectrum.learn(base, training, self.spectrum.eps).keeping(self.spectrum.retained.sum())
        return ThetaRule.on(base, spectrum, training)

    @property
    def least_squares(self) -> GlobalRule:
        return self.base

    def _cross_weights(self, block: Block) -> Array:
        products = _direction_products(self.base, self.spectrum, block)[0]
        return block.weighted(products) @ self.spectrum.values[: len(self.shifts)] / self.design.total_weight

    def functional_weights(self, functionals: Array, block: Block) -> Array:
        cross = self.design.mass(functionals) * self._cross_weights(block)
        return (self.base.functional_weights(functionals, block) + cross) / self.spectrum.total

    @cached_property
    def _derivative(self) -> CrossTermDerivative:
        return CrossTermDerivative(self.spectrum, self.base, self.training)

    def _responses_and_one(self, block: Block) -> Array:
        """The vectors whose cross-weighted sums are the fit's numerator and denominator."""
        return np.column_stack([block.points - self._derivative.centre, np.ones(len(block))])

    def _check_derivative_size(self, dimension: int) -> None:
        remedy = "Use cov_type='bootstrap', or fewer coordinates."
        check_size("The derivative of Θ", (self._derivative.width, dimension), remedy)

    @cached_property
    def _flat_totals(self) -> Array:
        self._check_derivative_size(len(self.offset))
        return self.training.reduce(
            lambda block: self._derivative.totals(block, self._responses_and_one(block))
        )

    def flat_influences(self, functionals: Array, block: Block) -> Scores:
        change = self._derivative.apply(block, self._responses_and_one(block), self._flat_totals)
        mass = self.design.mass(functionals)
        centred_values = self.evaluate(functionals) - mass * self._derivative.centre
        cross = mass[:, None] * change[:, :-1] - change[:, -1:] * centred_values[:, None]
        return self._combined(self.base.flat_influences(functionals, block), cross, block)

    def influences(self, functionals: Array, training: Block, tangents: Array) -> Scores:
        self._check_derivative_size(tangents.shape[2])
        cross = np.stack(
            [
                self._derivative.apply(training, one, self._derivative.totals(training, one))
                for one in tangents
            ]
        )
        return self._combined(self.base.influences(functionals, training, tangents), cross, training)

    def _combined(self, linear: Scores, cross: Array, block: Block) -> Scores:
        product = linear.product() + block.weighted(cross) / self.design.total_weight
        return linear.with_product(product / self.spectrum.total, linear.hat / self.spectrum.total)

    def resampled_weights(self, functionals: Array, training: Block, counts: Array) -> tuple[Array, Array]:
        weights, determined = self.base.resampled_weights(functionals, training, counts)
        for replicate, count in zip(weights, counts, strict=True):
            resample = replace(training, weights=count * training.raw_weights)
            rule = self.refit(resample)
            replicate += self.design.mass(functionals) * rule._cross_weights(resample)
            replicate /= rule.spectrum.total
        return weights, determined


def _direction_products(base: GlobalRule, spectrum: Spectrum, block: Block) -> tuple[Array, Array]:
    """(n, rank) products (x̃ᵢᵀuₖ)(ỹᵢᵀvₖ), and the centred coordinates."""
    rank, mean = spectrum.numerical_rank, base.design.mean
    centred = block.points - base.averages(mean[None])
    return ((block.exog - mean) @ spectrum.left[:, :rank]) * (centred @ spectrum.right[:, :rank]), centred
