"""The page for several models side by side."""

from typing import Any

import numpy as np
import pandas as pd

from frechetreg.report.page import Summary, Table, cell, number

STARS = (0.1, 0.05, 0.01)


class ModelColumns:
    """From each model's tidy table and facts. `tables[0]` is `as_frame()`, as in statsmodels."""

    def __init__(
        self, estimates: dict[str, pd.DataFrame], facts: dict[str, dict[str, Any]], stars: bool
    ) -> None:
        columns: dict[tuple[str, Any], dict[tuple[int, Any, int], str]] = {}
        for model, table in estimates.items():
            for position, (response, lines) in enumerate(table.groupby("response", sort=False)):
                cells = columns[model, response] = {}
                for term, estimate, se, pvalue in lines[["term", "estimate", "se", "pvalue"]].to_numpy(
                    object
                ):
                    marks = "*" * sum(stars and pvalue < level for level in STARS)
                    cells[0, term, 0] = number(estimate) + marks
                    cells[0, term, 1] = "" if np.isnan(se) else f"({number(se, 3)})"
                cells |= {
                    (1, k, 0): cell(k, v) for k, v in facts[model].items() if not position and pd.notna(v)
                }
        # Terms in the order they appear, and then the facts.
        keys = sorted(
            dict.fromkeys(key for cells in columns.values() for key in cells), key=lambda key: key[0]
        )
        labels = ["" if is_error else name for _, name, is_error in keys]
        body = [[cells.get(key, "") for cells in columns.values()] for key in keys]
        self.tables = [
            pd.DataFrame(body, labels, pd.MultiIndex.from_tuples(columns, names=["model", "response"]))
        ]

        models, responses = zip(*columns, strict=True)
        header = ["", *("" if j and name == models[j - 1] else name for j, name in enumerate(models))]
        rows = [["", *responses], *([label, *line] for label, line in zip(labels, body, strict=True))]
        notes = ["Standard errors are in parentheses." + " * p < 0.1, ** p < 0.05, *** p < 0.01." * stars]
        self._page = Summary([Table("Fréchet Regressions", header, rows)], notes)

    def as_frame(self) -> pd.DataFrame:
        """The cells as text. For numbers, use each model's `tidy()`."""
        return self.tables[0].copy()

    def as_text(self) -> str:
        return self._page.as_text()

    def as_html(self) -> str:
        return self._page.as_html()

    def as_latex(self) -> str:
        """Needs the booktabs package."""
        return self._page.as_latex()

    def as_csv(self) -> str:
        return self._page.as_csv()

    __repr__, _repr_html_ = as_text, as_html
