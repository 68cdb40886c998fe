"""Covariance types. Each gives an estimate one variance, and the degrees of freedom of its t distribution.

"robust", "cluster" and "HAC" without `maxlags` are built to hold their level. The others are the textbook's.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from frechetreg.core.arrays import Array, chunks
from frechetreg.core.rows import Rows
from frechetreg.exceptions import InputError, UnavailableError, check_choice, check_count, listing
from frechetreg.fitting import scores
from frechetreg.fitting.scores import Scores, Square
from frechetreg.inference import moderation
from frechetreg.inference.clusters import cluster_sizes
from frechetreg.inference.dependence import Clusters, Dependence, Independent, Stretches
from frechetreg.inference.influence import Estimates
from frechetreg.inference.resampling import N_RESAMPLES, bootstrap_counts, entropy_of, run_batches
from frechetreg.inference.serial import stretch_sizes
from frechetreg.inference.units import RowUnits, Units, satterthwaite

#: An estimate has no error if more than this share of its squared weights is on rows that no residual shows.
MAX_UNSEEN = 1e-3


class Variances(NamedTuple):
    """(k, D) variances, their (k, 1 or D) degrees of freedom, and (k, 1) booleans where there are none."""

    values: Array
    df: Array
    unmeasured: Array


class Covariance(ABC):
    """A covariance type, bound to the rows of a fit that has `rank` parameters a response."""

    #: The `cov_kwds` that this type takes.
    keywords: ClassVar[tuple[str, ...]] = ()
    #: The influence leaves out the noise in the weights.
    fixed_weights: ClassVar[bool] = False
    #: All rows are taken to have one error covariance.
    pooled: ClassVar[bool] = False
    #: For one response, tables and Wald tests are statsmodels'.
    textbook: ClassVar[bool] = True
    #: Rows this far apart may be correlated; None if their order doesn't matter.
    maxlags: int | None = None

    def __init__(self, name: str, options: Mapping[str, Any], rows: Rows) -> None:
        self.name, self.options, self.rows, self.rank = name, options, rows, 1
        self.clustered = "groups" in options
        self.dependence: Dependence = (
            Clusters(cluster_sizes(rows)) if self.clustered else Independent(len(rows))
        )
        if self.clustered and self.dependence.n_units < 2:
            raise InputError("cov_kwds['groups'] has one cluster. A cluster covariance needs at least two.")

    def with_rank(self, rank: int) -> Self:
        other = copy.copy(self)
        other.rank = rank
        return other

    @property
    def df_resid(self) -> int:
        return len(self.rows) - self.rank

    @property
    def independent(self) -> bool:
        return isinstance(self.dependence, Independent)

    def assumption(self, method: str) -> str:
        """All that a test by this method takes from the type. Drawn p-values never pool the variances."""
        return "pooled" if self.pooled and method == "analytic" else self.dependence.name

    @property
    def df(self) -> int:
        """The textbook's degrees of freedom."""
        by_cluster = self.clustered and self.options.get("df_correction", True)
        return self.dependence.n_units - 1 if by_cluster else self.df_resid

    def describe(self) -> str:
        """The type and its settings, for a summary."""
        return f"{self.name} ({self.dependence.n_units:,} clusters)" if self.clustered else self.name

    @abstractmethod
    def total(self, estimates: Estimates, square: Square) -> Array:
        """The estimates' sandwich, or the part of it that `square` computes."""

    def forms(self, estimates: Estimates) -> Any:
        """What `variances` needs from the rows. For linear estimates, polynomials in their functionals."""
        dependence = self.dependence if self.clustered else Independent()
        return self.total(estimates, scores.variances), *dependence.sums(estimates, _unseen, _weights)

    def variances(self, forms: Any, estimates: Estimates) -> Variances:
        values, unseen, weights = forms
        return Variances(values, np.full(weights.shape, self.df), unseen > MAX_UNSEEN * weights)


def _unseen(units: Units) -> Array:
    return units.unseen[:, None]


def _weights(rows: RowUnits) -> Array:
    return rows.shares.sum(axis=1, keepdims=True)


class Summed(Covariance):
    """Σ ψ ψᵀ over the scores ψ of rows or clusters.

    HC0 takes the rows' scores as they are, and HC1 multiplies the sum by n/(n − r). HC2 and HC3 divide each
    residual by √(1 − h) and 1 − h, for its leverage h (MacKinnon and White 1985).
    """

    def _square(self, units: Any, square: Square) -> Array:
        if self.name in ("HC2", "HC3", "robust"):
            return square(units.raw, units.slack ** (-1 if self.name == "HC2" else -2))
        return square(units.raw, 1.0) * (len(self.rows) / self.df_resid if self.name == "HC1" else 1)

    def total(self, estimates: Estimates, square: Square) -> Array:
        return self.dependence.sums(estimates, lambda units: self._square(units, square))[0]

    def forms(self, estimates: Estimates) -> Any:
        by_unit, weights = self.dependence.sums(
            estimates, lambda units: (self._square(units, scores.variances), _unseen(units)), _weights
        )
        return *by_unit, weights


class FixedWeights(Summed):
    """The paper's Lemma 2.4 read literally."""

    fixed_weights = True


class LiangZeger(Summed):
    """CR1: the clusters' scores as they are, times G/(G − 1) × (n − 1)/(n − r), on G − 1 df."""

    keywords = ("groups", "use_correction", "df_correction")

    def _square(self, units: Any, square: Square) -> Array:
        count = self.dependence.n_units
        correction = count / (count - 1) * (len(self.rows) - 1) / self.df_resid
        return square(units.raw, 1.0) * (correction if self.options.get("use_correction", True) else 1)


class _RowForms(NamedTuple):
    """Sums over rows, each (k, ·). Those for events take the rows' weights as they are."""

    weights: Array
    weight_squares: Array
    event_weights: Array
    event_squares: Array
    unseen: Array
    pooled: Any
    serial: Any


class Robust(Summed):
    """HC3 on Bell and McCaffrey's degrees of freedom, with the floors of `moderation`."""

    textbook = False

    def forms(self, estimates: Estimates) -> Any:
        (sandwich, unseen, carriers), by_row = self.dependence.sums(
            estimates,
            lambda units: (self._square(units, scores.variances), _unseen(units), units.carriers()),
            self._row_forms,
        )
        return (
            sandwich,
            unseen,
            carriers.total[:, None],
            (carriers.squares + carriers.between)[:, None],
            by_row,
        )

    def _row_forms(self, rows: RowUnits) -> _RowForms:
        sums = (
            values[:, None] for values in (*rows.carriers()[:2], *rows.weighted_carriers[:2], rows.unseen)
        )
        pooled = () if not self.independent else moderation.Pooled.of(rows)
        return _RowForms(*sums, pooled, self.dependence.between_units(rows))  # type: ignore[call-arg]

    def variances(self, forms: Any, estimates: Estimates) -> Variances:
        sandwich, unseen, total, squares, rows = forms
        values, df, unmeasured = self._moderated(
            Variances(sandwich, satterthwaite(total, squares), unseen > MAX_UNSEEN * rows.weights),
            forms,
            estimates,
        )
        one_event = rows.event_squares / np.maximum(rows.event_weights, 1e-300) * estimates.event_sizes**2
        return Variances(
            np.maximum(values, moderation.with_unseen_events(sandwich, one_event)), df, unmeasured
        )

    def _moderated(self, plain: Variances, forms: Any, estimates: Estimates) -> Variances:
        pooled = forms[-1].pooled
        if estimates.split:
            information = moderation.information(pooled, plain.df)
            return plain._replace(values=moderation.towards_pooled(plain.values, pooled, information))
        # Influences that are more than weight times residual have heavier tails than the design implies.
        information = moderation.information(pooled, np.array(len(self.rows)))
        return plain._replace(df=np.clip(information, 1, plain.df))


class BellMcCaffrey(Robust):
    """CR2 on Satterthwaite's degrees of freedom; see `units`. Only rare events are moderated."""

    keywords: ClassVar[tuple[str, ...]] = ("groups",)

    def _square(self, units: Any, square: Square) -> Array:
        return square(units.corrected, 1.0)

    def _moderated(self, plain: Variances, forms: Any, estimates: Estimates) -> Variances:
        return plain


def _stretches(rows: Rows, maxlags: int) -> Stretches:
    return Stretches(stretch_sizes(len(rows), 2 * maxlags + 2))


class Serial(BellMcCaffrey):
    """CR2 on stretches of a series, times the share of the variance that `serial` finds between stretches."""

    keywords = ("maxlags", "use_correction")

    def __init__(self, name: str, options: Mapping[str, Any], rows: Rows) -> None:
        super().__init__(name, options, rows.whole("cov_type='HAC'"))
        # Lazarus, Lewis, Stock and Watson's (2018) window, and half of Newey and West's (1994).
        self.maxlags = int(1.3 * len(rows) ** 0.5) - 1
        self.dependence = _stretches(rows, int(4 * (len(rows) / 100) ** (2 / 9)))

    def describe(self) -> str:
        return f"HAC ({self.dependence.n_units} stretches)"

    def _moderated(self, plain: Variances, forms: Any, estimates: Estimates) -> Variances:
        _, unseen, *_, rows = forms
        values, inverse_df = rows.serial.restore(plain.values, unseen)
        df = np.maximum(1 / (1 / plain.df + inverse_df), 1)
        return Variances(values, df, rows.unseen > MAX_UNSEEN * rows.weights)


class NeweyWest(Covariance):
    """Σ (1 − |l|/(maxlags + 1)) ψₜ ψₜ₊ₗᵀ over the lags l up to `maxlags` (Newey and West 1987)."""

    keywords = Serial.keywords
    maxlags: int

    def __init__(self, name: str, options: Mapping[str, Any], rows: Rows) -> None:
        super().__init__(name, options, rows.whole("cov_type='HAC'"))
        self.maxlags = options["maxlags"]
        check_count("maxlags", self.maxlags, 0)
        if self.maxlags >= len(rows):
            raise InputError(f"maxlags={self.maxlags} must be less than the {len(rows)} rows.")
        self.dependence = _stretches(rows, self.maxlags)

    def describe(self) -> str:
        return f"HAC ({self.maxlags} lags)"

    def total(self, estimates: Estimates, square: Square) -> Array:
        window, influence = self.maxlags + 1, estimates.scores()

        def of(part: slice) -> Array:
            # Squares of moving sums weight each lag exactly as the Bartlett kernel does.
            running = np.pad(influence.of_estimates(part).product(), [(0, 0), (window, window - 1), (0, 0)])
            running.cumsum(axis=1, out=running)
            return square(Scores.of(running[:, window:] - running[:, :-window]), 1.0) / window

        cells = 0 if square is scores.everything else len(self.rows) * estimates.width
        total = np.concatenate([of(part) for part in chunks(len(estimates), cells)])
        return total * len(self.rows) / self.df_resid if self.options.get("use_correction") else total


class Classical(Covariance):
    """The residuals' covariance times the sum of the squared weights."""

    pooled = True

    def total(self, estimates: Estimates, square: Square) -> Array:
        def pooled(rows: Scores) -> tuple[Array, Array]:
            hat = rows.hat
            coupling = hat @ hat.T if square is scores.everything else np.einsum("kn,kn->k", hat, hat)
            return square(
                replace(rows, multipliers=np.ones((len(rows.vectors), hat.shape[1]))), 1.0
            ), coupling

        squares, coupling = estimates.reduce(pooled)
        if square is not scores.everything:
            coupling = coupling.reshape(-1, *[1] * (squares.ndim - 1))
        return squares * coupling / self.df_resid

    def forms(self, estimates: Estimates) -> Any:
        return self.total(estimates, scores.variances), *np.zeros((2, len(estimates), 1))


class Bootstrap(Covariance):
    """The covariance of refits on resampled rows or clusters."""

    keywords = ("groups", "n_resamples", "seed", "n_jobs")

    def __init__(self, name: str, options: Mapping[str, Any], rows: Rows) -> None:
        super().__init__(name, options, rows.whole("cov_type='bootstrap'"))
        self.n_resamples = options.get("n_resamples", N_RESAMPLES)
        check_count("n_resamples", self.n_resamples, 2)
        # Drawn once, so that every quantity of one fit sees the same resamples.
        self.entropy = entropy_of(options.get("seed", 0))

    def describe(self) -> str:
        return f"{super().describe()}, {self.n_resamples:,} resamples"

    def total(self, estimates: Estimates, square: Square) -> Array:
        cells = 0 if square is scores.everything else self.n_resamples * estimates.width // 8
        return np.concatenate(
            [self._total(estimates[part], square) for part in chunks(len(estimates), cells)]
        )

    def _total(self, estimates: Estimates, square: Square) -> Array:
        clusters, rows = self.rows.whole("The bootstrap").clusters, len(self.rows)
        per_row = len(estimates) * (1 if estimates.streams else 8 * estimates.width)
        cells = rows * (self.rank + (estimates.width if estimates.streams and estimates.split else per_row))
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
                "Too few resamples determine this fit. Merge rare levels, or use cov_type='robust'."
            )
        departures[~usable] = 0
        departures -= (departures.sum(axis=1) / count)[:, None]
        return square(Scores.of(departures), usable / (count - 1))


_TYPES: dict[str, type[Covariance]] = {
    "robust": Robust,
    "cluster": BellMcCaffrey,
    "HAC": Serial,
    **dict.fromkeys(["HC0", "HC1", "HC2", "HC3"], Summed),
    "CR1": LiangZeger,
    "nonrobust": Classical,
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
        if name == "cluster" and set(unknown) <= set(LiangZeger.keywords):
            hint = " It has its own corrections; for statsmodels' use cov_type='CR1'."
        raise InputError(f"cov_kwds has {listing(unknown)}, but cov_type={name!r} takes {takes}.{hint}")
    if options.get("groups") is None:
        options.pop("groups", None)
        if name in ("cluster", "CR1"):
            raise InputError(f"cov_type={name!r} needs cov_kwds={{'groups': a column name or an array}}.")
    return NeweyWest if options.get("maxlags") is not None else kind, name, options
