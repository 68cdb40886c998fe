"""The parts of a summary that every estimator has."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from frechetreg.arrays import Array
from frechetreg.results.base import BaseResults
from frechetreg.results.queries import Queries
from frechetreg.spaces import Space
from frechetreg.summary.page import Table, number
from frechetreg.wording import shortened, value_text

MAX_WIDTH = 96
MAX_SETTINGS = 8
MAX_ENTRIES = 6
MAX_RESPONSES = 5
MAX_DIRECTIONS = 6
HIGH_CONDITION = 30
#: In a curved space R² and each term test cost about n² × entries. Past this, a summary leaves them out.
MAX_CURVED_WORK = 4e7

Facts = Sequence[tuple[str, str]]


def facts_table(title: str, results: BaseResults, left: Facts, right: Facts, with_rsquared: bool) -> Table:
    """Labelled values in two columns: those of every fit, then the estimator's own."""
    left = [
        ("Dep. Variable:", shortened(results._data.response)),
        ("Space:", shortened(repr(results.space))),
        ("Method:", results.method),
        ("No. Observations:", str(results.nobs)),
        *left,
    ]
    right = [("Fréchet variance:", number(results.frechet_variance)), *right]
    if with_rsquared:
        right[:0] = [
            ("R-squared:", f"{results.rsquared:.3f}"),
            ("Adj. R-squared:", f"{results.rsquared_adj:.3f}"),
        ]
    rows = [[a, b, f"  {c}", d] for (a, b), (c, d) in zip_longest(left, right, fillvalue=("", ""))]
    return Table(title, None, rows, "lrlr")


def coefficients_title(space: Space, room: int, some_terms: str | None) -> str:
    """For a table with `room` for this many responses. `some_terms` says which it has, if not all."""
    shown, omitted = len(space.featured_coordinates(room)), [some_terms] if some_terms else []
    if shown < len(space.featured_coordinates(room + 1)):
        omitted.insert(0, f"{shown} of {len(space.coordinate_names()):,} responses")
    return "Coefficients" + (f" ({', '.join(omitted)}; all are in params)" if omitted else "")


def theta_title(directions: int) -> str:
    some = f" ({MAX_DIRECTIONS} of {directions} directions)" if directions > MAX_DIRECTIONS else ""
    return f"Θ diagnostics{some}"


def affordable(results: BaseResults, fits: int = 1) -> bool:
    """Can this many sets of fitted values be had in seconds?"""
    space = results.space
    return space.flat or fits * results.nobs**2 * len(space.entry_names()) <= MAX_CURVED_WORK


def input_notes(results: BaseResults) -> list[str]:
    """What the space is, and how the data was read."""
    data = results._data
    notes = [results.space.describe(), *data.notes]
    if data.n_dropped:
        unit = "row" if data.groups is None else "group"
        count = f"1 {unit} was" if data.n_dropped == 1 else f"{data.n_dropped:,} {unit}s were"
        notes.append(f"{count} dropped for missing values or zero weight.")
    if not results.converged:
        notes.append("Some fits did not converge. Raise maxiter.")
    return [note for note in notes if note]


def typical_queries(results: BaseResults, moves: int = MAX_SETTINGS) -> tuple[list[str], Queries, str]:
    """Labels and queries for typical predictor values, moved one variable at a time, and a note on them."""
    predictors = results._data.predictors
    typical = predictors.typical()
    usual = {name: values[0] for name, values in typical.items()}
    if not usual:
        return [], Queries(np.empty((0, 0)), np.empty(0, dtype=bool), None), ""
    changes = [(name, value) for name, values in typical.items() for value in values[1:4]]
    shown = changes[:moves]
    exog = predictors.at([usual, *({**usual, name: value} for name, value in shown)])
    known: Any = np.isfinite(exog).all(axis=1)
    known[known] = results._fit.rule.determines(exog[known])
    labels = [
        "At typical values",
        *(f"  {shortened(name)} = {shortened(value_text(value))}" for name, value in shown),
    ]
    labels = [label for label, keep in zip(labels, known, strict=True) if keep]
    stated = ", ".join(f"{name} = {value_text(value)}" for name, value in list(usual.items())[:MAX_SETTINGS])
    stated += ", …" if len(usual) > MAX_SETTINGS else ""
    note = f"Typical values are means and commonest levels: {stated}."
    if shown:
        note += " Each indented row changes one of them, numbers by one standard deviation."
    return labels, Queries(exog[known], known[known], None), note


def means_table(results: BaseResults, labels: list[str], entries: Array, se: Array | None) -> Table:
    """Fits, with errors if there are any, for as many entries as fit on the page."""
    space, names = results.space, results.space.entry_names()
    title = "Fitted Fréchet means" + ("" if se is None else " with standard errors")
    for limit in (MAX_ENTRIES, 5, 3, 2, 1):
        shown = space.featured_entries(limit)
        header, columns = [""], [labels]
        for entry in shown:
            header.append(shortened(names[entry]))
            columns.append([number(value) for value in entries[:, entry]])
            if se is not None:
                header.append("se")
                columns.append([number(value, 3) for value in se[:, entry]])
        width = sum(
            max(len(name), *map(len, column)) + 2 for name, column in zip(header, columns, strict=True)
        )
        if width <= MAX_WIDTH:
            break
    if len(shown) < len(space.featured_entries(MAX_ENTRIES + 1)):
        title += f" ({len(shown)} of {len(names):,} entries)"
    return Table(title, header, list(zip(*columns, strict=True)))


def objects_table(results: BaseResults, labels: list[str], entries: Array, radii: Array | None) -> Table:
    """Fits in a space whose objects aren't numbers."""
    objects = [shortened(repr(fitted), 40) for fitted in results.space.assemble(entries)]
    if radii is None:
        return Table("Fitted Fréchet means", ["", "object"], list(zip(labels, objects, strict=True)))
    rows = list(zip(labels, objects, map(number, radii), strict=True))
    return Table("Fitted Fréchet means with bootstrap confidence balls", ["", "object", "radius"], rows)
