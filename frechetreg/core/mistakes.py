"""Common faults in users' tables, recognised so that an error can name them."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from frechetreg.exceptions import InputError, listing

_CENSORED = re.compile(
    r"low?|hi(gh)?|b?lo[dq]|bdl|(below|above)\b.*|[<>≤≥]=?\s*([-.\d]|lo[dq]).*", re.IGNORECASE
)


def censoring(cells: Iterable[Any]) -> str:
    """What to say of marks such as "Low" or "<40" among numbers; nothing if there are none."""
    words = pd.Index(
        sorted({str(cell).strip() for cell in cells if pd.api.types.is_scalar(cell)}), dtype=object
    )
    marks = list(filter(_CENSORED.fullmatch, words))
    if not marks or pd.to_numeric(words, errors="coerce").isna().all():
        return ""
    return (
        f"holds censored readings, beyond the range that was measured: {listing(marks)}. Replace each with "
        f"the limit that it passed, as in .replace({{{marks[0]!r}: limit}}).astype(float). Dropping them, or "
        "making them NaN, would cut off the tails."
    )


def refuse_sideways(what: str, values: Any, n: int | None, index: pd.Index | None) -> None:
    """Refuse a table with a column for each of the n cases, which `index` may name, instead of a row."""
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if len(shape) < 2:
        return
    is_sideways = shape[0] != n and shape[-1] == n and n != 1
    if index is not None and hasattr(values, "columns") and index.inferred_type == "string":
        own = getattr(values, "index", ())
        if not index.equals(own):
            is_sideways |= index.isin(list(values.columns)).mean() > 0.5 > index.isin(own).mean()
    if is_sideways:
        remedy = "move any column of names to its index, and transpose it with .T"
        raise InputError(
            f"{what}, of shape {tuple(shape)}, is on its side, with the samples or cases in its columns. "
            f"Each needs a row: {remedy if len(shape) == 2 else 'transpose it with np.moveaxis(..., -1, 0)'}."
        )
