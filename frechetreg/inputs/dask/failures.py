"""Faults found partition by partition, reported as they would be for all rows at once."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from frechetreg.exceptions import RowError, UnavailableError
from frechetreg.inputs.complete import NothingLeft

#: A partition reports the labels of this many invalid rows, and counts the rest.
MAX_NAMED_ROWS = 10_000


def shortened(error: RowError) -> RowError:
    more = max(len(error.rows) - MAX_NAMED_ROWS, 0)
    return RowError(error.rows[:MAX_NAMED_ROWS], error.problem, error.remedy, error.unit, more)


def raise_together(answers: Sequence[Any], starts: Sequence[int] | None = None) -> None:
    """Raise the first `RowError` among the answers, with the rows of all that share its problem.

    Rows that are named by their positions in a partition are moved by its entry in `starts`.
    """
    errors = {at: answer for at, answer in enumerate(answers) if isinstance(answer, RowError)}
    if not errors:
        return
    first = next(iter(errors.values()))
    alike = {at: error for at, error in errors.items() if error.problem == first.problem}
    named = [pd.Index(list(error.rows + starts[at] if starts else error.rows)) for at, error in alike.items()]
    rows = named[0].append(named[1:])
    rows = rows.unique().sort_values() if first.unit == "group" else rows
    raise RowError(rows, first.problem, first.remedy, first.unit, sum(error.more for error in alike.values()))


def check_any_left(answers: Sequence[Any], n: int) -> None:
    """Raise if every partition of the n rows answered that it has none left."""
    if all(isinstance(answer, NothingLeft) for answer in answers):
        raise NothingLeft(n, sum((answer.causes for answer in answers), Counter()))


def needs_memory(purpose: str) -> UnavailableError:
    return UnavailableError(
        f"{purpose} needs all rows in memory, and these are in Dask partitions. "
        "Call .compute() on the data, or on a sample of it, and fit that."
    )
