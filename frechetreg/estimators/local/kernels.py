"""Smoothing kernels, scaled to a peak of 1. Several predictors take the product."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.exceptions import check_choice

#: The Gaussian is cut off here, at 2e-22 of its peak, as subnormal numbers are slow.
GAUSSIAN_EDGE = 10.0


@dataclass(frozen=True)
class Kernel:
    """A weight for each distance in bandwidths.

    Attributes
    ----------
    profile : the kernel as a function of the squared distance
    sd : its standard deviation, which makes bandwidths comparable between kernels
    floor : a row whose kernel is no higher than this is not near the query
    edge : the distance past which it is 0
    """

    name: str
    profile: Callable[[Array], Array]
    sd: float
    floor: float = 0.0
    edge: float = 1.0

    def __reduce__(self) -> tuple[Callable[[str], "Kernel"], tuple[str]]:
        return as_kernel, (self.name,)

    def __call__(self, offsets: Array, bandwidth: Array) -> Array:
        """(k, n) for (k, m, n) offsets from the queries to the rows, and (k, m) or (m,) bandwidths."""
        with np.errstate(over="ignore"):
            squares = offsets / bandwidth[..., None]
            np.square(squares, out=squares)
        if squares.shape[1] == 1:
            return self.profile(squares[:, 0])
        if self.profile is _gaussian:
            return _gaussian(squares.sum(axis=1))
        return self.profile(squares).prod(axis=1)


def _gaussian(squares: Array) -> Array:
    inside = squares < GAUSSIAN_EDGE**2
    np.minimum(squares, GAUSSIAN_EDGE**2, out=squares)
    squares *= -0.5
    return np.multiply(np.exp(squares, out=squares), inside, out=squares)


def _cap(values: Array) -> Array:
    return np.maximum(1 - values, 0)


KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel("gaussian", _gaussian, 1.0, floor=np.exp(-(5.0**2) / 2), edge=GAUSSIAN_EDGE),
        Kernel("epanechnikov", _cap, 5**-0.5),
        Kernel("uniform", lambda squares: (squares <= 1).astype(float), 3**-0.5),
        Kernel("triangular", lambda squares: _cap(np.sqrt(squares)), 6**-0.5),
        Kernel("biweight", lambda squares: _cap(squares) ** 2, 7**-0.5),
        Kernel("triweight", lambda squares: _cap(squares) ** 3, 1 / 3),
        Kernel("tricube", lambda squares: _cap(squares * np.sqrt(squares)) ** 3, (35 / 243) ** 0.5),
        Kernel("cosine", lambda squares: np.sin(np.pi / 2 * _cap(np.sqrt(squares))), 0.435),
    )
}
_OTHER_NAMES = {
    "gauss": "gaussian",
    "epan": "epanechnikov",
    "rect": "uniform",
    "rectangular": "uniform",
    "quar": "biweight",
    "quartic": "biweight",
}


def as_kernel(name: str) -> Kernel:
    """The kernel of this name, or of its name in R."""
    if isinstance(name, str):
        name = _OTHER_NAMES.get(name.lower(), name.lower())
    check_choice("kernel", name, KERNELS)
    return KERNELS[name]
