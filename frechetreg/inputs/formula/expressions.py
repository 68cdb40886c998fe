"""Operands of a formula, which learn what they need from the training rows and apply it to any others."""

import ast
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import any_in_row, refuse_nonfinite, stack
from frechetreg.core.mistakes import censoring, refuse_sideways
from frechetreg.exceptions import FormulaError, FrechetError, refuse_rows
from frechetreg.inputs.categories import as_typed
from frechetreg.inputs.columns import Column, Columns, as_column
from frechetreg.inputs.formula.formulaic_internals import run, unwrap
from frechetreg.inputs.formula.rewriting import Rewriter, is_summary
from frechetreg.inputs.formula.scope import BUILT_IN, Namespace
from frechetreg.inputs.formula.syntax import Source, hidden, parse_code
from frechetreg.inputs.tables import length


class NotLearned(FormulaError):
    """Code reached a stateful transform, or a summary such as `x.mean()`, that has no training value."""

    def __init__(self, name: str, *call: Any) -> None:
        super().__init__(f"{name} takes a branch here that no training row took. Compute it as a column.")
        #: For a transform: its state's key, the function, its data, and its other arguments.
        self.call = call


class Expression:
    """A variable, or Python code over variables.

    Attributes
    ----------
    name : how it is shown
    variables : the names with a value for each row that it uses
    required : those whose absence makes a row incomplete; `x.fillna(0)` does not require x
    is_variable : whether it is just its one variable
    counts_days : whether a transform in it has taken dates or durations as days
    is_learning : whether it will take means, knots and the like from the next rows that it sees
    learned : those values, keyed by their place in the code
    """

    def __init__(self, source: Source, names: Namespace) -> None:
        self.name, self.is_variable = source.name, not source.is_code
        self.variables = self.required = [source.text]
        self.counts_days, self.is_learning = False, True
        self.learned: dict[int, Any] = {}
        if source.is_code:
            tree = parse_code(source.text)
            rewriter = Rewriter(self.name, names, tree)
            tree = rewriter.visit(tree)
            self.variables, self.required = list(rewriter.variables), list(rewriter.required)
            self.is_variable = isinstance(tree, ast.Name) and bool(self.variables)
            self._code, self._captured = ast.unparse(tree), rewriter.captured
            self._is_opaque = rewriter.is_opaque

    def constant(self, n: int) -> Any:
        """The value of code that uses no variable, beside data of n rows."""
        return self._run({}, n, learn=True)

    def evaluate(self, columns: Columns, n: int) -> Column:
        """Values for n complete rows."""
        if self.is_variable:
            return columns[self.variables[0]]
        learn, self.is_learning = self.is_learning, False
        return self.as_column(self._run(columns, n, learn), n)

    def as_column(self, result: Any, n: int) -> Column:
        """What the code gave, checked to be a finite value for each of n rows."""
        result, labels = unwrap(result)
        if isinstance(result, dict):
            labels, result = list(result), stack([np.asarray(part) for part in result.values()], n)
        if length(result) != n:
            refuse_sideways(self.name, result, n, None)
            raise FormulaError(
                f"{self.name} does not give one value for each of the {n:,} rows. "
                "Compute it as a column of the data first."
            )
        column = as_column(result, self.name)
        refuse_rows(
            any_in_row(~np.isfinite(column.values)) if column.is_float else column.missing(),
            f"{self.name} is undefined or infinite",
            "Look for a log, root or division of zero or a negative; change the term or drop those rows. "
            "Compute a lag or a difference as a column first.",
        )
        return Column(self.name, column.kind, column.values, labels or column.labels)

    def check_rowwise(self, columns: Columns, whole: Column) -> None:
        """Refuse code whose value in a row depends on the other rows: new rows would be coded differently."""
        if self.is_variable or not self._is_opaque:
            return
        is_numeric = whole.kind in ("number", "boolean")
        expected = whole.numbers().reshape(len(whole), -1) if is_numeric else whole.factorize()[0][:, None]
        for row in {expected[:, 0].argmin(), expected[:, 0].argmax()}:
            twice = np.array([row, row])
            try:
                alone = self.evaluate({name: columns[name].take(twice) for name in self.variables}, 2)
                if is_numeric:
                    found, size = alone.numbers().reshape(2, -1), np.abs(expected[twice]).max()
                    size = max(size, np.abs(expected[:: len(expected) // 64 + 1]).max())
                    same = found.shape[1] == expected.shape[1]
                    same = same and np.abs(found - expected[row]).max() <= 1e-6 * size
                else:
                    same = list(alone.values) == list(whole.values[twice])
            except FrechetError:
                same = False
            if not same:
                raise FormulaError(
                    f"The value of {self.name} in a row depends on the other rows, so new rows could not be "
                    "coded alike. Use center(x) or scale(x), or compute it as a column of the data first."
                )

    def _run(self, columns: Columns, n: int, learn: bool) -> Any:
        for name in self.variables if self._is_opaque else ():
            if columns[name].lacks_zone:
                raise FormulaError(
                    f"{name!r} has several UTC offsets, as across a change of clocks, and no time zone in "
                    f"which to read {self.name}. Use pd.to_datetime(..., utc=True).dt.tz_convert(zone)."
                )

        def summary(slot: int, compute: Callable[[], Any]) -> Any:
            if slot in self.learned:
                return self.learned[slot]
            value = compute()
            if learn and is_summary(value, n):
                self.learned[slot] = value
            elif n > 1 and is_summary(value, n):  # A function may give a scalar for a single row.
                raise NotLearned(self.name)
            return value

        def stateful(slot: int, function: Callable[..., Any], data: Any, *args: Any, **kwargs: Any) -> Any:
            if not isinstance(data, dict):
                column = as_column(unwrap(data)[0], getattr(data, "name", "") or self.name)
                data, self.counts_days = column.numbers(), self.counts_days or bool(column.unit_note())
                refuse_nonfinite(data.reshape(len(data), -1), f"The argument of {self.name}")
            if not learn and slot not in self.learned:
                raise NotLearned(self.name, slot, function, data, args, kwargs)
            return run(function, self.learned.setdefault(slot, {}), learn, data, *args, **kwargs)

        names = BUILT_IN | self._captured
        names |= {hidden(name): columns[name].for_code() for name in self.variables}
        names |= {"_summary_": summary, "_stateful_": stateful, "_counted_": _counted, "_typed_": as_typed}
        try:
            with np.errstate(all="ignore"):
                return eval(_compiled(self._code), names)
        except FrechetError:
            raise
        except Exception as error:
            raise FormulaError(self._explain(error, columns)) from error

    def _explain(self, error: Exception, columns: Columns) -> str:
        if "extend beyond" in str(error):
            return (
                f"{self.name} is asked for values outside the range of its knots. Stay within the training "
                'range, or fit with extrapolation="extend" or wider lower_bound= and upper_bound= in it.'
            )
        text = [name for name in self.variables if columns[name].is_categorical]
        for name in text:
            if advice := censoring(columns[name].values.categories):
                return f"{name!r} {advice}"
        remedy = f"{text[0]!r} holds text: if it should be numbers, use pd.to_numeric." if text else ""
        return f"{self.name} cannot be evaluated: {type(error).__name__}: {error}. " + (
            remedy or "Correct the term, or compute it as a column of the data first."
        )


def variables_of(expressions: Sequence[Expression]) -> tuple[list[str], list[str]]:
    """The variables that these use, each once, and those that a row must have."""
    used = dict.fromkeys(name for each in expressions for name in each.variables)
    return list(used), list(dict.fromkeys(name for each in expressions for name in each.required))


@lru_cache(maxsize=256)
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


def _counted(value: Any) -> Any:
    """Booleans as 0 and 1, since NumPy would add them as a logical or."""
    return value.astype(float) if pd.api.types.is_bool_dtype(getattr(value, "dtype", float)) else value
