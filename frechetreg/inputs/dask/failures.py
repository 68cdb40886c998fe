"""Faults found partition by partition, reported as they would be for all rows at once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.exceptions import RowError, UnavailableError
from frechetreg.inputs.complete import NothingLeft, Selection
from frechetreg.spaces import Space

#: A partition reports the labels of this many invalid rows, and counts the rest.
MAX_NAMED_ROWS = 10_000


@dataclass(frozen=True)
class FirstRows:
    """The first labels among `count`."""

    labels: Any
    count: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels)


def shortened(error: RowError) -> RowError:
    if len(error.rows) <= MAX_NAMED_ROWS:
        return error
    rows = FirstRows(error.rows[:MAX_NAMED_ROWS], len(error.rows))
    return RowError(rows, error.problem, error.remedy, error.unit)


def raise_together(answers: Sequence[Any], starts: Sequence[int] | None = None) -> None:
    """Raise the first `RowError` among the answers, with the rows of all that share its problem.

    Rows that are named by their positions in a partition are moved by its entry in `starts`.
    """
    errors = {at: answer for at, answer in enumerate(answers) if isinstance(answer, RowError)}
    if not errors:
        return
    first = next(iter(errors.values()))
    alike = {at: error.rows for at, error in errors.items() if error.problem == first.problem}
    named = [
        pd.Index(list(rows)) + starts[at] if starts else pd.Index(list(rows)) for at, rows in alike.items()
    ]
    rows: Any = named[0].append(named[1:])
    unnamed = sum(map(len, alike.values())) - len(rows)
    if first.unit == "group":
        rows = rows.unique().sort_values()
    raise RowError(
        FirstRows(rows, len(rows) + unnamed) if unnamed else rows, first.problem, first.remedy, first.unit
    )


def check_any_left(answers: Sequence[Any], n: int) -> None:
    """Raise if every partition of the n rows answered that it has none left."""
    if all(isinstance(answer, NothingLeft) for answer in answers):
        selection = Selection(n, None, "drop")
        selection.dropped = np.broadcast_to(True, n)
        selection.causes = sum((Counter(answer.causes) for answer in answers), Counter())
        selection.check_any_left()


def needs_memory(purpose: str) -> UnavailableError:
    return UnavailableError(
        f"{purpose} needs all rows in memory, and these are in Dask partitions. "
        "Call .compute() on the data, or on a sample of it, and fit that."
    )


def check_flat(space: Space) -> None:
    if not space.flat:
        raise needs_memory(f"A fit in {space!r}, which is not flat,")
