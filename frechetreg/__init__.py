"""Fréchet regression: regression for responses in a metric space."""

from frechetreg import datasets
from frechetreg.exceptions import ConvergenceWarning, FrechetError, FrechetWarning
from frechetreg.group_tests.anova import frechet_anova
from frechetreg.group_tests.change_point import change_point
from frechetreg.local import FrechetLocal, frechet_local
from frechetreg.model import FrechetOLS, frechet_ols
from frechetreg.results.comparison import compare_fits
from frechetreg.results.linear import FrechetResults
from frechetreg.results.local import LocalResults
from frechetreg.results.prediction import Prediction
from frechetreg.results.regularized import RegularizedResults
from frechetreg.spaces import (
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
]
