"""Θ, the thresholded inverse of the cross-covariance (the paper's Algorithm 2), and its derivative."""

from dataclasses import dataclass, replace

import numpy as np

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.core.rows import PILOT_ROWS, Block, Rows
from frechetreg.fitting.least_squares import GlobalRule

DEFAULT_EPS = 1e-8


@dataclass(frozen=True)
class Spectrum:
    """The thin SVD C = left diag(sigma) rightᵀ, and which directions Θ retains.

    Attributes
    ----------
    left, right : (m, s) and (q, s), s = min(m, q)
    sigma : (s,) descending, exactly 0 where zero to rounding
    retained : (s,) booleans
    tau, eps : the threshold on 1/σ, and what is added to every direction
    """

    left: Array
    sigma: Array
    right: Array
    retained: Array
    tau: float
    eps: float

    @classmethod
    def learn(cls, rule: GlobalRule, training: Rows, eps: float | None) -> "Spectrum":
        """With every non-zero direction retained."""
        design = rule.design
        cross = design.root[1:, 1:].T @ rule.effects[1:] / design.total_weight
        left, sigma, right = np.linalg.svd(cross, full_matrices=False)
        # A constant response leaves no rounding, however large it is.
        response_size = np.sqrt(squared_norms(training.spaced(PILOT_ROWS).points * cross.any(axis=0)).mean())
        scale = max(np.linalg.norm(design.sd) * response_size, sigma.max(initial=0))
        sigma[sigma <= max(16, *cross.shape) * np.finfo(float).eps * scale] = 0
        if eps is None:
            eps = DEFAULT_EPS / sigma[0] if sigma.any() else 0.0
        return cls(left, sigma, right.T, sigma > 0, 0.0, eps)

    @property
    def numerical_rank(self) -> int:
        return int(np.count_nonzero(self.sigma))

    @property
    def inverse(self) -> Array:
        """1/σ, and 0 where σ is."""
        return np.divide(1, self.sigma, out=np.zeros_like(self.sigma), where=self.sigma > 0)

    @property
    def values(self) -> Array:
        """Θ's singular values."""
        return self.inverse * self.retained + self.eps

    @property
    def total(self) -> float:
        """What Θ's weights sum to before they are divided: 1 + the rank retained, and a little for ε."""
        return 1 + self.values @ self.sigma

    def thresholded(self, tau: float) -> "Spectrum":
        """Retaining the directions with 1/σ ≥ tau."""
        return replace(self, retained=(self.sigma > 0) & (self.inverse >= tau), tau=tau)

    def keeping(self, count: int) -> "Spectrum":
        """Retaining the `count` largest 1/σ, as a threshold would."""
        first = max(self.numerical_rank - count, 0)
        retained = (self.sigma > 0) & (np.arange(len(self.sigma)) >= first)
        return replace(self, retained=retained, tau=float(self.inverse[retained].min(initial=np.inf)))


class CrossTermDerivative:
    """How Σ pᵢ cᵢ gᵢ, with cᵢ = x̃ᵢᵀ Θ ỹᵢ and fixed vectors gᵢ, moves with each log case weight.

    For row j it is pⱼ (cⱼ gⱼ + effects(j) @ Σ pᵢ features(i)ᵀ gᵢ), with the retained set held fixed.
    Everything is in singular bases, completed to span all of x̃ and ỹ.
    """

    def __init__(self, spectrum: Spectrum, rule: GlobalRule, training: Rows) -> None:
        self.design = rule.design
        self.rank = rank = spectrum.numerical_rank
        self.centre = rule.averages(self.design.mean[None])[0]
        self.left = np.linalg.qr(spectrum.left[:, :rank], mode="complete")[0]
        right = spectrum.right[:, :rank]
        if len(right) > len(training) + rank:
            observed = training.take(slice(None)).points - self.centre
            self.right = np.linalg.qr(np.hstack([right, observed.T]))[0]
        else:
            self.right = np.linalg.qr(right, mode="complete")[0]
        self.left[:, :rank], self.right[:, :rank] = spectrum.left[:, :rank], right

        sigma, retained = spectrum.sigma[:rank], spectrum.retained[:rank]
        inverse = retained / sigma
        self.values = inverse + spectrum.eps
        # Divided differences of 1/σ. Where both directions are retained they are written out,
        # since the general form would cancel.
        row, column = sigma[:, None], sigma
        both = np.outer(inverse, inverse)
        mixed = retained[:, None] != retained
        gap = np.where(mixed, row**2 - column**2, np.inf)
        shared = spectrum.eps / (row + column)
        self.direct = np.zeros((len(self.left), self.right.shape[1]))
        self.direct[:rank, :rank] = (1.0 * retained[:, None] - retained) / gap + shared
        self.direct[:rank, rank:] = (self.values / sigma)[:, None]
        self.direct[rank:, :rank] = self.values / sigma
        self.transposed = (inverse[:, None] * column - inverse * row) / gap - both - shared
        self.diagonal = inverse

    @property
    def width(self) -> int:
        return 1 + 2 * self.rank + self.direct.size

    def _rotated(self, block: Block) -> tuple[Array, Array, Array]:
        x = (block.exog - self.design.mean) @ self.left
        y = (block.points - self.centre) @ self.right
        return x, y, (x[:, : self.rank] * y[:, : self.rank]) @ self.values

    def totals(self, block: Block, vectors: Array) -> Array:
        """The block's part of Σ pᵢ features(i)ᵀ gᵢ, for (..., n, dim) vectors."""
        x, y, cross = self._rotated(block)
        outer = (x[:, :, None] * y[:, None, :]).reshape(len(x), -1)
        features = np.column_stack([cross, y[:, : self.rank], x[:, : self.rank], outer])
        return features.T @ block.weighted(vectors) / self.design.total_weight

    def apply(self, block: Block, vectors: Array, totals: Array) -> Array:
        """(..., n, dim) derivatives for the block's rows, each over its pⱼ."""
        x, y, cross = self._rotated(block)
        rank, diagonal = self.rank, np.arange(self.rank)
        outer = x[:, :, None] * y[:, None, :]
        theta = self.direct * outer
        theta[:, :rank, :rank] += self.transposed * outer[:, :rank, :rank].transpose(0, 2, 1)
        theta[:, diagonal, diagonal] += self.diagonal
        centring = [-self.values * x[:, :rank], -self.values * y[:, :rank]]
        effects = np.column_stack([-np.ones(len(x)), *centring, theta.reshape(len(x), -1)])
        return cross[:, None] * vectors + effects @ totals
