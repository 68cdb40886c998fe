"""Several models' coefficients in one table."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from frechetreg.core.wording import MAX_RESPONSES
from frechetreg.exceptions import InputError, InputTypeError, UnavailableError
from frechetreg.results.base import Results
from frechetreg.results.linear import FrechetResults
from frechetreg.results.tidy import long_table

if TYPE_CHECKING:
    from frechetreg.report.columns import ModelColumns


def summary_col(
    results: Any, responses: Any = None, *, model_names: Any = None, stars: bool = False
) -> "ModelColumns":
    """A column for each model and response, with errors in parentheses.

    Parameters
    ----------
    results : list, or dict by name, of results
        A model in a curved space shows its `slopes`.
    responses : names or positions, optional
        As in `summary`. By default each model takes the first one's choice, if it has those responses.
    model_names : list of str, optional
    stars : bool
        Mark p-values below 0.1, 0.05 and 0.01.

    Returns
    -------
    ModelColumns
        To print, or for `as_frame`, `as_latex`, `as_html` and `as_csv`.
    """
    from frechetreg.report.columns import ModelColumns

    if isinstance(results, Mapping):
        model_names, results = model_names or list(results), list(results.values())
    fits = list(results) if isinstance(results, list | tuple) else [results]
    if not fits or not all(isinstance(one, Results) for one in fits):
        raise InputTypeError("summary_col takes a list or a dict of results, as fit() gives them.")
    names = [f"({j + 1})" for j in range(len(fits))] if model_names is None else list(map(str, model_names))
    if len(set(names)) != len(names) or len(names) != len(fits):
        raise InputError(f"model_names must be {len(fits)} different names, one for each model.")

    first = fits[0].featured(MAX_RESPONSES, fits[0].space.flat).names if responses is None else []
    tables, facts = {}, {}
    for name, one in zip(names, fits, strict=True):
        own = one.space.coordinate_names() if one.space.flat else one.space.entry_names()
        tables[name] = _estimates(one, first if first and set(first) <= set(own) else responses)
        facts[name] = {
            "No. Observations": one.nobs,
            "R-squared": one.rsquared if one.affordable() else np.nan,
        }
        facts[name] |= {"Covariance Type": one.cov_type} if one.has_errors else {}
        structure = one.data.predictors.structure
        if structure and structure.past_names:
            past = one.object_params.reset_index(names="term")
            tables[name] = pd.concat(
                [tables[name], past.merge(tables[name]["response"].drop_duplicates(), "cross")]
            )
        if structure and structure.factors:
            facts[name]["Random intercept" if structure.random else "Absorbed"] = ", ".join(structure.factors)
    return ModelColumns(tables, facts, stars)


def _estimates(results: Any, responses: Any) -> pd.DataFrame:
    space = results.space
    shown = results.featured(MAX_RESPONSES, space.flat, responses)
    if not isinstance(results, FrechetResults):
        return long_table(
            results.model.exog_names, shown.names, shown.of(np.asarray(results.params)), None, 0.05
        )
    if space.flat:
        return long_table(
            results.coefficients.terms, shown.names, *results.coefficients.of_entries(shown), 0.05
        )
    if not space.numeric:
        raise UnavailableError(f"Fits in {space!r} have no coefficients. Use anova() or compare_fits().")
    return results.slopes().table_of(shown)
