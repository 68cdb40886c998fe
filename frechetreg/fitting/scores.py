"""Influences held as factors, and the sums of squares that are taken of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array

#: A leverage this close to 1 is 1.
SATURATED = 1e-9


@dataclass(frozen=True)
class Scores:
    """The influence of n rows on k estimates of D numbers each: multipliers[:, :, None] * vectors.

    For least squares these are the rows' weights in each estimate, and their residuals.

    Attributes
    ----------
    multipliers : (k, n)
    vectors : (k, n, D), or (1, n, D) where all estimates share them
    basis : (n, r), or (k, n, r), the rows' part of an orthonormal basis of what fitting took from the
        residuals, whose squares are the leverages; none by default
    roots : (1 or k, n) roots of the case or kernel weights, by which the residuals have been multiplied
        and the rows' weights divided; None for ones
    linear_part : (k, n) the rows' weights, if the influence is more than weight times residual
    clusters : (n,) codes, or None
    subjects : for the fits of known subjects, their (k,) codes and the degrees of freedom of their own noise
    """

    multipliers: Array
    vectors: Array
    basis: Array = None  # type: ignore[assignment]
    roots: Array | None = None
    linear_part: Array | None = None
    clusters: Array | None = None
    subjects: Any = None

    def __post_init__(self) -> None:
        if self.basis is None:
            object.__setattr__(self, "basis", np.zeros((self.multipliers.shape[1], 0)))

    @classmethod
    def of(cls, product: Array) -> "Scores":
        """From (k, n, D) influences that have no leverage."""
        return cls(np.ones(product.shape[:2]), product)

    @property
    def hat(self) -> Array:
        """(k, n) the rows' weights in each estimate, over `roots`."""
        return self.multipliers if self.linear_part is None else self.linear_part

    @cached_property
    def squares(self) -> Array:
        """Of `vectors`."""
        return np.square(self.vectors)

    def of_estimates(self, part: slice) -> "Scores":
        def some(values: Any) -> Any:
            return values if values is None or len(values) == 1 else values[part]

        basis = self.basis if self.basis.ndim == 2 else self.basis[part]
        roots, linear_part = some(self.roots), some(self.linear_part)
        return Scores(self.multipliers[part], some(self.vectors), basis, roots, linear_part, self.clusters)

    def scaled(self, factors: Array | float) -> "Scores":
        return replace(self, multipliers=self.multipliers * factors)

    def product(self) -> Array:
        """(k, n, D)."""
        return self.multipliers[:, :, None] * self.vectors

    def with_product(self, product: Array, hat: Array) -> "Scores":
        """Other influences of the same rows, which don't split into weights and residuals."""
        roots = np.ones((1, hat.shape[1])) if self.roots is None else self.roots
        vectors = product / np.where(roots > 0, roots, 1)[:, :, None]
        return replace(self, multipliers=np.broadcast_to(roots, hat.shape), vectors=vectors, linear_part=hat)

    def beside(self, own: "Scores | None") -> "Scores":
        """With further rows, for noise that is each estimate's subject's own, and that no cluster can show.

        They follow the training rows, so that whatever is done to the vectors is done to both.
        """
        if own is None:
            return self
        count = max(len(self.vectors), len(own.vectors))
        vectors = [np.broadcast_to(part.vectors, (count, *part.vectors.shape[1:])) for part in (self, own)]
        multipliers = np.hstack([self.multipliers, own.multipliers])
        return replace(self, multipliers=multipliers, vectors=np.hstack(vectors), subjects=own.subjects)

    def apart(self) -> "tuple[Scores, Scores | None]":
        """The two that `beside` joined."""
        if self.subjects is None:
            return self, None
        multipliers, vectors = (
            np.split(part, [len(self.basis)], 1) for part in (self.multipliers, self.vectors)
        )
        shared = replace(self, multipliers=multipliers[0], vectors=vectors[0], subjects=None)
        return shared, Scores(multipliers[1], vectors[1], subjects=self.subjects)

    def minus(self, other: "Scores") -> "Scores":
        """The influence on a difference."""
        if self.linear_part is other.linear_part is None and np.array_equal(self.vectors, other.vectors):
            return replace(self, multipliers=self.multipliers - other.multipliers)
        product = self.product() - other.product()
        if self.basis.ndim == 2 or self.roots is None or other.roots is None:
            return self.with_product(product, self.hat - other.hat)
        # Two local regressions, as one with the columns of both. That is exact where they share no row.
        roots, weights = np.maximum(self.roots, other.roots), self.hat * self.roots - other.hat * other.roots
        basis = np.linalg.svd(np.concatenate([self.basis, other.basis], axis=2), full_matrices=False)
        both = replace(self, basis=basis.U * basis.S.clip(max=1)[:, None], roots=roots)
        return both.with_product(product, weights / np.where(roots > 0, roots, 1))

    def pooled_minus(self, other: "Scores") -> "Scores":
        """The same if all rows share one covariance: two independent parts, in the plane of the two hats."""
        plane = np.asarray(np.linalg.qr(np.stack([self.hat, other.hat], axis=2), mode="r"))[..., None, None]
        parts = [plane[:, at, 0] * self.vectors - plane[:, at, 1] * other.vectors for at in (0, 1)]
        stacked = Scores.of(np.concatenate(parts, axis=1))
        return replace(stacked, linear_part=stacked.hat / np.sqrt(stacked.hat.shape[1]))


#: A sum of squares of the influences, each row's times a (n,) or (k, n) factor.
Square = Callable[[Scores, Any], Array]


def variances(scores: Scores, factors: Any = 1.0) -> Array:
    """(k, D)."""
    weights, squares = np.square(scores.multipliers) * factors, scores.squares
    return weights @ squares[0] if len(squares) == 1 else (weights[:, None] @ squares)[:, 0]


def within_estimates(scores: Scores, factors: Any = 1.0) -> Array:
    """(k, D, D)."""
    root = scores.scaled(np.sqrt(factors)).product()
    return root.mT @ root


def everything(scores: Scores, factors: Any = 1.0) -> Array:
    """(D, D, k, k)."""
    root = np.multiply(scores.multipliers * np.sqrt(factors), scores.vectors.transpose(2, 0, 1), order="C")
    width, count, rows = root.shape
    flat = root.reshape(-1, rows)
    return (flat @ flat.T).reshape(width, count, width, count).transpose(0, 2, 1, 3)
