"""Python code in a formula, rewritten to name its variables and remember what it learns."""

import ast
from collections import ChainMap
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.exceptions import FormulaError
from frechetreg.inputs.formula.formulaic_internals import is_stateful
from frechetreg.inputs.formula.scope import BUILT_IN, Captured, Namespace, root_of
from frechetreg.inputs.formula.syntax import hidden, revealed
from frechetreg.inputs.tables import length

_MISSING_AWARE = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}
_COMPARING = {"between", "cut", "digitize", "isin", "eq", "ne", "lt", "le", "gt", "ge"}
_FROM_R = {
    "factor": "C(x)",
    "ifelse": "np.where(...)",
    "lag": "lag(1) for the response's past, or a column from .shift() for a predictor's",
}


def is_summary(value: Any, n: int) -> bool:
    """Whether a value computed from n rows describes them together, as a mean or quantiles do."""
    return pd.api.types.is_scalar(value) or length(value) not in (None, n)


def _typed(node: ast.expr) -> ast.expr:
    """Numbers are compared as they were typed, and not as single precision stored them."""
    return ast.Call(ast.Name("_typed_"), [node], [])


class Rewriter(ast.NodeTransformer):
    """Resolves the names in one operand, and routes calls through `_summary_` and `_stateful_`.

    Attributes
    ----------
    variables, required : ordered sets of the names with a value for each row, and of those a row must have
    captured : the values that it takes from the caller's scope
    is_opaque : whether it uses anything that is not known to work row by row
    """

    def __init__(self, shown: str, names: Namespace, tree: ast.expr) -> None:
        self.variables: dict[str, None] = {}
        self.required: dict[str, None] = {}
        self.captured = Captured()
        self._shown, self._names, self._slots = shown, names, 0
        self._optional: set[ast.AST] = set()
        nodes = list(ast.walk(tree))
        self._bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
        self._bound |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        self.is_opaque = bool(self._bound)
        if any(isinstance(node, ast.BitXor) for node in nodes):
            raise FormulaError(f"In {shown}, ^ is not a power. Write {shown.replace(' ^ ', '**')}.")

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = revealed(node.id, "")
        if node.id in self._bound:
            return node
        if self._names.has_rows(name):
            return self._variable(name, node)
        if self._names.defines(name):
            self.captured.capture(node.id, self._names.scope[name])
        elif name not in BUILT_IN:
            raise self._names.unknown(name)
        return node

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> ast.expr:
        text, root = ast.unparse(node), root_of(node)
        if text in self._names.table or (root and self._is_outside(node) and self._names.has_rows(text)):
            return self._variable(text, node)
        if isinstance(node, ast.Attribute) and self._is_module(root):
            self._function(str(root))
            return node
        return self._constant(node) or self._remembered(self.generic_visit(node))

    visit_Subscript = visit_Attribute

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):
            node.left = ast.Call(ast.Name("_counted_"), [node.left], [])
        self.is_opaque |= isinstance(node.op, ast.MatMult)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        left, *others = (_typed(self.visit(side)) for side in (node.left, *node.comparators))
        return ast.Compare(left, node.ops, others)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if constant := self._constant(node):
            return constant
        callee, function = node.func, None
        if isinstance(callee, ast.Name) and callee.id not in self._bound:
            function = self._function(callee.id)
        elif isinstance(callee, ast.Attribute):
            root = root_of(callee)
            in_module = self._is_module(root)
            if callee.attr in _MISSING_AWARE:
                self._optional.update(node.args[:1] if in_module else [callee.value])
            if in_module:
                module = self._function(str(root))
                function = getattr(module, callee.attr, None) if isinstance(callee.value, ast.Name) else None
            else:
                callee.value = self.visit(callee.value)
        else:
            node.func = self.visit(callee)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        if isinstance(callee, ast.Attribute) and callee.attr in _COMPARING:
            callee.value, node.args = _typed(callee.value), list(map(_typed, node.args))
        if is_stateful(function):
            return ast.Call(ast.Name("_stateful_"), [self._slot(), node.func, *node.args], node.keywords)
        if function is BUILT_IN["I"] or (isinstance(function, np.ufunc) and function.signature is None):
            return node
        return self._remembered(node)

    def _variable(self, name: str, node: ast.expr) -> ast.expr:
        self.variables[name] = None
        if node not in self._optional:
            self.required[name] = None
        return ast.Name(hidden(name))

    def _is_outside(self, node: ast.expr) -> bool:
        """Whether it mentions no column of the data."""
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name | ast.Attribute):
                name = revealed(inner.id, "") if isinstance(inner, ast.Name) else ast.unparse(inner)
                if name in self._names.table or name in self._bound:
                    return False
        return True

    def _constant(self, node: ast.expr) -> ast.expr | None:
        """A summary of the caller's own arrays, such as `frame.x.mean()`, which new data need not supply."""
        if not self._is_outside(node):
            return None
        try:
            with np.errstate(all="ignore"):
                value = eval(ast.unparse(node), {}, ChainMap(self._names.scope, BUILT_IN))  # type: ignore[arg-type]
        except Exception:
            return None  # Evaluating the whole operand reports it.
        if not is_summary(value, self._names.table.n):
            return None
        name = f"_constant_{self._slot().value!r}_"
        self.captured.capture(name, value)
        return ast.Name(name)

    def _is_module(self, name: str | None) -> bool:
        if name is None or (name in self._names.table and name not in ("np", "pd")):
            return False
        value = self._names.scope[name] if self._names.defines(name) else BUILT_IN.get(name)
        return isinstance(value, ModuleType)

    def _function(self, name: str) -> Any:
        """What a called name means. Columns and other values of that name do not hide it."""
        own = self._names.scope[name] if self._names.defines(name) else None
        if callable(own) or isinstance(own, ModuleType):
            self.captured.capture(name, own)
            return own
        if name == "C":
            raise FormulaError(f"In {self._shown}, C() must be the outermost call. Move it out.")
        if name not in BUILT_IN:
            remedy = f"Write {_FROM_R[name]}." if name in _FROM_R else "Define or import it before the call."
            raise FormulaError(f"The function {name!r} in {self._shown} is not known. {remedy}")
        return BUILT_IN[name]

    def _remembered(self, node: Any) -> ast.expr:
        """`x.mean()` and its like keep their training value."""
        self.is_opaque = True
        if any(isinstance(inner, ast.Name) and inner.id in self._bound for inner in ast.walk(node)):
            return node
        later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), node)
        return ast.Call(ast.Name("_summary_"), [self._slot(), later], [])

    def _slot(self) -> ast.Constant:
        self._slots += 1
        return ast.Constant(self._slots)
