"""Linear hypotheses written with the names of coefficients."""

import ast
import re
from itertools import pairwise
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array
from frechetreg.exceptions import FormulaError, InputTypeError, listing

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def parse_constraints(hypothesis: str | list[str] | dict[str, Any], names: list[str]) -> tuple[Array, Array]:
    """The (r, len(names)) matrix R and the (r,) values v of the hypothesis Rβ = v.

    Commas separate constraints, and a chain such as `x = z = 0` has one for each of its equals signs.

    Examples
    --------
    >>> parse_constraints("2 * x1:x2 - C(g)[T.b] = 1", ["C(g)[T.b]", "x1:x2"])
    (array([[-1.,  2.]]), array([1.]))
    """
    if isinstance(hypothesis, dict):
        items = list(hypothesis.items())
    else:
        items = [(text, 0) for text in (hypothesis if isinstance(hypothesis, list | tuple) else [hypothesis])]
    if not items or not all(isinstance(text, str) for text, _ in items):
        raise InputTypeError(f"A hypothesis is text such as 'x1 = x2', or a list of it, not {hypothesis!r}.")
    parsed = [_parse(text, value, names) for text, value in items]
    matrices, values = zip(*parsed, strict=True)
    return np.vstack(matrices), np.concatenate(values)


def _parse(text: str, value: Any, names: list[str]) -> tuple[Array, Array]:
    # Names can hold any character, so the parser is given stand-ins. Longer names are tried first.
    present = sorted((name for name in names if name in text), key=len, reverse=True)
    spellings = [f"`{re.escape(name)}`" for name in present]
    spellings += [rf"{re.escape(name)}(?![\w.:\[(])" for name in present if not re.fullmatch(_NUMBER, name)]
    pattern = (
        rf"(?P<name>{'|'.join(spellings) or '(?!)'})|(?P<number>{_NUMBER})|==?|(?P<unknown>[^-+*/=,()\s]+)"
    )
    used: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match["unknown"]:
            raise FormulaError(
                f"The hypothesis {text!r} has {match[0]!r}, which is not a coefficient. "
                f"Use {listing(names, 12)}."
            )
        if match["name"]:
            return f" {used.setdefault(match[0] if match[0] in names else match[0][1:-1], f'b{len(used)}')} "
        return f" {float(match[0])} " if match["number"] else "=="

    code = " ".join(re.sub(pattern, stand_in, text).split())
    try:
        with np.errstate(all="raise"):
            rows = np.array(_differences(ast.parse(code, mode="eval").body, list(used.values())))
        values = float(value) - rows[:, -1]
    except (ArithmeticError, LookupError, SyntaxError, TypeError, ValueError):
        rows = None
    if rows is None or not rows[:, :-1].any(axis=1).all():
        raise FormulaError(
            f"The hypothesis {text!r} is not a linear equation in the coefficients. "
            "Write it like 'x1 = 0', 'x1 = x2 = 0' or 'x1 - 2 * x2 = 1, x3 = 0'."
        )
    matrix = np.zeros((len(rows), len(names)))
    matrix[:, [names.index(name) for name in used]] = rows[:, :-1] + 0.0
    return matrix, values


def _differences(node: ast.expr, names: list[str]) -> list[Array]:
    """For each equation, its left side less its right."""
    if isinstance(node, ast.Tuple):
        return [row for item in node.elts for row in _differences(item, names)]
    if isinstance(node, ast.Compare):
        sides = [_linear(side, names) for side in (node.left, *node.comparators)]
        return [left - right for left, right in pairwise(sides)]
    return [_linear(node, names)]


def _linear(node: ast.expr, names: list[str]) -> Array:
    """An expression's multiple of each name, then its constant."""
    match node:
        case ast.Name(name):
            return np.eye(1, len(names) + 1, names.index(name))[0]
        case ast.Constant(float(number)):
            return np.append(np.zeros(len(names)), number)
        case ast.UnaryOp(sign, operand):
            return _linear(operand, names) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(first, operator, second):
            left, right = _linear(first, names), _linear(second, names)
            if isinstance(operator, ast.Add | ast.Sub):
                return left + right if isinstance(operator, ast.Add) else left - right
            if isinstance(operator, ast.Mult) and not left[:-1].any():
                return left[-1] * right
            if isinstance(operator, ast.Mult | ast.Div) and not right[:-1].any():
                return left * right[-1] if isinstance(operator, ast.Mult) else left / right[-1]
    raise ValueError("not linear")
