"""Cells that each hold a labelled vector or matrix."""

from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array


def aligned(cells: Array) -> Array:
    """With every axis that has the first cell's column labels, or else its row labels, in their order."""
    if not len(cells) or not all(isinstance(cell, pd.Series | pd.DataFrame) for cell in cells):
        return cells

    def in_order(cell: Any) -> Any:
        for axis, own in enumerate(cell.axes):
            for labels in reversed(cells[0].axes):
                if len(own) == len(labels) and set(own) == set(labels) and own.is_unique:
                    cell = cell if own.equals(labels) else cell.take(own.get_indexer(labels), axis=axis)
                    break
        return cell

    return np.fromiter(map(in_order, cells), dtype=object)
