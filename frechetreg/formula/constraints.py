"""Linear hypotheses written with the names of coefficients."""

import re
from typing import Any

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints

from frechetreg.arrays import Array
from frechetreg.exceptions import FormulaError, InputTypeError, listing

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def parse_constraints(hypothesis: str | list[str] | dict[str, Any], names: list[str]) -> tuple[Array, Array]:
    """The (r, len(names)) matrix R and the (r,) values v of the hypothesis Rβ = v.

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
        rf"(?P<name>{'|'.join(spellings) or '(?!)'})|(?P<number>{_NUMBER})|==|(?P<unknown>[^-+*/=,()\s]+)"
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
        return np.format_float_positional(float(match[0]), trim="0") if match["number"] else "="

    # The parser would read a sign as part of the operator before it.
    plain = re.sub(r"([=,*/])\s*([-+]\s*[\w.]+)", r"\1 (\2)", re.sub(pattern, stand_in, text))
    plain = re.sub(r"([=,])\s*([-+])", r"\1 0 \2", plain)
    try:
        found = LinearConstraints.from_spec({plain: float(value)}, list(used.values()))
    except (FormulaicError, ArithmeticError, AttributeError, RuntimeError, TypeError, ValueError):
        found = None
    if found is None or not found.n_constraints or not found.constraint_matrix.any(axis=1).all():
        raise FormulaError(
            f"The hypothesis {text!r} is not a linear equation in the coefficients. "
            "Write it like 'x1 = 0' or 'x1 - 2 * x2 = 1, x3 = 0'."
        )
    matrix = np.zeros((found.n_constraints, len(names)))
    matrix[:, [names.index(name) for name in used]] = found.constraint_matrix
    return matrix, found.constraint_values + 0.0
