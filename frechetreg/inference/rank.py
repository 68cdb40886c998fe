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
from frechetreg.rows import Block


def rank_pvalues(tests: Significance, numerical_rank: int) -> Array:
    """P-values of "the rank is below k", for k from 1 to the numerical rank.

    Each tests the effects that are left once the k − 1 strongest directions are removed from both sides.
    """
    left, strengths, right = np.linalg.svd(tests.rule.coefficients[1:], full_matrices=False)
    count = min(numerical_rank, len(strengths))
    if not count:
        return np.ones(numerical_rank)
    complete = np.linalg.qr(left, mode="complete")[0]
    spans = np.vstack([np.zeros(len(complete)), complete])
    statistics = np.cumsum(strengths[::-1] ** 2)[::-1]
    if isinstance(tests, UnitSignificance):
        references = _for_units(tests, spans, right[:count].T)
    else:
        assert isinstance(tests, RowSignificance)
        references = _for_rows(tests, spans, right[:count].T)
    pvalues = np.ones(numerical_rank)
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
    along, rest = _split(tests.residuals(tests.rows.spaced(reference.MAX_UNITS))[1], right)
    gram = rest @ rest.T
    references: list[reference.FReference | None] = []
    for k in reversed(range(count)):
        gram += np.outer(along[:, k], along[:, k])
        dimension = reference.effective_dimension(gram, len(tests.rows), rule.design.rank)
        references.append(tests.reference(totals[k], dimension) if totals[k][1] > 0 else None)
    return references[::-1]


def _for_units(tests: UnitSignificance, spans: Array, right: Array) -> list[reference.FReference | None]:
    along, rest = _split(tests.sums[1], right)
    return [
        tests.unit_scores(spans[:, k:], np.concatenate([along[:, :, k:], rest], axis=2))[0].reference()
        for k in range(right.shape[1])
    ]
