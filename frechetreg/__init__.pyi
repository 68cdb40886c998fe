from . import datasets, spaces
from .exceptions import ConvergenceWarning, FrechetError, FrechetWarning
from .group_tests.anova import frechet_anova
from .group_tests.change_point import change_point
from .local import FrechetLocal, frechet_local
from .model import FrechetOLS, frechet_ols
from .results.comparison import compare_fits
from .results.linear import FrechetResults
from .results.local import LocalResults
from .results.prediction import Prediction
from .results.regularized import RegularizedResults
from .spaces import (
    SPD,
    Correlation,
    Euclidean,
    FlatSpace,
    Gaussian,
    Labels,
    Manifold,
    Metric,
    Network,
    Product,
    Simplex,
    Space,
    Sphere,
    Wasserstein,
)

__all__ = [
    "SPD",
    "ConvergenceWarning",
    "Correlation",
    "Euclidean",
    "FlatSpace",
    "FrechetError",
    "FrechetLocal",
    "FrechetOLS",
    "FrechetResults",
    "FrechetWarning",
    "Gaussian",
    "Labels",
    "LocalResults",
    "Manifold",
    "Metric",
    "Network",
    "Prediction",
    "Product",
    "RegularizedResults",
    "Simplex",
    "Space",
    "Sphere",
    "Wasserstein",
    "change_point",
    "compare_fits",
    "datasets",
    "frechet_anova",
    "frechet_local",
    "frechet_ols",
    "spaces",
]
