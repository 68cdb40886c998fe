"""How far saved numbers may be from valid and still be read as valid."""

import numpy as np

from frechetreg.arrays import Array

#: Departures this small, relative to an object's own size, are rounding in any units.
RELATIVE_SLACK = 2e-4


def decimal_slack(rows: Array) -> Array:
    """(n,) one unit in the last place of rows that were saved to 4 to 8 decimals, and 0 for the others.

    Never more than a twentieth of a row's largest number: beyond that, rounding has destroyed the row.
    """
    # Half units count, as averaging a saved matrix with its transpose leaves them.
    slack, doubled = np.zeros(len(rows)), 2 * rows
    for decimals in range(8, 3, -1):
        # The tolerance allows for a stay in single precision.
        saved = (np.abs(doubled.round(decimals) - doubled) <= 2e-7 * np.abs(doubled)).all(axis=1)
        if not saved.any():
            break
        slack[saved] = 1.01 * 10.0**-decimals
    return np.minimum(slack, np.abs(rows).max(axis=1) / 20)
