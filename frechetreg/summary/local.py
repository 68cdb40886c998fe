"""The summary of a local linear fit."""

import numpy as np

from frechetreg.exceptions import check_number, listing
from frechetreg.results.local import LocalPrediction, LocalResults
from frechetreg.summary import sections
from frechetreg.summary.page import Summary, Table, number
from frechetreg.weights.local import MAX_PAIRS
from frechetreg.wording import shortened


def summarise(results: LocalResults, alpha: float) -> Summary:
    """The fit, its bandwidths, and fitted means at typical predictor values."""
    check_number("alpha", alpha, 0, 1)
    affordable = sections.affordable(results) and results.nobs**2 <= MAX_PAIRS
    tables, notes = [_facts(results, affordable), _bandwidths(results)], sections.input_notes(results)
    labels, queries, typical_note = sections.typical_queries(results)
    if labels:
        typical = LocalPrediction(results, queries)
        if results.space.numeric:
            tables.append(sections.means_table(results, labels, typical._entries, typical._se))
        else:
            radii = typical.confidence_radius(alpha) if results._covariance.maxlags is None else None
            tables.append(sections.objects_table(results, labels, typical._entries, radii))
        notes += [
            typical_note,
            "Errors are those of the local quadratic fit, on which intervals are centred.",
        ]
    names, axes = results._data.predictors.names, results._fit.rule.axes
    if transformed := [name for name, axis in zip(names, axes, strict=False) if axis.transform]:
        notes.append(
            f"The fit is locally linear in an asinh transform of {listing(transformed)}, which predicted "
            "better. The bandwidth is that at the median."
        )
    notes.append("Degrees of freedom are effective ones, from the trace of the smoother.")
    if not affordable:
        notes.append("R-squared takes a fit at every row, so it is left out here. Ask for .rsquared.")
    return Summary(tables, notes)


def _facts(results: LocalResults, affordable: bool) -> Table:
    left = [
        ("Df Model, Residuals:", f"{results.df_model:.1f}, {results.df_resid:.1f}"),
        ("Covariance Type:", results._covariance.describe()),
    ]
    right = [("Kernel:", results.kernel)]
    if results.cv_curve is not None:
        right.append(("Cross-validated error:", number(results.cv_curve["cv_error"].min())))
    return sections.facts_table("Local Fréchet Regression Results", results, left, right, affordable)


def _bandwidths(results: LocalResults) -> Table:
    rule, exog = results._fit.rule, results._fit.sample.block.exog
    ends = np.stack([exog.min(axis=0), exog.max(axis=0)])
    headers, columns = ["bandwidth", "least value", "greatest value"], np.vstack([rule.bandwidth, ends]).T
    if (widest := rule.bandwidths(exog).max(axis=0)).tolist() != rule.bandwidth.tolist():
        headers, columns = [*headers, "widest bandwidth"], np.column_stack([columns, widest])
    rows = [
        [shortened(name), *map(number, values)]
        for name, values in zip(results._data.predictors.names, columns, strict=True)
    ]
    title = "Bandwidth, as given" if results.cv_curve is None else "Bandwidth, by cross-validation"
    return Table(title, ["", *headers], rows)
