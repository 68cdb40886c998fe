"""Stateful transforms of a formula, learned from all partitions."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import comb

from frechetreg.exceptions import FormulaError
from frechetreg.inputs.columns import Column
from frechetreg.inputs.dask.partitions import Part, Partitions
from frechetreg.inputs.formula.expressions import Expression, NotLearned
from frechetreg.inputs.formula.formulaic_internals import (
    State,
    options_of,
    polynomial_state,
    run,
    scaling_state,
)
from frechetreg.inputs.formula.reader import Cases
from frechetreg.inputs.formula.scope import BUILT_IN
from frechetreg.inputs.typical import ColumnMoments

_KNOWN = ("center", "scale", "standardize", "poly", "bs", "ns", "cr", "cs", "cc")
_AS_COLUMN = "compute it as a column of the data first"


@dataclass(frozen=True)
class Evidence:
    """What one partition says about the argument of a transform that has no state yet.

    Attributes
    ----------
    options : the transform's other arguments
    powers : for `poly`, the triangular factor of the powers of the argument less its mean here
    """

    slot: int
    transform: str
    options: dict[str, Any]
    moments: ColumnMoments
    powers: Any

    @classmethod
    def of(cls, shown: str, slot: int, function: Any, data: Any, args: Any, kwargs: Any) -> "Evidence":
        transform = next((name for name in _KNOWN if _identity(BUILT_IN[name]) == _identity(function)), None)
        if transform is None or isinstance(data, dict):
            raise FormulaError(f"On Dask, {shown} cannot be learned from all partitions: {_AS_COLUMN}.")
        try:
            options = options_of(function, data, *args, **kwargs)
        except TypeError as error:
            raise FormulaError(f"{shown} cannot be evaluated: {error}. Correct the term.") from None
        moments, powers = ColumnMoments.of(data), None
        if transform == "poly" and not options["raw"]:
            if data.ndim > 1 or not isinstance(options["degree"], int | np.integer) or options["degree"] < 1:
                raise FormulaError(f"{shown} needs one column and a whole degree of at least 1.")
            powers = np.linalg.qr(np.vander(data - moments.mean, options["degree"] + 1, True), mode="r")
        return cls(slot, transform, options, moments, powers)


class Pending(dict[int, Evidence]):
    """A partition's evidence for each expression, by position, that cannot be evaluated yet."""


def evaluate_all(expressions: Sequence[Expression], cases: Cases) -> list[Column] | Pending:
    """Each expression's values on a partition's complete rows, unless some have more to learn."""
    responses = {name: cases.names.column(name) for name in cases.left.variables}
    columns = cases.left.complete(cases.columns | responses, cases.selection)
    values, pending = [], Pending()
    for position, expression in enumerate(expressions):
        try:
            with cases.selection.naming_rows():
                values.append(expression.evaluate(columns, cases.selection.n_kept))
            expression.check_rowwise(columns, values[-1])
        except NotLearned as stop:
            if not stop.call:
                raise FormulaError(
                    f"On Dask, {expression.name} would summarise each partition apart. Use center(x) or "
                    "scale(x), or compute the number first and name it in the formula."
                ) from None
            pending[position] = Evidence.of(expression.name, *stop.call)
    return pending or values


def survey_and_learn(
    partitions: Partitions, survey: Callable[[Part], Any], expressions: Sequence[Expression]
) -> list[Any]:
    """The partitions' answers once none is `Pending`. Each pass before that teaches the expressions."""
    for expression in expressions:
        expression.is_learning = False
    while True:
        answers = partitions.survey(survey)
        waiting = [answer for answer in answers if isinstance(answer, Pending)]
        if not waiting:
            return answers
        for position in set().union(*waiting):
            expression, found = (
                expressions[position],
                [each[position] for each in waiting if position in each],
            )
            if len(found) < len(waiting) or len({evidence.slot for evidence in found}) > 1:
                raise FormulaError(f"On Dask, {expression.name} differs between partitions: {_AS_COLUMN}.")
            expression.learned[found[0].slot] = _learned(expression.name, found)


def _identity(function: Any) -> tuple[Any, ...]:
    """What a function shares with a copy of it that was sent to a worker."""
    function = inspect.unwrap(function)
    inner = getattr(function, "func", function)
    return inner.__module__, getattr(inner, "__qualname__", None), getattr(function, "keywords", None)


def _learned(shown: str, found: list[Evidence]) -> State:
    """The state that the transform would learn from all rows."""
    transform, options = found[0].transform, found[0].options
    moments = reduce(ColumnMoments.pooled, (evidence.moments for evidence in found))
    if transform == "poly":
        return {} if options["raw"] else _recurrence(shown, found, moments.mean)
    if transform in ("center", "scale", "standardize"):
        centre, spread = options.get("center", True), options.get("scale", options.get("rescale", False))
        centre = moments.mean if centre is True else None if centre is False else np.array(centre)
        if spread is True:
            squares = moments.squares_about(0 if centre is None else centre)
            with np.errstate(invalid="ignore"):
                spread = np.sqrt(squares / (moments.n - options["ddof"]))
        return scaling_state(options.get("ddof", 1), centre, None if spread is False else spread)

    without_knots = options["degree"] + options["include_intercept"] if transform == "bs" else 0
    if options["knots"] is None and (options["df"] or 0) > without_knots:
        raise FormulaError(
            f"On Dask, {shown} cannot place its knots, as exact quantiles need all rows in memory. Replace "
            "df= with knots=[...], for instance from data['x'].quantile([0.25, 0.5, 0.75]).compute()."
        )
    if isinstance(options.get("constraints"), str):
        raise FormulaError(
            f"On Dask, {shown} cannot be centred. Leave constraints= out; the fit is the same."
        )
    state: State = {}
    try:
        # With the knots given, only the range is left to learn.
        run(BUILT_IN[transform], state, True, np.linspace(moments.low, moments.high, 64), **options)
    except (ValueError, TypeError) as error:
        raise FormulaError(
            f"{shown} cannot be evaluated: {str(error).rstrip('.')}. Correct the term."
        ) from None
    return state


def _recurrence(shown: str, found: list[Evidence], mean: float) -> State:
    """The three-term recurrence of the orthogonal polynomials, read off the factor of all rows' powers."""
    orders = np.arange(found[0].options["degree"] + 1)
    low, high = orders[:, None], orders
    # The binomial theorem moves each partition's powers from its own mean to that of all rows.
    moved = [
        each.powers @ (comb(high, low) * (each.moments.mean - mean) ** abs(high - low)) for each in found
    ]
    stacked = np.vstack([*moved, np.zeros((len(orders), len(orders)))])
    triangle: Any = np.linalg.qr(stacked, mode="r")
    norms = triangle.diagonal()
    if (np.abs(norms) <= 1e-13 * np.linalg.norm(stacked, axis=0)).any():
        raise FormulaError(f"{shown} has too few distinct values for its degree. Lower the degree.")
    return polynomial_state(mean + np.diff(triangle.diagonal(1) / norms[:-1], prepend=0), norms**2)
