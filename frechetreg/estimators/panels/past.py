"""One number for each past object: least squares, pooled over the coordinates."""

import numpy as np

from frechetreg.core.arrays import Array, check_size, crossed_codes, squared_norms
from frechetreg.estimators.panels.levels import Levels
from frechetreg.estimators.panels.structure import Structure
from frechetreg.exceptions import InputError
from frechetreg.fitting.design import orthonormalise

MAX_NEWTON_STEPS, DIFFERENCE = 50, 1e-6


class NickellBias:
    """Absorbing a level's mean puts each row's noise into its neighbours' lags (Nickell 1981).

    Row s takes σₛ² Σₜ (wₜ/W) ψₜ₋ₖ₋ₛ from the normal equation of lag k, for the rows t of its series and
    level, whose weights total W, and the lags' impulse response ψ. Adding that back is the method of moments
    of Breitung, Kripfganz and Hayakawa (2022), here with gaps and weights.
    """

    def __init__(self, structure: Structure, levels: Levels, positions: Array) -> None:
        self.structure, self._n = structure, len(positions)
        #: For each factor that has a series' rows together, those rows' places in a table of their shares.
        self.tables = {}
        for factor, (codes, totals) in enumerate(zip(levels.codes, levels.totals, strict=True)):
            cells = crossed_codes(structure.units[positions], codes)
            rows = np.flatnonzero(np.bincount(cells)[cells] > 1)
            if len(rows):
                cells, ticks = (
                    np.unique(cells[rows], return_inverse=True)[1],
                    structure.ticks[positions[rows]],
                )
                last = np.zeros(cells.max() + 1, dtype=int)
                np.maximum.at(last, cells, ticks)
                # Time runs backwards, since a row's noise is in the rows that follow it.
                ages = last[cells] - ticks + max(structure.lags)
                check_size("The panel's periods", (len(last), ages.max() + 1), "Drop the sparsest units.")
                shares = np.zeros((len(last), ages.max() + 1))
                shares[cells, ages] = (levels.weights / totals[codes])[rows]
                self.tables[factor] = rows, cells, ages, shares

    def __call__(self, coefficients: Array) -> Array:
        """(n, J) multiples of the rows' squared residuals."""
        factors = np.zeros((self._n, len(coefficients)))
        for rows, cells, ages, shares in self.tables.values():
            reach = self.structure.impulses(coefficients, shares)
            for column, lag in enumerate(self.structure.lags):
                factors[rows, column] += reach[cells, ages - lag] / (1 - shares[cells, ages])
        return factors


class PastCoefficients:
    """β for (1 + J, n, q) residuals, from the design and any effects, of the responses and past objects.

    Attributes
    ----------
    values : (J,)
    influences : (n, J) each row's on them
    direction : (q,) a unit vector along which the past objects vary much
    weights, basis : (n, J) the rows' weights in β from that direction, and an orthonormal basis for those
    """

    def __init__(
        self, residuals: Array, sizes: Array, names: tuple[str, ...], bias: NickellBias | None
    ) -> None:
        """`sizes` (J,) are the past objects' sums of squares before anything was taken out."""
        by_row, pasts = np.einsum("anq,bnq->nab", residuals, residuals), residuals[1:]
        gram = by_row.sum(axis=0)
        for count, name in enumerate(names, 2):
            if not np.linalg.eigvalsh(gram[1:count, 1:count])[0] > 1e-13 * sizes[: count - 1].max():
                raise InputError(
                    f"{name} does not vary, once the other terms and any effects are taken out. Leave it out."
                )

        def moments(values: Array) -> Array:
            signed = np.append(1, -values)
            products = by_row @ signed
            return products[:, 1:] + (bias(values) * (products @ signed)[:, None] if bias else 0)

        hessian = gram[1:, 1:]
        self.values = np.linalg.solve(hessian, gram[1:, 0])
        for _ in range(MAX_NEWTON_STEPS if bias else 0):
            nudges = DIFFERENCE * np.eye(len(names))
            changes = [(moments(self.values - d) - moments(self.values + d)).sum(axis=0) for d in nudges]
            hessian = np.transpose(changes) / (2 * DIFFERENCE)
            if not (np.isfinite(hessian).all() and np.linalg.eigvals(hessian).real.min() > 0):
                raise InputError(
                    "Lags beside absorbed effects are biased, and these series are too short or too "
                    "persistent for the correction. Leave out the effects or the lags, or give more periods."
                )
            step = np.linalg.solve(hessian, moments(self.values).sum(axis=0))
            self.values += step
            if np.abs(step).max() < 1e-10:
                break
        self.influences = np.linalg.solve(hessian, moments(self.values).T).T
        direction = pasts[0] @ pasts[0, squared_norms(pasts[0]).argmax()] @ pasts[0]
        self.direction = direction / np.linalg.norm(direction)
        along = pasts @ self.direction
        self.weights = np.linalg.solve(hessian, along).T
        self.basis = orthonormalise(along.T, 1e-7 * np.sqrt(sizes), np.zeros(len(names)))[0]
