"""Cells that each hold a labelled vector or matrix."""

from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array


def aligned(cells: Array) -> Array:
    """With every axis that has the first cell's column labels put in their order."""
    if not len(cells) or not all(isinstance(cell, pd.Series | pd.DataFrame) for cell in cells):
        return cells
    labels = cells[0].axes[-1]

    def in_order(cell: Any) -> Any:
        for axis, own in enumerate(cell.axes):
            if (
                not own.equals(labels)
                and len(own) == len(labels)
                and set(own) == set(labels)
                and own.is_unique
            ):
                cell = cell.take(own.get_indexer(labels), axis=axis)
        return cell

    return np.fromiter(map(in_order, cells), dtype=object)
