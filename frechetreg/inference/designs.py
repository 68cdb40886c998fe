"""Designs whose sandwich is not a plain sum over clusters: stratified samples, and crossed clusters."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, group_sums
from frechetreg.fitting import scores
from frechetreg.fitting.scores import Scores
from frechetreg.inference.clusters import ClusterSum
from frechetreg.inference.dependence import Dependence, Kernel
from frechetreg.inference.influence import Estimates
from frechetreg.inference.units import RowUnits, Totals, Units


def _clusters_of(rows: Scores, codes: Array) -> list[Any]:
    listed = ClusterSum(lambda units: [units], np.bincount(codes))
    return listed.finish(listed.start(replace(rows, clusters=codes)))


@dataclass(frozen=True)
class Strata(Dependence):
    """Σ nₕ/(nₕ − 1) Σ (z − z̄ₕ)(z − z̄ₕ)ᵀ over the totals z of each stratum's nₕ units (Binder 1983).

    Attributes
    ----------
    units : (n,) each row's sampling unit
    strata : (G,) each unit's stratum. A unit may have no row left, and then its total is 0
    """

    name = "survey"
    plain = False
    units: Array
    strata: Array
    df: int = 1

    @property
    def n_units(self) -> int:  # type: ignore[override]
        return len(self.strata)

    def shared_sums(self, estimates: Estimates, of_units: Kernel, of_rows: Kernel) -> tuple[Any, Any, Any]:
        rows, own = estimates.scores().apart()
        clusters, counts = _clusters_of(rows, self.units), np.bincount(self.strata)[self.strata, None, None]
        totals = np.zeros((self.n_units, len(estimates), rows.vectors.shape[2]))
        for units in clusters:
            totals[units.codes] = units.raw.vectors.transpose(1, 0, 2)
        totals -= group_sums(self.strata, totals)[self.strata] / counts
        totals *= np.sqrt(counts / np.maximum(counts - 1, 1))
        return (
            of_units(Totals(Scores.of(totals.transpose(1, 0, 2)), self.df, clusters)),
            of_rows(RowUnits(rows)),
            own,
        )


@dataclass(frozen=True)
class Crossed(Dependence):
    """V₁ + V₂ − V₁₂, for two sets of clusters and their intersections (Cameron, Gelbach and Miller 2011).

    Attributes
    ----------
    codes : (n,) for each of the three
    factors : on the three sandwiches of raw scores; None for CR2's scores instead
    """

    name = "two-way clustered"
    plain = False
    codes: tuple[Array, ...]
    df: int
    factors: tuple[float, ...] | None = None

    @property
    def n_units(self) -> int:  # type: ignore[override]
        return sum(int(codes.max()) + 1 for codes in self.codes[:2])

    def ways(self, estimates: Estimates) -> tuple[list[list[Scores]], list[Units], Scores, Any]:
        """The scores of each set's clusters, in batches; the first two sets' units; and the rows' scores."""
        block, sets = estimates.sample.coordinates.whole("A two-way covariance"), []
        # Absorbed effects stay in the scores of the clusters that they are nested in, so each has its own.
        each = [estimates.scores_of(replace(block, clusters=codes)).apart() for codes in self.codes]
        clusters = [_clusters_of(rows, codes) for (rows, _), codes in zip(each, self.codes, strict=True)]
        for way, factor in zip(clusters, self.factors or (0, 0, 0), strict=True):
            sets.append([units.raw.scaled(factor**0.5) if factor else units.corrected for units in way])
        return sets, clusters[0] + clusters[1], *each[0]

    def combined(self, first: Array, second: Array, both: Array) -> Array:
        """Variances. The difference is noisy, so under CR2 it is never less than both of its parts."""
        total, least = first + second - both, np.minimum(first, second)
        return np.where(total > 0, total, least) if self.factors else np.maximum(total, least)

    def shared_sums(self, estimates: Estimates, of_units: Kernel, of_rows: Kernel) -> tuple[Any, Any, Any]:
        """Bands and tests take their variances from the difference, and their correlations from the sum."""
        sets, clusters, rows, own = self.ways(estimates)
        first, second, both = (np.sum([scores.variances(batch) for batch in way], axis=0) for way in sets)
        shares = self.combined(first, second, both) / np.maximum(first + second, 1e-300)
        totals = np.concatenate([batch.product() for batch in sets[0] + sets[1]], axis=1)
        units = Totals(Scores.of(totals * np.sqrt(shares)[:, None]), self.df, clusters)
        return of_units(units), of_rows(RowUnits(rows)), own
