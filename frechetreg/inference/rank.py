"""How many directions the cross-covariance of predictors and responses has."""

from typing import Any

import numpy as np

from frechetreg.arrays import Array, squared_norms
from frechetreg.inference import reference
from frechetreg.inference.significance import (
    NEGLIGIBLE,
    RowSignificance,
    Significance,
    UnitSignificance,
    residual_variances,
)
from frechetreg.rows import MAX_UNITS, Block

#: A direction this far below the size of the responses is rounding.
ROUNDING = 1e-14


def rank_pvalues(tests: Significance, directions: int) -> Array:
    """P-values of "the rank is below k", for k from 1 to `directions`.

    Each tests the effects that are left once the k − 1 strongest directions are removed from both sides.
    """
    rule, pvalues = tests.rule, np.ones(directions)
    left, strengths, right = np.linalg.svd(rule.coefficients[1:], full_matrices=False)
    size = np.linalg.norm(rule.offset) * rule.design.root[0, 0] + np.linalg.norm(rule.coefficients)
    count = min(directions, int(np.count_nonzero(strengths > ROUNDING * size)))
    if not count:
        return pvalues
    complete = np.linalg.qr(left, mode="complete")[0]
    spans = np.vstack([np.zeros(len(complete)), complete])
    statistics = np.cumsum(strengths[::-1] ** 2)[::-1]
    if isinstance(tests, UnitSignificance):
        references = _for_units(tests, spans, right[:count].T)
    else:
        assert isinstance(tests, RowSignificance)
        references = _for_rows(tests, spans, right[:count].T)
    for k, (match, statistic) in enumerate(zip(references, statistics, strict=False)):
        pvalues[k] = 0 if match is None or match.mean <= NEGLIGIBLE * statistic else match.pvalue(statistic)
    return pvalues


def _split(residuals: Array, right: Array) -> tuple[Array, Array]:
    """Residuals along each direction, and what no direction holds."""
    along = residuals @ right
    return along, residuals - along @ right.T


def _for_rows(tests: RowSignificance, spans: Array, right: Array) -> list[reference.FReference | None]:
    rule, count = tests.rule, right.shape[1]

    def sums(block: Block) -> tuple[Any, ...]:
        basis = rule.design.orthonormal(block)
        along, rest = _split(rule.residuals(block, basis), right)
        # Summed from the weakest direction up, so that small remainders don't cancel.
        squares = np.cumsum(along[:, ::-1] ** 2, axis=1)[:, ::-1] + squared_norms(rest)[:, None]
        variances, tested = residual_variances(basis, squares), basis @ spans
        return tuple(reference.f_sums(tested[:, k:], variances[:, k]) for k in range(count))

    totals = tests.rows.reduce(sums)
    sample = tests.rows.spaced(MAX_UNITS)
    along, gram = np.zeros((len(sample), count)), np.zeros((len(sample), len(sample)))
    for columns, residuals in tests.sampled_residuals(sample):
        along += residuals @ right[columns]
    for columns, residuals in tests.sampled_residuals(sample):
        residuals -= along @ right[columns].T
        gram += residuals @ residuals.T
    references: list[reference.FReference | None] = []
    for k in reversed(range(count)):
        gram += np.outer(along[:, k], along[:, k])
        references.append(tests.reference(totals[k], tests.dimension(gram)) if totals[k][1] > 0 else None)
    return references[::-1]


def _for_units(tests: UnitSignificance, spans: Array, right: Array) -> list[reference.FReference | None]:
    along, rest = _split(tests.sums[1], right)
    return [
        tests.unit_scores(spans[:, k:], np.concatenate([along[:, :, k:], rest], axis=2))[0].reference()
        for k in range(right.shape[1])
    ]
