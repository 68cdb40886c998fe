"""Covariance matrices: one public class for every metric."""

from numbers import Real
from typing import Any, Self

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.exceptions import InputError, check_choice
from frechetreg.spaces.matrices import flat as spd_flat
from frechetreg.spaces.matrices.affine_invariant import AffineInvariant
from frechetreg.spaces.matrices.algebra import as_matrices, as_rows
from frechetreg.spaces.matrices.base import MatrixSpace
from frechetreg.spaces.matrices.bures import Bures
from frechetreg.spaces.matrices.covariance_bias import (
    log_determinant_shortfall,
    unbiased_factors,
    unbiased_powers,
)


class SPD(MatrixSpace, name="spd"):
    """Symmetric positive definite or semidefinite matrices, (n, d, d).

    Parameters
    ----------
    metric : str
        "frobenius", "power", "cholesky" and "bures" allow singular matrices. "log_euclidean",
        "log_cholesky" and "affine_invariant" need definite ones, and their fits are definite.
        "affine_invariant" and "bures" are curved: they iterate, and have no coefficients.
    alpha : float, optional
        The positive exponent of the "power" metric, 0.5 by default.
    correct_bias : bool
        From readings, estimate each group's true matrix, free of the bias from its size. False keeps
        the sample covariance, for groups that are whole populations.

    Examples
    --------
    >>> small, large = [[1, 0], [0, 1]], [[4, 0], [0, 9]]
    >>> SPD("log_euclidean").mean([small, large]).round(6)
    array([[2., 0.],
           [0., 3.]])
    >>> SPD("power")
    SPD(metric='power', alpha=0.5)
    """

    metric: str

    def __new__(cls, metric: str = "frobenius", *settings: Any, **named: Any) -> Self:
        # Each metric is a subclass that brings its geometry. Copies and pickles name that subclass.
        if cls is not SPD:
            return super().__new__(cls)
        check_choice("metric", metric, _BY_METRIC)
        return super().__new__(_BY_METRIC[metric])

    def __init__(
        self, metric: str = "frobenius", alpha: float | None = None, *, correct_bias: bool = True
    ) -> None:
        if self.metric != "power" and alpha is not None:
            raise InputError(f"alpha is the exponent of metric='power'. Leave it out for metric={metric!r}.")
        if self.metric == "power":
            alpha = 0.5 if alpha is None else alpha
            if not (isinstance(alpha, Real) and 0 < alpha < np.inf):
                raise InputError(
                    f"alpha must be a positive number, not {alpha!r}. For the limit at 0, use "
                    "metric='log_euclidean'."
                )
        self.alpha: Any = alpha
        self.correct_bias = correct_bias
        if alpha is not None:
            self.exponent = alpha

    def __repr__(self) -> str:
        exponent = "" if self.alpha is None else f", alpha={float(self.alpha):g}"
        return f"SPD(metric={self.metric!r}{exponent}{'' if self.correct_bias else ', correct_bias=False'})"


class FrobeniusSPD(SPD, spd_flat.Frobenius):
    metric = "frobenius"


class PowerSPD(SPD, spd_flat.Power):
    metric = "power"

    def unbiased(self, covariances: Array, dof: int) -> Array:
        return unbiased_powers(covariances, 1 / dof, self.alpha)


class LogEuclideanSPD(SPD, spd_flat.LogEuclidean):
    metric = "log_euclidean"
    exponent = 0

    def unbiased(self, covariances: Array, dof: int) -> Array:
        # With this in place of 1/dof, the log determinant is exactly unbiased.
        side = covariances.shape[-1]
        return unbiased_powers(covariances, 2 * log_determinant_shortfall(dof, side) / (side**2 + side), 0)


class CholeskySPD(SPD, spd_flat.Cholesky):
    metric = "cholesky"
    exponent = 0.5

    def unbiased(self, covariances: Array, dof: int) -> Array:
        return unbiased_factors(as_matrices(self.encode(as_rows(covariances))), dof, log_diagonal=False)


class LogCholeskySPD(SPD, spd_flat.LogCholesky):
    metric = "log_cholesky"
    exponent = 0

    def unbiased(self, covariances: Array, dof: int) -> Array:
        return unbiased_factors(np.linalg.cholesky(covariances), dof, log_diagonal=True)


class AffineInvariantSPD(SPD, AffineInvariant):
    metric = "affine_invariant"
    exponent = 0

    def unbiased(self, covariances: Array, dof: int) -> Array:
        side = covariances.shape[-1]
        return covariances * np.exp(log_determinant_shortfall(dof, side) / side)


class BuresSPD(SPD, Bures):
    metric = "bures"
    exponent = 0.5

    def unbiased(self, covariances: Array, dof: int) -> Array:
        return unbiased_powers(covariances, 1 / dof, 0.5, degree=2)


_BY_METRIC: dict[str, Any] = {space.metric: space for space in SPD.__subclasses__()}
