"""Covariance types: each sums squares of the influences in its own way."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from frechetreg.arrays import Array, chunks
from frechetreg.exceptions import InputError, UnavailableError, check_choice, check_count, listing
from frechetreg.inference import leverage
from frechetreg.inference.clusters import cluster_sums, collapse, merge_sums
from frechetreg.inference.influence import Estimates
from frechetreg.inference.resampling import N_RESAMPLES, bootstrap_counts, entropy_of, run_batches
from frechetreg.inference.scores import ACROSS_ESTIMATES, SATURATED, Scores, Square
from frechetreg.rows import BLOCK_CELLS, Rows
from frechetreg.weights.design import Design


class Covariance(ABC):
    """A covariance type, bound to the rows and design of one fit."""

    #: The `cov_kwds` that this type takes.
    keywords: ClassVar[tuple[str, ...]] = ()
    #: The influence leaves out the noise in the weights.
    fixed_weights: ClassVar[bool] = False
    #: All rows are taken to have one error covariance.
    pooled: ClassVar[bool] = False
    #: Rows this far apart may be correlated; None if their order doesn't matter.
    maxlags: int | None = None
    #: For a series, how many consecutive rows bands and tests treat as one unit.
    stretch: int = 1

    def __init__(self, name: str, options: Mapping[str, Any], rows: Rows, design: Design) -> None:
        self.name, self.options, self.rows, self.design = name, options, rows, design
        self.df_resid = len(rows) - design.rank
        self.clustered = "groups" in options
        if self.clustered and self.n_clusters < 2:
            raise InputError("cov_kwds['groups'] has one cluster. A cluster covariance needs at least two.")

    def on(self, rows: Rows, design: Design) -> "Covariance":
        """The same type for another fit."""
        return type(self)(self.name, self.options, rows, design)

    @property
    def independent(self) -> bool:
        return not self.clustered and self.maxlags is None

    def assumption(self, method: str) -> str:
        """All that a test by this method takes from the type. Drawn p-values never pool the variances."""
        if self.independent:
            return "pooled" if self.pooled and method == "analytic" else "independent"
        return "clustered" if self.clustered else "serial"

    @cached_property
    def _cluster_leverages(self) -> tuple[Array, Array]:
        return leverage.cluster_leverages(self.rows, self.design)

    @property
    def n_clusters(self) -> int:
        return len(self._cluster_leverages[0])

    @property
    def df(self) -> int:
        """Degrees of freedom of t statistics."""
        return (
            self.n_clusters - 1
            if self.clustered and self.options.get("df_correction", True)
            else self.df_resid
        )

    @cached_property
    def blind_spots(self) -> leverage.BlindSpots:
        if self.pooled:
            return leverage.BlindSpots(np.empty((0, self.design.rank)), np.empty(0, dtype=int))
        if not self.clustered:
            return leverage.saturated_rows(self.rows, self.design)
        codes, totals = self._cluster_leverages
        return leverage.saturated_clusters(self.rows, self.design, codes[totals > 1 - SATURATED])

    def describe(self) -> str:
        """The type and its settings, for a summary."""
        return f"{self.name} ({self.n_clusters:,} clusters)" if self.clustered else self.name

    def cells(self, estimates: Estimates) -> int:
        """Array cells that `total` holds for each estimate."""
        whole = len(self.rows) * estimates.width
        return min(whole, BLOCK_CELLS // 4) if estimates.streams else whole

    @abstractmethod
    def total(self, estimates: Estimates, square: Square) -> Array:
        """The estimates' covariance, or the part of it that `square` computes."""


class Heteroskedastic(Covariance):
    """HC0 to HC3."""

    def total(self, estimates: Estimates, square: Square) -> Array:
        power = {"HC2": -0.5, "HC3": -1}.get(self.name)
        total = estimates.reduce(
            lambda scores: square(scores.scaled(scores.slack**power) if power else scores)
        )
        return total * len(self.rows) / self.df_resid if self.name == "HC1" else total


class FixedWeights(Covariance):
    """The paper's lemma read literally."""

    fixed_weights = True

    def total(self, estimates: Estimates, square: Square) -> Array:
        return estimates.reduce(square, fixed_weights=True)


class Classical(Covariance):
    """Equal variances."""

    pooled = True

    def total(self, estimates: Estimates, square: Square) -> Array:
        def pooled(scores: Scores) -> tuple[Array, Array]:
            hat = scores.hat
            coupling = hat @ hat.T if square in ACROSS_ESTIMATES else np.einsum("kn,kn->k", hat, hat)
            return square(replace(scores, multipliers=np.ones((len(scores.vectors), hat.shape[1])))), coupling

        squares, coupling = estimates.reduce(pooled)
        if square not in ACROSS_ESTIMATES:
            coupling = coupling.reshape(-1, *[1] * (squares.ndim - 1))
        return squares * coupling / self.df_resid


class Clustered(Covariance):
    """Influences summed within clusters."""

    keywords = ("groups", "use_correction", "df_correction")

    def cells(self, estimates: Estimates) -> int:
        return max(super().cells(estimates), 2 * self.n_clusters * estimates.width)

    def total(self, estimates: Estimates, square: Square) -> Array:
        pieces = estimates.reduce(
            lambda s: cluster_sums(s.clusters, s.product().transpose(1, 0, 2)), merge_sums
        )
        total = square(Scores.of(collapse(pieces)[1].transpose(1, 0, 2)))
        if self.options.get("use_correction", True):
            return total * self.n_clusters / (self.n_clusters - 1) * (len(self.rows) - 1) / self.df_resid
        return total


class NeweyWest(Covariance):
    """The Bartlett kernel, for rows in time order.

    Given `maxlags` it is statsmodels' estimator. Otherwise it takes the wide window of Lazarus, Lewis, Stock
    and Watson (2018), and allows for that window's bias and noise, without which intervals are too short.
    """

    keywords = ("maxlags", "use_correction")
    maxlags: int

    def __init__(self, name: str, options: Mapping[str, Any], rows: Rows, design: Design) -> None:
        super().__init__(name, options, rows.whole("cov_type='HAC'"), design)
        self.automatic = options.get("maxlags") is None
        self.maxlags = int(1.3 * len(rows) ** 0.5) - 1 if self.automatic else options["maxlags"]
        check_count("maxlags", self.maxlags, 0)
        if self.maxlags >= len(rows):
            raise InputError(f"maxlags={self.maxlags} must be less than the {len(rows)} rows.")
        self.stretch = 2 * (int(4 * (len(rows) / 100) ** (2 / 9)) if self.automatic else self.maxlags) + 2

    @property
    def df(self) -> int:
        if not self.automatic:
            return self.df_resid
        # The window alone gives 1.5; a slope's scores are heavier-tailed than a mean's.
        return min(round(1.2 * len(self.rows) / (self.maxlags + 1)), self.df_resid)

    def describe(self) -> str:
        return f"HAC ({self.maxlags} lags)"

    def cells(self, estimates: Estimates) -> int:
        return len(self.rows) * estimates.width

    def total(self, estimates: Estimates, square: Square) -> Array:
        # Squares of moving sums weight each lag exactly as the Bartlett kernel does.
        window = self.maxlags + 1
        running = np.pad(estimates.scores().product(), [(0, 0), (window, window - 1), (0, 0)]).cumsum(axis=1)
        total = square(Scores.of(running[:, window:] - running[:, :-window])) / window
        if self.automatic:
            share = window / len(self.rows)
            total *= (len(self.rows) / self.df_resid) ** 2 / (1 - share + share**2 / 3)
        return total * len(self.rows) / self.df_resid if self.options.get("use_correction") else total


class Bootstrap(Covariance):
    """Refits on resampled rows or clusters."""

    keywords = ("groups", "n_resamples", "seed", "n_jobs")

    def __init__(self, name: str, options: Mapping[str, Any], rows: Rows, design: Design) -> None:
        super().__init__(name, options, rows.whole("cov_type='bootstrap'"), design)
        self.n_resamples = options.get("n_resamples", N_RESAMPLES)
        check_count("n_resamples", self.n_resamples, 2)
        # Drawn once, so that every quantity of one fit sees the same resamples.
        self.entropy = entropy_of(options.get("seed", 0))

    def describe(self) -> str:
        return f"{super().describe()}, {self.n_resamples:,} resamples"

    def cells(self, estimates: Estimates) -> int:
        return max(self.n_resamples * estimates.width // 4, len(self.rows))

    def total(self, estimates: Estimates, square: Square) -> Array:
        clusters, rows = self.rows.whole("The bootstrap").clusters, len(self.rows)
        cells = rows * (self.design.rank + len(estimates) * (1 if estimates.streams else 8 * estimates.width))
        batches = run_batches(
            lambda batch: estimates.resampled(bootstrap_counts(rows, clusters, self.entropy, batch)),
            chunks(self.n_resamples, cells),
            None if estimates.streams else self.options.get("n_jobs"),
            "Bootstrap",
        )
        departures, usable = (np.concatenate(part, axis=1) for part in zip(*batches, strict=True))
        count = usable.sum(axis=1, keepdims=True)
        if count.min() < 2:
            raise UnavailableError(
                "Too few resamples determine this fit. Merge rare levels, or use cov_type='HC3'."
            )
        departures[~usable] = 0
        departures -= (departures.sum(axis=1) / count)[:, None]
        return square(Scores.of(departures).scaled(usable / np.sqrt(count - 1)))


_TYPES: dict[str, type[Covariance]] = {
    **dict.fromkeys(["HC0", "HC1", "HC2", "HC3"], Heteroskedastic),
    "nonrobust": Classical,
    "cluster": Clustered,
    "HAC": NeweyWest,
    "bootstrap": Bootstrap,
    "fixed_weights": FixedWeights,
}
_NAMES = {name.lower(): name for name in _TYPES}


def choose_covariance(cov_type: Any, cov_kwds: Any) -> tuple[type[Covariance], str, dict[str, Any]]:
    """The class, its proper name and its checked options."""
    name = _NAMES.get(str(cov_type).lower(), cov_type)
    check_choice("cov_type", name, _TYPES)
    if not isinstance(cov_kwds, Mapping | None):
        raise InputError(f"cov_kwds must be a dict, not {type(cov_kwds).__name__}.")
    kind, options = _TYPES[name], dict(cov_kwds or {})
    if unknown := [key for key in options if key not in kind.keywords]:
        takes = f"only {listing(kind.keywords)}" if kind.keywords else "none"
        hint = " For clustered errors set cov_type='cluster'." if "groups" in unknown else ""
        raise InputError(f"cov_kwds has {listing(unknown)}, but cov_type={name!r} takes {takes}.{hint}")
    if options.get("groups") is None:
        options.pop("groups", None)
        if kind is Clustered:
            raise InputError("cov_type='cluster' needs cov_kwds={'groups': a column name or an array}.")
    return kind, name, options
