"""How far saved numbers may be from valid and still be read as valid."""

import numpy as np

from frechetreg.core.arrays import Array

#: Departures this small, relative to an object's own size, are rounding in any units.
RELATIVE_SLACK = 2e-4
SINGLE = float(np.finfo(np.float32).eps)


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


def absolute_slack(rows: Array) -> Array:
    """(n,) the error that saving, or arithmetic on the whole row, may have left in any of its numbers."""
    # Capped, or a huge number would excuse a gross error beside it.
    return decimal_slack(rows) + np.minimum(1e-13 * np.abs(rows).max(axis=1), 1e-4)


def may_be_saved(rows: Array) -> Array:
    """(n,) a quick test, on some numbers of each object, that rules out most doubles."""
    mantissas = np.abs(rows) / _decades(np.abs(rows))
    short = _is_whole(np.abs(rows) * 1e12, 1e-15) | _is_whole(mantissas * 1e12, 1e-15)
    single = _is_whole(np.abs(np.frexp(rows)[0]) * 2**24, 0)
    return np.asarray((short | single).all(axis=1))


def saved_gaps(rows: Array) -> Array:
    """(n, D) gaps between neighbouring numbers of the format that each row was saved in.

    The formats are single precision, and 4 to 12 decimals in fixed or scientific notation. Doubles give 0,
    and so do numbers that look typed, such as 1 and 0.9999, which are taken as exact.
    """
    sizes = np.abs(rows)
    with np.errstate(over="ignore"):
        narrowed = sizes.astype(np.float32)
    single = (narrowed == sizes).all(axis=1, keepdims=True)
    decades = _decades(sizes)
    tolerance = np.where(single, SINGLE, 1e-15)
    fixed, scientific = _last_place(sizes, tolerance), _last_place(sizes / decades, tolerance)
    # Single precision written as text needs up to nine digits.
    single |= _is_whole(1e8 * sizes / decades, 1e-15).all(axis=1, keepdims=True)
    single &= _is_usual(sizes, narrowed.view(np.uint32) % 256 > 0)
    # Sums taken in single precision are off by a few of its gaps.
    return np.maximum(np.maximum(fixed, scientific * decades), single * 4 * SINGLE * sizes)


def _last_place(sizes: Array, tolerance: Array) -> Array:
    """(n, 1) a unit in the last of the 4 to 12 decimals that each row's numbers fill, or 0."""
    unit = np.zeros((len(sizes), 1))
    for decimals in range(12, 2, -1):
        fits = _is_whole(sizes * 10.0**decimals, tolerance).all(axis=1, keepdims=True)
        if not fits.any():
            break
        unit[fits] = 10.0**-decimals
    long = ~_is_whole(sizes / np.where(unit > 0, 100 * unit, 1), tolerance)
    return unit * (unit < 5e-4) * _is_usual(sizes, long)


def _decades(sizes: Array) -> Array:
    return 10 ** np.floor(np.log10(np.where(sizes > 1e-300, sizes, 1)))


def _is_whole(sizes: Array, tolerance: Array | float) -> Array:
    return np.abs(sizes.round() - sizes) <= tolerance * sizes


def _is_usual(sizes: Array, long: Array) -> Array:
    """(n, 1) whether most of a row's nonzero numbers, and three different ones, are `long`."""
    different = np.count_nonzero(np.diff(np.sort(sizes * long), prepend=0), axis=1)
    return ((different > 2) & (2 * long.sum(axis=1) > np.count_nonzero(sizes, axis=1)))[:, None]
