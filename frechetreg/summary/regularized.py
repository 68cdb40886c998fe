"""The summary of a shrunken fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from frechetreg.exceptions import listing
from frechetreg.results.friso import FrisoResults
from frechetreg.results.regularized import RegularizedResults
from frechetreg.summary import sections
from frechetreg.summary.page import Summary, Table, number
from frechetreg.wording import shortened

MAX_TERMS = 16


def summarise(results: RegularizedResults) -> Summary:
    """At most about two screens, whatever the numbers of predictors and responses."""
    # Moving one of several collinear predictors alone would leave the data far behind.
    moves = 0 if results.condition_number > sections.HIGH_CONDITION else sections.MAX_SETTINGS
    labels, queries, typical_note = sections.typical_queries(results, moves)
    tables = [_facts(results), _means(results, ["Fréchet mean", *labels], queries.exog)]
    if results.space.flat:
        tables.append(_coefficients(results))
    if len(results.theta.shares):
        tables.append(_directions(results))
    notes = [*_notes(results), *sections.input_notes(results), *([typical_note] if labels else [])]
    return Summary(tables, notes)


def _facts(results: RegularizedResults) -> Table:
    left = [
        ("No. Predictors:", str(len(results._data.predictors.names))),
        ("Effective Df Model:", f"{results.df_model:.1f}"),
    ]
    right = [
        ("Effective rank:", f"{results.theta.effective_rank:.2f}"),
        ("Cond. No. (scaled):", number(results.condition_number, 3)),
    ]
    if results._tuned.errors is not None:
        right.append(("Least CV error:", number(results._tuned.errors.mean.min())))
    return sections.facts_table(
        "Regularized Fréchet Regression Results", results, left, right, sections.affordable(results)
    )


def _means(results: RegularizedResults, labels: list[str], exog: Any) -> Table:
    mean = results.space.decode(results._fit.sample.mean_anchor.copy())
    table = sections.means_table if results.space.numeric else sections.objects_table
    return table(results, labels, np.vstack([mean, results._fit.entries(exog)]), None)


def _coefficients(results: RegularizedResults) -> Table:
    space = results.space
    rule, terms, responses = results._fit.rule, results.model.exog_names, space.coordinate_names()
    shown = space.featured_coordinates(sections.MAX_RESPONSES)
    values = rule.coefficients(shown)
    slopes = values[1:]
    values /= np.broadcast_to(space.coordinate_scale(), len(responses))[shown]
    effects = np.linalg.norm(slopes, axis=1) * results._fit.sample.block.exog.std(axis=0)
    largest = np.sort(np.argsort(-effects, kind="stable")[:MAX_TERMS]) + 1
    some = (
        f"the {len(largest)} strongest of {len(slopes):,} predictors" if len(largest) < len(slopes) else None
    )
    title = sections.coefficients_title(space, sections.MAX_RESPONSES, some)
    header = ["", *(shortened(responses[at], 18) for at in shown)]
    return Table(title, header, [[terms[at], *map(number, values[at])] for at in (0, *largest)])


def _directions(results: RegularizedResults) -> Table:
    table = results.theta.table
    rows = [
        [direction, number(strength), f"{share:.2f}", "yes" if retained else "no"]
        for direction, strength, share, retained in table.head(sections.MAX_DIRECTIONS).itertuples()
    ]
    title = sections.theta_title(len(table))
    return Table(title, ["direction", "singular value", "share", "retained"], rows)


def _notes(results: RegularizedResults) -> Iterator[str]:
    yield "A shrunken fit is biased, so it has no standard errors or tests. Use fit() for those."
    if isinstance(results, FrisoResults):
        selected, count = results.selected, len(results._data.predictors.terms)
        where = "" if results.space.flat else ", on fixed coordinates,"
        which = f": {listing(selected, MAX_TERMS)}. To screen out noise, use stability_selection()"
        yield f"FRiSO{where} selected {len(selected)} of {count} terms{which if selected else ''}."
    settings = ", ".join(
        f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in results.tuning.items()
    )
    if results._tuned.errors is None:
        yield f"The tuning was given: {settings}."
        return
    shares = results._tuned.shares
    choice = "chose" if shares.max() == 1 else f"averaged {len(shares):,} candidates, led by"
    yield (
        f"Cross-validation{'' if results.space.flat else ' on fixed coordinates'} {choice} {settings}; see "
        "cv_curve. The least of its errors is optimistic: cv_error() and compare_fits() give a fair one."
    )
