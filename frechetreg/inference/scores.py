"""Influences held as factors, and the sums of squares that are taken of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from frechetreg.arrays import Array, squared_norms


@dataclass(frozen=True)
class Scores:
    """The influence of n rows on k estimates of D numbers each: multipliers[:, :, None] * vectors.

    Attributes
    ----------
    multipliers : (k, n)
    vectors : (k, n, D), or (1, n, D) where all estimates share them
    hat : (k, n) the rows' whitened least-squares weights in each estimate
    basis : (n, r) the rows' part of an orthonormal basis of the design
    clusters : (n,) codes, or None
    """

    multipliers: Array
    vectors: Array
    hat: Array
    basis: Array
    clusters: Array | None = None

    @classmethod
    def of(cls, root: Array) -> "Scores":
        """From a (k, n, D) product whose n rows are no longer rows of the design."""
        ones = np.ones(root.shape[:2])
        return cls(ones, root, ones, np.zeros((root.shape[1], 0)))

    @property
    def slack(self) -> Array:
        """(n,) one minus the leverage. A row with leverage 1 has no residual to inflate, so it gets 1."""
        slack = 1 - squared_norms(self.basis)
        slack[slack < SATURATED] = 1
        return slack

    def on_entries(self, wanted: Array) -> "Scores":
        return replace(self, vectors=self.vectors[:, :, wanted])

    def one(self, position: int) -> "Scores":
        """The influence on a single estimate."""
        part = slice(position, position + 1)
        vectors = self.vectors if len(self.vectors) == 1 else self.vectors[part]
        return replace(self, multipliers=self.multipliers[part], vectors=vectors, hat=self.hat[part])

    def scaled(self, factors: Array | float) -> "Scores":
        return replace(self, multipliers=self.multipliers * factors)

    def product(self) -> Array:
        """(k, n, D)."""
        return self.multipliers[:, :, None] * self.vectors

    def minus(self, other: "Scores") -> "Scores":
        """The influence on a difference."""
        hat = self.hat - other.hat
        if np.array_equal(self.vectors, other.vectors):
            return replace(self, multipliers=self.multipliers - other.multipliers, hat=hat)
        difference = Scores.of(self.product() - other.product())
        return replace(difference, hat=hat, basis=self.basis, clusters=self.clusters)

    def pooled_minus(self, other: "Scores") -> "Scores":
        """The same if all rows share one covariance: two independent parts, in the plane of the two hats."""
        plane = np.asarray(np.linalg.qr(np.stack([self.hat, other.hat], axis=2), mode="r"))[..., None, None]
        parts = [plane[:, at, 0] * self.vectors - plane[:, at, 1] * other.vectors for at in (0, 1)]
        stacked = Scores.of(np.concatenate(parts, axis=1))
        return replace(stacked, hat=stacked.hat / np.sqrt(stacked.hat.shape[1]))


SATURATED = 1e-9
Square = Callable[[Scores], Array]


def variances(scores: Scores) -> Array:
    """(k, D)."""
    squares = np.square(scores.multipliers)
    if len(scores.vectors) == 1:
        return squares @ np.square(scores.vectors[0])
    return (squares[:, None] @ np.square(scores.vectors))[:, 0]


def within_estimates(scores: Scores) -> Array:
    """(k, D, D)."""
    root = scores.product()
    return root.transpose(0, 2, 1) @ root


def within_entries(scores: Scores) -> Array:
    """(D, k, k)."""
    root = np.multiply(scores.multipliers, scores.vectors.transpose(2, 0, 1), order="C")
    return root @ root.transpose(0, 2, 1)


def everything(scores: Scores) -> Array:
    """(D, D, k, k)."""
    root = np.multiply(scores.multipliers, scores.vectors.transpose(2, 0, 1), order="C")
    width, count, rows = root.shape
    flat = root.reshape(-1, rows)
    return (flat @ flat.T).reshape(width, count, width, count).transpose(0, 2, 1, 3)


#: The sums whose last two axes pair estimates with each other.
ACROSS_ESTIMATES = (within_entries, everything)
