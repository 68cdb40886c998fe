"""Covariance types. Each gives an estimate one variance, and the degrees of freedom of its t distribution.

"robust", "cluster" and "HAC" without `maxlags` are built to hold their level. The others are the textbook's.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array, chunks, crossed_codes, group_sums, squared_norms
from frechetreg.core.rows import Block, Rows
from frechetreg.exceptions import InputError, UnavailableError, check_choice, check_count, listing
from frechetreg.fitting import scores
from frechetreg.fitting.effort import check_solves
from frechetreg.fitting.scores import Scores, Square
from frechetreg.inference import moderation
from frechetreg.inference.clusters import cluster_sizes
from frechetreg.inference.dependence import Clusters, Dependence, Independent, Stretches
from frechetreg.inference.designs import Crossed, Strata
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
    #: Parameters beside `rank` that absorbed effects take.
    absorbed = 0
    #: False takes the variances as known, which gives every t distribution infinite degrees of freedom.
    use_t = True

    def __init__(self, name: str, options: Mapping[str, Any], rows: Rows) -> None:
        self.name, self.options, self.rows, self.rank = name, options, rows, 1
        self.clustered = "groups" in options
        self.dependence: Dependence = (
            Clusters(cluster_sizes(rows)) if self.clustered else Independent(len(rows))
        )
        self._check_clusters(self.dependence.n_units)

    def _check_clusters(self, count: int) -> None:
        if self.clustered and count < 2:
            raise InputError("cov_kwds['groups'] has one cluster. A cluster covariance needs at least two.")

    def with_rank(self, rank: int, absorbed: int = 0) -> Self:
        other = copy.copy(self)
        other.rank, other.absorbed = rank, absorbed
        return other

    @property
    def df_resid(self) -> int:
        return len(self.rows) - self.rank - self.absorbed

    @property
    def leverage_power(self) -> float:
        """Of 1 − leverage, by which residuals are divided to make up for the leverage of absorbed effects."""
        return {"HC2": 0.5, "HC3": 1, "cluster": 0.5}.get(self.name, 0 if self.textbook else 0.5)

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
    """CR1: the clusters' scores as they are, times G/(G − 1) × (n − 1)/(n − r), on G − 1 df.

    Under absorbed effects, `options["counts"]` has n, the least G and the effects' part of r, as in fixest.
    """

    keywords = ("groups", "use_correction", "df_correction")

    @property
    def _counts(self) -> tuple[int, int, int]:
        return self.options.get("counts") or (len(self.rows), self.dependence.n_units, 0)

    @property
    def df(self) -> int:
        rows, clusters, absorbed = self._counts
        return clusters - 1 if self.options.get("df_correction", True) else rows - self.rank - absorbed

    def _correction(self, clusters: int) -> float:
        rows, _, absorbed = self._counts
        correction = clusters / (clusters - 1) * (rows - 1) / (rows - self.rank - absorbed)
        return correction if self.options.get("use_correction", True) else 1

    def _square(self, units: Any, square: Square) -> Array:
        return square(units.raw, 1.0) * self._correction(self._counts[1])

    def forms(self, estimates: Estimates) -> Any:
        """Coefficients in memory need only the clusters' sums, unless a cluster settles one alone."""
        if isinstance(self.rows, Block) and estimates.shares_residuals and len(estimates) <= self.rank:
            rows = estimates.scores()
            codes = np.asarray(rows.clusters)
            if np.bincount(codes, squared_norms(rows.basis)).max() < 1 - scores.SATURATED:
                sums = (group_sums(codes, rows.vectors[0], weights) for weights in rows.multipliers)
                values = np.array([squared_norms(each.T) for each in sums]) * self._correction(
                    self._counts[1]
                )
                return values, *np.zeros((2, len(estimates), 1))
        return super().forms(estimates)


class TwoWay(LiangZeger):
    """V₁ + V₂ − V₁₂ of CR2 or CR1 sandwiches, on one less than the smaller number of clusters."""

    dependence: Crossed

    def __init__(self, name: str, options: Mapping[str, Any], rows: Rows) -> None:
        super().__init__(name, options, rows)
        first, second = rows.whole("A two-way covariance").clusters, pd.factorize(options["second"])[0]
        codes = (np.asarray(first), second, crossed_codes(np.asarray(first), second))
        self._sizes = [int(way.max()) + 1 for way in codes]
        self._check_clusters(min(self._sizes))
        self.dependence = Crossed(codes, min(self._sizes) - 1)

    @property
    def _counts(self) -> tuple[int, int, int]:
        return self.options.get("counts") or (len(self.rows), min(self._sizes), 0)

    def with_rank(self, rank: int, absorbed: int = 0) -> Self:
        other = super().with_rank(rank, absorbed)
        if self.name == "CR1":
            sizes = [self._counts[1]] * 3 if "counts" in self.options else self._sizes
            other.dependence = replace(self.dependence, factors=tuple(map(other._correction, sizes)))
        return other

    def describe(self) -> str:
        return f"{self.name} ({self._sizes[0]:,} × {self._sizes[1]:,} clusters)"

    def _sandwiches(self, estimates: Estimates, square: Square) -> tuple[Any, ...]:
        sets, clusters, rows, own = self.dependence.ways(estimates)
        extra = square(own, 1.0) if own else 0
        return *(sum(square(batch, 1.0) for batch in way) + extra for way in sets), clusters, rows

    def forms(self, estimates: Estimates) -> Any:
        *variances, clusters, rows = self._sandwiches(estimates, scores.variances)
        return *variances, sum(map(_unseen, clusters)), _weights(RowUnits(rows))

    def variances(self, forms: Any, estimates: Estimates) -> Variances:
        return super().variances((self.dependence.combined(*forms[:3]), *forms[3:]), estimates)

    def total(self, estimates: Estimates, square: Square) -> Array:
        """Made semidefinite, by dropping the negative eigenvalues on the scale of V₁ + V₂."""
        first, second, both = self._sandwiches(estimates, square)[:3]
        sides = np.array([first + second, first + second - both])
        if square is scores.everything:
            sides = sides.swapaxes(2, 3).reshape(2, -1, len(estimates) * len(first))
        sds = np.sqrt(np.maximum(np.einsum("...ii->...i", sides[0]), 1e-300))[..., None]
        strengths, axes = np.linalg.eigh(np.nan_to_num(sides[1] / sds / sds.mT))
        total = (sds * axes * np.maximum(strengths, 0)[..., None, :]) @ (sds * axes).mT
        if square is scores.everything:
            return total.reshape(len(first), len(estimates), len(first), -1).swapaxes(1, 2)
        return total


class Survey(Summed):
    """Taylor linearisation, as in R's `svyglm`, on (sampling units − strata + 1 − r) degrees of freedom."""

    keywords = ("groups", "strata")
    dependence: Strata

    def __init__(self, name: str, options: Mapping[str, Any], rows: Rows) -> None:
        super().__init__(name, {}, rows)
        self.clustered, self.dependence = True, Strata(*options["design"])
        units = np.unique(self.dependence.units)
        self._units, self._strata = len(units), len(np.unique(self.dependence.strata[units]))

    def with_rank(self, rank: int, absorbed: int = 0) -> Self:
        other = super().with_rank(rank, absorbed)
        other.dependence = replace(self.dependence, df=other.df)
        return other

    @property
    def df(self) -> int:
        return max(self._units - self._strata + 1 - self.rank, 1)

    def describe(self) -> str:
        return (
            f"survey ({self._units:,} units, {self._strata:,} {'strata' if self._strata > 1 else 'stratum'})"
        )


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


def _stretches(rows: Rows, maxlags: int, options: Mapping[str, Any]) -> Stretches:
    return Stretches(stretch_sizes(len(rows), 2 * maxlags + 2), options.get("order"))


class Serial(BellMcCaffrey):
    """CR2 on stretches of a series, times the share of the variance that `serial` finds between stretches."""

    keywords = ("maxlags", "use_correction")

    def __init__(self, name: str, options: Mapping[str, Any], rows: Rows) -> None:
        super().__init__(name, options, rows.whole("cov_type='HAC'"))
        # Lazarus, Lewis, Stock and Watson's (2018) window, and half of Newey and West's (1994).
        self.maxlags = int(1.3 * len(rows) ** 0.5) - 1
        self.dependence = _stretches(rows, int(4 * (len(rows) / 100) ** (2 / 9)), options)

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
    dependence: Stretches

    def __init__(self, name: str, options: Mapping[str, Any], rows: Rows) -> None:
        super().__init__(name, options, rows.whole("cov_type='HAC'"))
        self.maxlags = options["maxlags"]
        check_count("maxlags", self.maxlags, 0)
        if self.maxlags >= len(rows):
            raise InputError(f"maxlags={self.maxlags} must be less than the {len(rows)} rows.")
        self.dependence = _stretches(rows, self.maxlags, options)

    def describe(self) -> str:
        return f"HAC ({self.maxlags} lags)"

    def total(self, estimates: Estimates, square: Square) -> Array:
        window, (shared, own) = self.maxlags + 1, estimates.scores().apart()
        influence = self.dependence.in_order(shared)

        def of(part: slice) -> Array:
            # Squares of moving sums weight each lag exactly as the Bartlett kernel does.
            running = np.pad(influence.of_estimates(part).product(), [(0, 0), (window, window - 1), (0, 0)])
            running.cumsum(axis=1, out=running)
            return square(Scores.of(running[:, window:] - running[:, :-window]), 1.0) / window

        cells = 0 if square is scores.everything else len(self.rows) * estimates.width
        total = np.concatenate([of(part) for part in chunks(len(estimates), cells)])
        total *= len(self.rows) / self.df_resid if self.options.get("use_correction") else 1
        return total + square(own, 1.0) if own else total


class Classical(Covariance):
    """The residuals' covariance times the sum of the squared weights."""

    pooled = True

    def total(self, estimates: Estimates, square: Square) -> Array:
        def pooled(both: Scores) -> tuple[Array, Array, Any]:
            rows, own = both.apart()
            hat, residuals = rows.hat, Scores.of(rows.vectors)
            coupling = hat @ hat.T if square is scores.everything else np.einsum("kn,kn->k", hat, hat)
            return square(residuals, 1.0), coupling, square(own, 1.0) if own else 0

        squares, coupling, own = estimates.reduce(pooled)
        if square is not scores.everything:
            coupling = coupling.reshape(-1, *[1] * (squares.ndim - 1))
        return squares * coupling / self.df_resid + own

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
        check_solves(estimates.sample, self.n_resamples * len(estimates))
        cells = 0 if square is scores.everything else self.n_resamples * estimates.width // 8
        return np.concatenate(
            [self._total(estimates[part], square) for part in chunks(len(estimates), cells)]
        )

    def _total(self, estimates: Estimates, square: Square) -> Array:
        clusters, rows = self.rows.whole("The bootstrap").clusters, len(self.rows)
        per_row = len(estimates) * (1 if estimates.streams else 8 * estimates.width)
        if estimates.streams and estimates.split:
            per_row = min(len(estimates), estimates.width)
        cells = rows * (self.rank + per_row) + len(estimates) * estimates.width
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
    "survey": Survey,
    "nonrobust": Classical,
    "bootstrap": Bootstrap,
    "fixed_weights": FixedWeights,
}
_NAMES = {name.lower(): name for name in _TYPES}


def choose_covariance(
    cov_type: Any, cov_kwds: Any, needs_groups: bool = True
) -> tuple[type[Covariance], str, dict[str, Any]]:
    """The class, its proper name and its checked options."""
    name = _NAMES.get(str(cov_type).lower(), cov_type)
    check_choice("cov_type", name, _TYPES)
    if not isinstance(cov_kwds, Mapping | None):
        raise InputError(f"cov_kwds must be a dict, not {type(cov_kwds).__name__}.")
    kind, options = _TYPES[name], dict(cov_kwds or {})
    if unknown := [key for key in options if key not in kind.keywords]:
        takes = f"only {listing(kind.keywords)}" if kind.keywords else "none"
        hint = " For clustered errors set cov_type='cluster'." if "groups" in unknown else ""
        hint = " For a stratified sample set cov_type='survey'." if "strata" in unknown else hint
        if name == "cluster" and set(unknown) <= set(LiangZeger.keywords):
            hint = " It has its own corrections; for statsmodels' use cov_type='CR1'."
        raise InputError(f"cov_kwds has {listing(unknown)}, but cov_type={name!r} takes {takes}.{hint}")
    if options.get("groups") is None:
        options.pop("groups", None)
        if needs_groups and name in ("cluster", "CR1"):
            raise InputError(f"cov_type={name!r} needs cov_kwds={{'groups': a column name or an array}}.")
    return NeweyWest if options.get("maxlags") is not None else kind, name, options
