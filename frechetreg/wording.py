"""Users' names and values as short text, for tables and figures."""

import re
from typing import Any

import numpy as np
import pandas as pd


def plain(text: object) -> str:
    """On one line, without control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", str(text))


def shortened(text: object, limit: int = 34) -> str:
    """On one line of at most `limit` characters."""
    line = plain(text)
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def value_text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e3 <= abs(float(value)) < 1e15 else f"{value:.4g}"
    return str(value.round("s")).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)
