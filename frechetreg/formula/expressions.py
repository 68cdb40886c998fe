"""Operands of a formula, which learn what they need from the training rows and apply it to any others."""

import ast
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.arrays import refuse_nonfinite
from frechetreg.exceptions import FormulaError, FrechetError, refuse_rows
from frechetreg.formula.scope import BUILT_IN, Captured, Namespace, root_of
from frechetreg.formula.syntax import Source, hidden, parse_code, revealed
from frechetreg.inputs.columns import Column, all_finite, as_column, stack
from frechetreg.inputs.tables import length

Columns = Mapping[str, Column]

_MISSING_AWARE = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}
_FROM_R = {"factor": "C(x)", "ns": "cr(x, df=4)", "ifelse": "np.where(...)", "lag": "a column from .shift()"}


class Expression:
    """A variable, or Python code over variables.

    Attributes
    ----------
    name : how it is shown
    variables : the names with a value for each row that it uses
    required : those whose absence makes a row incomplete; `x.fillna(0)` does not require x
    is_variable : whether it is just its one variable
    counts_days : whether a transform in it has taken dates or durations as days
    """

    def __init__(self, source: Source, names: Namespace) -> None:
        self.name = revealed(source.text) if source.is_code else source.text
        self.variables: list[str] = []
        self.required: list[str] = []
        self.is_variable = not source.is_code
        self.counts_days = False
        if not source.is_code:
            self.variables = self.required = [source.text]
            return
        self._captured, self._built_in = Captured(), set[str]()
        self._learned: dict[int, Any] = {}
        tree = parse_code(source.text)
        rewriter = _Rewriter(self, names, tree)
        tree = rewriter.visit(tree)
        self.is_variable = isinstance(tree, ast.Name) and bool(self.variables)
        self._code = ast.unparse(tree)

    def constant(self, names: Namespace) -> Any:
        """The value of code that uses no variable."""
        return self._run({}, names.table.n, learn=True)

    def evaluate(self, columns: Columns, n: int, learn: bool = False) -> Column:
        """Values for n rows. With `learn`, means, knots and the like are taken from these rows and kept."""
        if self.is_variable:
            return columns[self.variables[0]]
        result = self._run(columns, n, learn)
        labels = getattr(getattr(result, "__formulaic_metadata__", None), "column_names", None)
        result = getattr(result, "__wrapped__", result)
        if isinstance(result, dict):
            labels, result = list(result), stack([np.asarray(part) for part in result.values()], n)
        if length(result) != n:
            raise FormulaError(
                f"{self.name} does not give one value for each of the {n:,} rows. "
                "Compute it as a column of the data first."
            )
        column = as_column(result, self.name)
        if column.is_float and not all_finite([column.values]):
            invalid = ~np.isfinite(column.values).reshape(n, -1).all(axis=1)
        else:
            invalid = np.zeros(0, dtype=bool) if column.is_float else column.missing()
        refuse_rows(
            invalid,
            f"{self.name} is undefined or infinite",
            "Look for a log, root or division of zero or a negative; change the term or drop those rows.",
        )
        return Column(self.name, column.kind, column.values, labels or column.labels)

    def check_rowwise(self, columns: Columns, whole: Column) -> None:
        """Refuse code whose value in a row depends on the other rows: new rows would be coded differently."""
        if self.is_variable:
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
        learned = self._learned
        if learn:
            learned.clear()

        def summary(slot: int, compute: Callable[[], Any]) -> Any:
            if slot in learned:
                return learned[slot]
            value = compute()
            if learn and (pd.api.types.is_scalar(value) or length(value) not in (None, n)):
                learned[slot] = value
            return value

        def stateful(slot: int, function: Callable[..., Any], data: Any, *args: Any, **kwargs: Any) -> Any:
            if not isinstance(data, dict):
                column = as_column(getattr(data, "__wrapped__", data), getattr(data, "name", "") or self.name)
                data, self.counts_days = column.numbers(), self.counts_days or bool(column.unit_note())
                refuse_nonfinite(data.reshape(len(data), -1), f"The argument of {self.name}")
            return function(data, *args, _state=learned.setdefault(slot, {}), **kwargs)

        names = {name: BUILT_IN[name] for name in self._built_in} | self._captured
        names |= {hidden(name): _for_code(columns[name]) for name in self.variables}
        names |= {"_summary_": summary, "_stateful_": stateful}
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
        remedy = f"{text[0]!r} holds text: if it should be numbers, use pd.to_numeric." if text else ""
        return f"{self.name} cannot be evaluated: {type(error).__name__}: {error}. " + (
            remedy or "Correct the term, or compute it as a column of the data first."
        )


@lru_cache(maxsize=256)
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


def _for_code(column: Column) -> Any:
    """A private copy for user code. Integers become floats, which do not overflow."""
    values = column.values
    if column.kind == "number":
        numbers = np.array(column.numbers())
        if numbers.ndim == 2 and column.labels is not None:
            return pd.DataFrame(numbers, columns=list(column.labels), copy=False)
        return pd.Series(numbers, name=column.name, copy=False) if numbers.ndim == 1 else numbers
    if column.kind == "text":
        values = np.asarray(values, dtype=object)
    elif column.kind == "boolean" and not column.missing().any():
        values = np.asarray(values, dtype=bool)
    return pd.Series(values, name=column.name, copy=True)


class _Rewriter(ast.NodeTransformer):
    """Resolves names, and routes what is computed across rows through the expression's memory."""

    def __init__(self, expression: Expression, names: Namespace, tree: ast.expr) -> None:
        self.expression, self.names = expression, names
        nodes = list(ast.walk(tree))
        self.bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
        self.bound |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        self.optional: set[ast.AST] = set()
        self.slots = 0
        if any(isinstance(node, ast.BitXor) for node in nodes):
            raise FormulaError(
                f"In {expression.name}, ^ is not a power. Write {expression.name.replace(' ^ ', '**')}."
            )

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = revealed(node.id, "")
        if node.id in self.bound:
            return node
        if self.names.has_rows(name):
            return self._variable(name, node)
        if self.names.defines(name):
            self.expression._captured.capture(node.id, self.names.scope[name])
        elif name in BUILT_IN:
            self.expression._built_in.add(name)
        else:
            raise self.names.unknown(name)
        return node

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> ast.expr:
        text, root = ast.unparse(node), root_of(node)
        if text in self.names.table:
            return self._variable(text, node)
        inner = {revealed(n.id, "") for n in ast.walk(node) if isinstance(n, ast.Name)}
        if root and not any(name in self.names.table for name in inner) and self.names.has_rows(text):
            return self._variable(text, node)
        if root and self._is_module(root) and isinstance(node, ast.Attribute):
            self._function(root)
            return node
        return self._remembered(node)

    visit_Subscript = visit_Attribute

    def visit_Call(self, node: ast.Call) -> ast.expr:
        callee, function = node.func, None
        if isinstance(callee, ast.Attribute) and callee.attr in _MISSING_AWARE:
            self.optional.update(node.args[:1] if self._is_module(root_of(callee)) else [callee.value])
        if isinstance(callee, ast.Name) and callee.id not in self.bound:
            function = self._function(callee.id)
        elif isinstance(callee, ast.Attribute) and self._is_module(root := root_of(callee)):
            self._function(str(root))
        elif isinstance(callee, ast.Attribute):
            callee.value = self.visit(callee.value)
        else:
            node.func = self.visit(callee)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        if getattr(function, "__is_stateful_transform__", False):
            return ast.Call(ast.Name("_stateful_"), [self._slot(), node.func, *node.args], node.keywords)
        return self._remembered(node, visited=True)

    def _variable(self, name: str, node: ast.expr) -> ast.expr:
        expression = self.expression
        if name not in expression.variables:
            expression.variables.append(name)
        if node not in self.optional and name not in expression.required:
            expression.required.append(name)
        return ast.Name(hidden(name))

    def _is_module(self, name: str | None) -> bool:
        if name is None or (name in self.names.table and name not in ("np", "pd")):
            return False
        value = self.names.scope[name] if self.names.defines(name) else BUILT_IN.get(name)
        return isinstance(value, ModuleType)

    def _function(self, name: str) -> Any:
        """What a called name means. Columns and other values of that name do not hide it."""
        own = self.names.scope[name] if self.names.defines(name) else None
        if callable(own) or isinstance(own, ModuleType):
            self.expression._captured.capture(name, own)
            return own
        if name == "C":
            raise FormulaError(f"In {self.expression.name}, C() must be the outermost call. Move it out.")
        if name not in BUILT_IN:
            remedy = f"Write {_FROM_R[name]}." if name in _FROM_R else "Define or import it before the call."
            raise FormulaError(f"The function {name!r} in {self.expression.name} is not known. {remedy}")
        self.expression._built_in.add(name)
        return BUILT_IN[name]

    def _remembered(self, node: Any, visited: bool = False) -> ast.expr:
        """`x.mean()` and its like keep their training value."""
        node = node if visited else self.generic_visit(node)
        if any(isinstance(inner, ast.Name) and inner.id in self.bound for inner in ast.walk(node)):
            return node
        later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), node)
        return ast.Call(ast.Name("_summary_"), [self._slot(), later], [])

    def _slot(self) -> ast.Constant:
        self.slots += 1
        return ast.Constant(self.slots)
