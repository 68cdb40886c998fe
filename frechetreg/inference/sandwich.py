"""Standard errors and covariances of any number of estimates, in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from frechetreg.arrays import Array, check_size, chunks, progress
from frechetreg.exceptions import check_count, check_number, listing, warn
from frechetreg.inference import bands, scores
from frechetreg.inference.covariance import Covariance
from frechetreg.inference.influence import Estimates, LinearEstimates

NOT_SMOOTH = "has no sandwich error: its objective has a kink or is flat."


@dataclass(frozen=True)
class Sandwich:
    """A covariance type applied to estimates. `index` names the rows in warnings."""

    covariance: Covariance
    index: pd.Index | None

    @property
    def shares_df(self) -> bool:
        """Does one critical value serve every pointwise interval?"""
        return self.covariance.maxlags is None

    def standard_errors(self, estimates: Estimates) -> Array:
        """(k, D)."""
        covariance = self.covariance
        if not len(estimates):
            return np.empty((0, 0))
        many = len(estimates) > 4 * covariance.design.rank
        if (
            many
            and isinstance(estimates, LinearEstimates)
            and estimates.is_linear
            and not covariance.fixed_weights
        ):
            # One pass over the rows then serves every query.
            basis = covariance.total(estimates.on_basis(), scores.within_entries)
            parts = chunks(len(estimates), basis[:, 0].size)
            functionals = [estimates.functionals[part] for part in parts]
            variances = np.vstack([np.einsum("dkr,kr->kd", rows @ basis, rows) for rows in functionals])
        else:
            variances = self._in_chunks(estimates, scores.variances)
        return self.blanked(np.sqrt(np.maximum(variances, 0)), estimates)

    def covariances(self, estimates: Estimates) -> Array:
        """(k, D, D)."""
        size = (len(estimates), estimates.width, estimates.width)
        check_size("cov", size, "Ask for fewer rows, or use se_mean.")
        return self.blanked(self._in_chunks(estimates, scores.within_estimates), estimates)

    def joint(self, estimates: Estimates) -> Array:
        """(D·k, D·k), entry-major."""
        side = len(estimates) * estimates.width
        check_size("The covariance", (side, side), "Use bse, or fit fewer responses at a time.")
        total = self.covariance.total(estimates, scores.everything)
        blind = self.blind(estimates)
        total[:, :, blind] = total[:, :, :, blind] = np.nan
        return total.transpose(0, 2, 1, 3).reshape(side, side)

    def critical_value(self, alpha: float) -> float:
        """For a pointwise interval."""
        check_number("alpha", alpha, 0, 1)
        return float(-scipy.special.stdtrit(self.covariance.df, alpha / 2))

    def band(
        self, estimates: Estimates, se: Array, alpha: float, seed: int, live: Array | None = None
    ) -> tuple[Array, Array]:
        """(k, D) errors and (k, 1) critical values for bands that cover a row's entries at once.

        Dependent rows get errors from whole units, corrected for bias, in place of `se`.
        Only the entries that the (k, D) booleans `live` mark count towards the joint level.
        """
        check_count("seed", seed, 0)
        return self._widths(estimates, se, alpha, live, lambda noise: noise.critical_value(alpha, seed))

    def pointwise(self, estimates: Estimates, se: Array, alpha: float) -> tuple[Array, Array]:
        """The same for intervals that each cover one entry."""
        return self._widths(estimates, se, alpha, None, lambda noise: noise.critical_value(alpha, None))

    def _widths(
        self,
        estimates: Estimates,
        se: Array,
        alpha: float,
        live: Array | None,
        critical_value: Callable[[bands.Noise], float],
    ) -> tuple[Array, Array]:
        pointwise = self.critical_value(alpha)
        errors, critical = se.copy(), np.full((len(se), 1), pointwise)
        live = np.ones(se.shape, dtype=bool) if live is None else live
        for row, one in self._one_by_one(estimates, (se * live).sum(axis=1) > 0):
            if not one.hat.any():  # A contrast of a query with itself.
                continue
            entries = live[row]
            noise = bands.Noise.of(one.on_entries(entries), self.covariance)
            critical[row] = max(critical_value(noise), pointwise)
            if not self.covariance.independent:
                least = se[row, entries] * pointwise / critical[row]
                errors[row, entries] = np.maximum(np.linalg.norm(noise.root, axis=0), least)
        return errors, critical

    def radii(self, tangents: Estimates, alpha: float) -> Array:
        """(k,) radii of confidence balls."""
        check_number("alpha", alpha, 0, 1)
        radii = np.full(len(tangents), np.nan)
        for row, one in self._one_by_one(tangents, ~self.blind(tangents)):
            if np.isnan(one.vectors).any():
                warn(f"Query {row} {NOT_SMOOTH}")
            else:
                radii[row] = bands.ball_radius(one, self.covariance, alpha)
        return radii

    def _one_by_one(self, estimates: Estimates, wanted: Any) -> Iterator[tuple[int, scores.Scores]]:
        rows = np.flatnonzero(wanted)
        for part in progress(chunks(len(rows), len(self.covariance.rows) * estimates.width), "Bands"):
            batch = estimates[rows[part]].scores(self.covariance.fixed_weights)
            yield from ((row, batch.one(position)) for position, row in enumerate(rows[part]))

    def _in_chunks(self, estimates: Estimates, square: scores.Square) -> Array:
        parts = chunks(len(estimates), self.covariance.cells(estimates))
        total = np.concatenate(
            [self.covariance.total(estimates[p], square) for p in progress(parts, "Errors")]
        )
        if len(singular := np.flatnonzero(np.isnan(total).reshape(len(total), -1).any(axis=1))):
            warn(f"Query {listing(singular)} {NOT_SMOOTH}")
        return total

    def blanked(self, values: Array, estimates: Estimates) -> Array:
        """(k, ...) values, NaN for the estimates whose noise cannot be measured."""
        values[self.blind(estimates)] = np.nan
        return values

    def blind(self, estimates: Estimates) -> Array:
        """(k,) booleans, with a warning if any is set: which estimates rest on one row or cluster alone?"""
        functionals = estimates.in_design
        if functionals is None:
            return np.zeros(len(estimates), dtype=bool)
        blind = self.covariance.blind_spots.touch(functionals)
        if blind.any():
            warn(self.blind_spot_note())
        return blind

    def blind_spot_note(self) -> str:
        rows = self.covariance.blind_spots.rows
        if not len(rows):
            return (
                "One cluster alone settles part of the design, as its own dummy does, so errors that rest on "
                "that part are NaN. The other errors stand."
            )
        return (
            f"Row {listing(rows if self.index is None else self.index[rows])} has leverage 1, so errors that "
            "rest on it cannot be estimated and are NaN. Look for a rare level or an extreme value."
        )
