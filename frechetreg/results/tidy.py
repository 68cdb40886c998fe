"""Long tables, with one line for each estimate and entry."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.inference.sandwich import Errors


def long_table(
    terms: Sequence[Any],
    responses: Sequence[Any],
    estimates: Array,
    errors: Errors | None,
    alpha: float,
    centres: Array | None = None,
) -> pd.DataFrame:
    """For (k, s) estimates. Tests and intervals are about `centres`, where those are less biased."""
    errors = errors or Errors(np.full(estimates.shape, np.nan), np.ones(1))
    centres, half_width = estimates if centres is None else centres, errors.critical(alpha) * errors.se
    numbers = {
        "estimate": estimates,
        "se": errors.se,
        "statistic": errors.ratios(centres),
        "pvalue": errors.pvalues(centres),
        "lower": centres - half_width,
        "upper": centres + half_width,
    }
    names = {
        "term": pd.Index(terms, tupleize_cols=False).repeat(len(responses)),
        "response": pd.Index(list(responses) * len(terms), tupleize_cols=False),
    }
    return pd.DataFrame(names | {name: values.ravel() for name, values in numbers.items()})


def columns_of(errors: Errors, positions: Array) -> Errors:
    return Errors(*(part[:, positions] for part in np.broadcast_arrays(*errors)))
