"""The errors and warnings that the package raises."""

import sys
import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

_PACKAGE = str(Path(__file__).with_name("_"))[:-1]


class FrechetError(Exception):
    """Base of every error that the package raises."""


class InputError(FrechetError, ValueError):
    """Data or an argument has a value that cannot be used."""


class InputTypeError(FrechetError, TypeError):
    """Data or an argument is of the wrong kind."""


class FormulaError(InputError):
    """A formula cannot be read or evaluated."""


class UnavailableError(FrechetError, ValueError, AttributeError):
    """The quantity asked for has no valid answer for this fit, so `hasattr` says that there is none."""


class SizeError(UnavailableError):
    """A request is past a documented size limit."""


class RowError(InputError):
    """These rows or groups, and `more` others, are invalid. `relabel` turns positions into labels."""

    def __init__(self, rows: Any, problem: str, remedy: str, unit: str = "row", more: int = 0) -> None:
        super().__init__(rows, problem, remedy, unit, more)
        self.rows, self.problem, self.remedy, self.unit, self.more = rows, problem, remedy, unit, more

    def __str__(self) -> str:
        plural = "s" if len(self.rows) > 1 else ""
        return f"{self.problem} in {self.unit}{plural} {listing(self.rows, more=self.more)}. {self.remedy}"

    def relabel(self, labels: Any, unit: str = "row") -> "RowError":
        """The same error with positions replaced by `labels[position]`."""
        return RowError(labels[self.rows], self.problem, self.remedy, unit)

    def moved(self, start: int) -> "RowError":
        """The same error for positions that were counted from `start`."""
        return RowError(self.rows + start, self.problem, self.remedy, self.unit)


class FrechetWarning(UserWarning):
    """Base of every warning that the package gives."""


class ConvergenceWarning(FrechetWarning):
    """A solver stopped short of a unique minimiser."""


def refuse_rows(invalid: Any, problem: str, remedy: str, unit: str = "row") -> None:
    """Raise a `RowError` if any of the booleans `invalid` is set."""
    if invalid.any():
        raise RowError(np.flatnonzero(invalid), problem, remedy, unit)


def check_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    """Raise unless the argument `name` is one of `choices`."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}={value!r} is not known. Use one of {listing(choices, len(choices))}.")


def listing(items: Any, limit: int = 5, more: int = 0) -> str:
    """The first few items, for a message, and a count of the rest and of `more` that are not given."""
    shown = ", ".join(
        repr(str(item)) if isinstance(item, str) else str(item) for item in islice(items, limit)
    )
    return shown if len(items) <= limit else f"{shown} and {len(items) + more - limit:,} more"


def warn(message: str, category: type[FrechetWarning] = FrechetWarning) -> None:
    """Warn at the user's line, however deep the call is."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and (
        frame.f_code.co_filename.startswith(_PACKAGE) or frame.f_globals["__name__"] == "functools"
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def check_count(name: str, value: Any, least: int) -> None:
    """Raise unless the argument `name` is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_number(
    name: str, value: Any, above: float = 0, below: float = np.inf, closed: bool = False
) -> None:
    """Raise unless the argument `name` lies between two limits, which it may equal if `closed`."""
    is_number = isinstance(value, (int, float, np.integer, np.floating)) and not isinstance(value, bool)
    if not is_number or not (above <= value <= below if closed else above < value < below):
        if below < np.inf:
            wanted = f"between {above} and {below}"
        else:
            wanted = f"of at least {above}" if closed else f"above {above}"
        raise InputError(f"{name} must be a number {wanted}, not {value!r}.")
