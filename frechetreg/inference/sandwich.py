"""Errors, covariances, bands and balls for any number of estimates, in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from frechetreg.core.arrays import Array, check_size, chunks, progress
from frechetreg.core.rows import BLOCK_CELLS
from frechetreg.exceptions import check_count, check_number, listing, warn
from frechetreg.fitting import scores
from frechetreg.inference import bands, reference
from frechetreg.inference.covariance import Covariance, Variances
from frechetreg.inference.influence import Estimates, Fits
from frechetreg.inference.many_estimates import interpolated, worth_interpolating
from frechetreg.inference.units import satterthwaite


class Errors(NamedTuple):
    """(k, D) standard errors, and the (k, 1 or D) degrees of freedom of their t distributions."""

    se: Array
    df: Array

    def critical(self, alpha: float) -> Array:
        """For pointwise intervals."""
        check_number("alpha", alpha, 0, 1)
        return -scipy.special.stdtrit(self.df, alpha / 2)

    def ratios(self, effects: Array) -> Array:
        """NaN for 0/0, as a constant response gives."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return effects / self.se

    def pvalues(self, effects: Array) -> Array:
        return 2 * scipy.special.stdtr(self.df, -np.abs(self.ratios(effects)))


@dataclass(frozen=True)
class Sandwich:
    """A covariance type applied to estimates. `why_unmeasured` gives the warning for those with no error."""

    covariance: Covariance
    why_unmeasured: Callable[[], str]

    def _parts(self, estimates: Estimates, cells: int = 0) -> list[slice]:
        """Runs of estimates for one pass each, which needs `cells` for each beside its influences."""
        covariance, rows = self.covariance, len(self.covariance.rows)
        if estimates.own_designs and not covariance.independent:
            return chunks(len(estimates), 1, 1)
        if estimates.streams and covariance.maxlags is None and covariance.dependence.plain:
            rows = min(rows, max(BLOCK_CELLS // (covariance.rank + estimates.width), 2 * covariance.rank))
        if not covariance.independent:
            cells += min(covariance.dependence.n_units * covariance.rank, 2**22 // covariance.rank)
        if not (estimates.shares_residuals and covariance.dependence.plain):
            return chunks(len(estimates), cells + rows * estimates.width)
        # A pass costs as much as `rank` estimates do, whatever their number.
        return chunks(len(estimates), max(cells, rows), max(2**20, rows * covariance.rank))

    def _variances(self, estimates: Estimates) -> Variances:
        covariance = self.covariance
        degree = 2 if covariance.textbook else 4
        if (
            isinstance(estimates, Fits)
            and estimates.shares_residuals
            and worth_interpolating(len(estimates), covariance.rank, degree, len(covariance.rows))
        ):
            lengths = np.linalg.norm(estimates.functionals, axis=1, keepdims=True)
            forms = interpolated(
                lambda nodes: covariance.forms(estimates.of_functionals(nodes)),
                estimates.functionals / np.maximum(lengths, 1e-300),
                degree,
            )
            found = covariance.variances(forms, estimates)
            return found._replace(values=found.values * lengths**2)
        parts = [estimates[part] for part in self._parts(estimates)]
        each = [covariance.variances(covariance.forms(part), part) for part in progress(parts, "Errors")]
        return Variances(*map(np.concatenate, zip(*each, strict=True)))

    def errors(self, estimates: Estimates) -> Errors:
        """NaN, with a warning, for an estimate whose noise cannot be measured."""
        if not len(estimates):
            return Errors(np.empty((0, 0)), np.empty((0, 1)))
        values, df, unmeasured = self._variances(estimates)
        if unmeasured.any():
            warn(self.why_unmeasured())
        if len(singular := np.flatnonzero(np.isnan(values).any(axis=1) & ~unmeasured[:, 0])):
            warn(f"Query {listing(singular)} has no sandwich error: its objective has a kink or is flat.")
        df = np.nan_to_num(df, nan=1) if self.covariance.use_t else np.full(df.shape, np.inf)
        return Errors(np.sqrt(np.where(unmeasured, np.nan, np.maximum(values, 0))), df)

    def covariances(self, estimates: Estimates, errors: Errors) -> Array:
        """(k, D, D), with the squared errors on the diagonals."""
        check_size("cov", (len(estimates), *[estimates.width] * 2), "Ask for fewer rows, or use se_mean.")
        parts = self._parts(estimates, len(self.covariance.rows) * estimates.width)
        totals = [self.covariance.total(estimates[part], scores.within_estimates) for part in parts]
        return _with_errors(np.concatenate(totals), errors.se)

    def joint(self, estimates: Estimates, errors: Errors) -> Array:
        """(D·k, D·k), entry-major, with the squared errors on the diagonal."""
        total = self._joint(estimates).transpose(0, 2, 1, 3)
        return _with_errors(total.reshape(errors.se.size, -1), errors.se.T.ravel())

    def _joint(self, estimates: Estimates) -> Array:
        side = len(estimates) * estimates.width
        check_size("The covariance", (side, side), "Use bse, or fit fewer responses at a time.")
        return self.covariance.total(estimates, scores.everything)

    def principal_axes(self, estimates: Estimates) -> Array:
        """(k, k) eigenvectors of the estimates' sandwich, averaged over entries of any units."""
        blocks = np.einsum("ddab->dab", self._joint(estimates))
        traces = np.einsum("daa->d", blocks)
        return np.linalg.eigh(np.tensordot(1 / np.where(traces > 0, traces, 1), blocks, 1))[1]

    def band(self, estimates: Estimates, errors: Errors, alpha: float, seed: int, live: Any = True) -> Array:
        """(k, D) critical values that cover at once those entries of a row which the booleans `live` mark."""
        check_count("seed", seed, 0)
        critical, live = errors.critical(alpha) + 0 * errors.se, live & (errors.se > 0)
        rows = np.flatnonzero(live.sum(axis=1) > 1)
        dependence, width = self.covariance.dependence, estimates.width
        cells = width * min(dependence.n_units, BLOCK_CELLS // width if estimates.streams else np.inf)
        parts = self._parts(estimates[rows], int(max(cells, width * min(width, dependence.n_units))))
        for part in progress(parts, "Bands"):
            for row, shape in zip(
                rows[part], bands.error_shapes(estimates[rows[part]], dependence), strict=True
            ):
                critical[row] = shape.critical_values(live[row], errors.df[row], alpha, seed)
        return critical

    def radii(self, tangents: Estimates, alpha: float) -> Array:
        """(k,) radii of confidence balls, which reach as far as the interval along any axis."""
        errors = self.errors(tangents)
        radii = (errors.critical(alpha) * errors.se).max(axis=1)
        rows = np.flatnonzero(radii > 0) if errors.se.shape[1] > 1 else np.empty(0, dtype=int)
        for part in self._parts(tangents[rows], len(self.covariance.rows) * tangents.width):
            some = tangents[rows[part]]
            matches = reference.unit_references(some, chunks(len(some), 1, 1), self.covariance.dependence)[0]
            radii[rows[part]] = np.maximum(
                radii[rows[part]], [match.quantile(alpha) ** 0.5 for match in matches]
            )
        return radii

    def hotelling_df(self, estimates: Estimates, errors: Errors, responses: int) -> float:
        """Degrees of freedom of the Wishart distribution that is as noisy as the sandwich of k estimates with
        orthonormal weights, in this many responses (Pustejovsky and Tipton 2018)."""
        count = len(estimates)
        apart, together, across = self.covariance.dependence.sums(
            estimates, lambda units: (units.carriers(), units.carriers(slice(None)), units.cross_squares())
        )[0]
        if apart.overlaps:
            overlaps = np.concatenate(apart.overlaps)
            flat = overlaps.reshape(len(overlaps), -1)
            for own in overlaps.transpose(1, 0, 2):
                products = (own.T @ flat).reshape(own.shape[1], count, -1)
                across += np.einsum("atb,bta", products, products)
        noise = (together.squares + together.between)[0] * responses + across
        df = (count * responses + 1) * together.total[0] ** 2 / count / max(noise, 1e-300)
        if self.covariance.textbook or not self.covariance.use_t:
            return df
        # Whatever else lowers the t distributions' degrees of freedom lowers these too.
        plain = satterthwaite(apart.total, apart.squares + apart.between)[:, None]
        return float(1 / (1 / max(df, 1) + np.mean(1 / errors.df - 1 / plain)))


def _with_errors(covariances: Array, se: Array) -> Array:
    """(..., D, D) covariances rescaled to (..., D) errors. Entries that show no noise are uncorrelated."""
    sds = np.sqrt(np.maximum(np.einsum("...ii->...i", covariances), 0))
    factors = se / np.where(sds > 1e-6 * se, sds, np.inf)
    covariances = covariances * factors[..., :, None] * factors[..., None, :]
    np.einsum("...ii->...i", covariances)[:] = se**2
    return covariances
