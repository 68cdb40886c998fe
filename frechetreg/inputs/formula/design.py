"""The right side: learned from the training rows, then applied to any rows."""

import itertools
import math

import numpy as np

from frechetreg.core.arrays import Array, all_finite, check_size, refuse_nonfinite, stack
from frechetreg.core.rows import Rows
from frechetreg.exceptions import FormulaError
from frechetreg.fitting.sample import Term
from frechetreg.inputs.columns import Columns
from frechetreg.inputs.complete import check_distinct
from frechetreg.inputs.formula.expressions import variables_of
from frechetreg.inputs.formula.factors import Factor
from frechetreg.inputs.formula.scope import Namespace
from frechetreg.inputs.formula.syntax import Source

#: Factors, by position, each with whether its coding is reduced.
Coding = dict[int, bool]


def _product(name: str, factors: dict[int, Array | None], values: list[Array]) -> Array:
    """All products of these factors' columns. A categorical one comes with a row of codes for each level."""
    product, *others = (values[j] if codes is None else codes[values[j]] for j, codes in factors.items())
    for block in others:
        with np.errstate(over="ignore", invalid="ignore"):
            product = (block[:, :, None] * product[:, None, :]).reshape(len(block), -1)
    if others and not all_finite(product):
        refuse_nonfinite(product, name)
    return product


class RightSide:
    """Turns variables into predictors. There is always an intercept, which has no column here.

    Attributes
    ----------
    variables, required : names of the variables it uses, and of those that a row must have
    names, terms, notes : set by `learn`
    """

    def __init__(self, terms: list[tuple[Source, ...]], intercept: bool, names: Namespace) -> None:
        sources = {source: j for j, source in enumerate(dict.fromkeys(itertools.chain(*terms)))}
        self.factors = [Factor(source, names) for source in sources]
        self._terms = [[sources[source] for source in term] for term in terms]
        self._must_span_intercept = not intercept
        self.expressions = [factor.expression for factor in self.factors]
        self.variables, self.required = variables_of(self.expressions)
        self.names: list[str] = []
        self.terms: list[Term] = []
        self.notes: tuple[str, ...] = ()
        self._products: list[tuple[str, dict[int, Array | None]]] = []

    def learn(self, columns: Columns, n: int) -> Array:
        """Fix levels, transforms and columns from n complete rows, and return their (n, m) predictors."""
        values = [factor.learn(columns, n) for factor in self.factors]
        self._lay_out(n)
        exog = self._build(values, n)
        notes = [note for factor in self.factors for note in factor.notes]
        for expression in self.expressions:
            if expression.counts_days:
                notes += [note for name in expression.variables for note in columns[name].unit_note()]
        if self._must_span_intercept:
            notes.append("The terms span the intercept, so the model is shown with one.")
        self.notes = tuple(dict.fromkeys(notes))
        return exog

    def apply(self, columns: Columns, n: int) -> Array:
        """(n, m) predictors for complete rows."""
        check_size("The design", (n, len(self.names)), "Predict fewer rows at a time.")
        return self._build([factor.apply(columns, n) for factor in self.factors], n)

    def _build(self, values: list[Array], n: int) -> Array:
        return stack([_product(*product, values) for product in self._products], n)

    def _lay_out(self, n: int) -> None:
        factors = self.factors
        spanned: set[frozenset[int]] = {frozenset()}
        codings = [self._codings(term, spanned) for term in self._terms]
        self._check_width(codings, n)
        for term, parts in zip(self._terms, codings, strict=True):
            name, start = ":".join(factors[j].name for j in term), len(self.names)
            for part in parts:
                labels, rows = zip(*(factors[j].coding(reduced) for j, reduced in part.items()), strict=True)
                self.names += [":".join(reversed(each)) for each in itertools.product(*reversed(labels))]
                self._products.append((name, dict(zip(part, rows, strict=True))))
            if len(self.names) > start:
                members = frozenset(factors[j].name for j in term)
                self.terms.append(Term(name, tuple(range(start, len(self.names))), members))
        check_distinct(self.names, "The design")

    def _codings(self, term: list[int], spanned: set[frozenset[int]]) -> list[Coding]:
        """The blocks that add to earlier terms just what this one spans.

        A category spans a constant and its contrasts, so a term spans one block for each subset of its
        categories. Two new blocks that differ by one category merge into one that codes it in full.
        """
        categories = [j for j in term if self.factors[j].levels is not None]
        parts: list[Coding] = []
        for size in range(len(categories) + 1):
            for subset in itertools.combinations(categories, size):
                part = {j: j in subset for j in term if j in subset or j not in categories}
                if frozenset(part) not in spanned:
                    spanned.add(frozenset(part))
                    parts.append(part)

        def are_mergeable(pair: tuple[Coding, Coding]) -> bool:
            small, large = pair
            return small.items() <= large.items() and [large[j] for j in large.keys() - small.keys()] == [
                True
            ]

        while pair := next(filter(are_mergeable, itertools.combinations(parts, 2)), None):
            small, large = pair
            parts.remove(small)
            large.update(dict.fromkeys(large.keys() - small.keys(), False))
        return parts

    def _check_width(self, codings: list[list[Coding]], n: int) -> None:
        """Categories can multiply into far more columns than the data has."""
        counts = {factor.name: len(factor.levels) for factor in self.factors if factor.levels is not None}
        if counts:
            parts = itertools.chain(*codings)
            width = sum(math.prod(self.factors[j].width(each) for j, each in p.items()) for p in parts)
            widest = max(counts, key=counts.__getitem__)
            remedy = f"{widest} has {counts[widest]:,} levels: merge some, or leave it out."
            check_size("The design", (n, width), remedy)

    def check_intercept(self, rows: Rows) -> None:
        """A formula may remove the intercept only if a regression of 1 on its terms leaves no residual."""
        has_indicators = any(all(self.factors[j].levels is not None for j in term) for term in self._terms)
        if has_indicators or not self._must_span_intercept:
            return
        # The R of a QR decomposition has the same regressions as the rows themselves.
        factor = rows.reduce(
            lambda block: np.linalg.qr(np.c_[block.exog, np.ones(len(block))], mode="r"),
            lambda *both: np.linalg.qr(np.vstack(both), mode="r"),
        )
        scaled = factor / np.maximum(np.abs(factor).max(axis=0), np.finfo(float).tiny)
        terms, ones = scaled[:, :-1], scaled[:, -1]
        residuals = ones - terms @ np.linalg.lstsq(terms, ones, len(rows) * np.finfo(float).eps)[0]
        if np.linalg.norm(residuals) > 1e-11 * np.linalg.norm(ones):
            raise FormulaError(
                "Fréchet regression always has an intercept, and these terms do not span one. "
                "Remove the - 1 or 0 + from the formula."
            )
