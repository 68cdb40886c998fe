"""Covariance matrices: one public class for every metric."""

from numbers import Real
from typing import Any, Self

import numpy as np

from frechetreg.exceptions import InputError, check_choice
from frechetreg.spaces import spd_flat
from frechetreg.spaces.affine_invariant import AffineInvariant
from frechetreg.spaces.bures import Bures
from frechetreg.spaces.matrices import MatrixSpace


class SPD(MatrixSpace):
    """Symmetric positive definite or semidefinite matrices, (n, d, d).

    Parameters
    ----------
    metric : str
        "frobenius", "power", "cholesky" and "bures" allow singular matrices. "log_euclidean",
        "log_cholesky" and "affine_invariant" need definite ones, and their fits are definite.
        "affine_invariant" and "bures" are curved: they iterate, and have no coefficients.
    alpha : float, optional
        The positive exponent of the "power" metric, 0.5 by default.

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

    def __new__(cls, metric: str = "frobenius", alpha: float | None = None) -> Self:
        # Each metric is a subclass that brings its geometry. Copies and pickles name that subclass.
        if cls is not SPD:
            return super().__new__(cls)
        check_choice("metric", metric, _BY_METRIC)
        return super().__new__(_BY_METRIC[metric])

    def __init__(self, metric: str = "frobenius", alpha: float | None = None) -> None:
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

    def __repr__(self) -> str:
        exponent = "" if self.alpha is None else f", alpha={float(self.alpha):g}"
        return f"SPD(metric={self.metric!r}{exponent})"


class FrobeniusSPD(SPD, spd_flat.Frobenius):
    metric = "frobenius"


class PowerSPD(SPD, spd_flat.Power):
    metric = "power"


class LogEuclideanSPD(SPD, spd_flat.LogEuclidean):
    metric = "log_euclidean"


class CholeskySPD(SPD, spd_flat.Cholesky):
    metric = "cholesky"


class LogCholeskySPD(SPD, spd_flat.LogCholesky):
    metric = "log_cholesky"


class AffineInvariantSPD(SPD, AffineInvariant):
    metric = "affine_invariant"


class BuresSPD(SPD, Bures):
    metric = "bures"


_BY_METRIC: dict[str, Any] = {space.metric: space for space in SPD.__subclasses__()}
