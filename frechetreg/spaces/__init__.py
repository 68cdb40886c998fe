"""Response spaces, one geometry a file."""

from frechetreg.exceptions import InputTypeError, check_choice
from frechetreg.spaces.base import FlatSpace, Space
from frechetreg.spaces.correlation import Correlation
from frechetreg.spaces.euclidean import Euclidean
from frechetreg.spaces.gaussian import Gaussian
from frechetreg.spaces.labels import Labels
from frechetreg.spaces.manifold import Manifold
from frechetreg.spaces.metric import Metric
from frechetreg.spaces.network import Network
from frechetreg.spaces.product import Product
from frechetreg.spaces.simplex import Simplex
from frechetreg.spaces.spd import SPD
from frechetreg.spaces.sphere import Sphere
from frechetreg.spaces.wasserstein import Wasserstein

_BY_NAME: dict[str, type[Space]] = {
    space.__name__.lower(): space
    for space in (Euclidean, Wasserstein, SPD, Correlation, Network, Labels, Sphere, Simplex, Gaussian)
}


def as_space(space: Space | str) -> Space:
    """A space from itself or its lower-case name."""
    if isinstance(space, Space):
        return space
    if not isinstance(space, str):
        raise InputTypeError(f"space must be a name or an instance such as fr.Sphere(), not {space!r}.")
    check_choice("space", space.lower(), _BY_NAME)
    return _BY_NAME[space.lower()]()


__all__ = [
    "SPD",
    "Correlation",
    "Euclidean",
    "FlatSpace",
    "Gaussian",
    "Labels",
    "Manifold",
    "Metric",
    "Network",
    "Product",
    "Simplex",
    "Space",
    "Sphere",
    "Wasserstein",
    "as_space",
]
