"""Checks on the samples, histograms and densities that users turn into quantiles."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.arrays import Array, as_floats, refuse_nonfinite
from frechetreg.exceptions import InputError, InputTypeError, refuse_rows
from frechetreg.groups import Groups
from frechetreg.spaces.rounding import RELATIVE_SLACK


def read_increasing(values: Any, name: str, fewest: int) -> Array:
    """A flat, finite, strictly increasing array."""
    array = as_floats(values, name)
    if array.ndim != 1 or len(array) < fewest:
        raise InputError(
            f"{name} must be a flat list of {fewest} or more numbers, not of shape {array.shape}."
        )
    if not (np.isfinite(array).all() and (np.diff(array) > 0).all()):
        raise InputError(f"{name} must be finite and strictly increasing. Sort it and drop repeats.")
    return array


def read_samples(samples: Any) -> Groups:
    """Samples of any sizes as groups, without their missing readings. A flat list is one sample."""
    if isinstance(samples, Mapping):
        samples = list(samples.values())
    if not np.iterable(samples):
        raise InputTypeError(f"samples must be a sequence of samples, not {samples!r}.")
    if len(getattr(samples, "shape", ())) == 2:
        table = _readings(samples)
        readings, sizes = table.ravel(), np.full(len(table), table.shape[1])
    else:
        if getattr(getattr(samples, "dtype", None), "kind", "O") in "biuf":
            samples = [samples]
        samples = list(samples)
        parts = [_readings(sample) for sample in (samples if any(map(np.iterable, samples)) else [samples])]
        refuse_rows(
            np.array([part.ndim != 1 for part in parts]),
            "The readings are not a flat list",
            "Give one sequence of numbers for each sample.",
            "sample",
        )
        readings, sizes = np.concatenate(parts), np.array([len(part) for part in parts])
    if not len(sizes):
        raise InputError("There are no samples. Give at least one.")
    if not np.isfinite(readings).all():
        sample, present = np.repeat(np.arange(len(sizes)), sizes), ~np.isnan(readings)
        infinite = np.bincount(sample[np.isinf(readings)])
        refuse_rows(infinite, "A reading is infinite", "Drop it or set it to NaN.", "sample")
        readings, sizes = readings[present], np.bincount(sample[present], minlength=len(sizes))
    refuse_rows(sizes == 0, "There are no readings", "Drop those samples.", "sample")
    return Groups(readings[:, None], sizes)


def _readings(sample: Any) -> Array:
    try:
        array = np.asanyarray(sample)
    except ValueError:
        raise InputTypeError(
            "A sample must be a flat list of numbers. For a groupby, pass dict(list(grouped))."
        ) from None
    return as_floats(np.where(pd.isna(array), np.nan, array) if array.dtype == object else array, "A sample")


def read_masses(masses: Any, name: str, edges: Any, edge_name: str, extra: int) -> tuple[Array, Array]:
    """Checked (n, B) nonnegative numbers with a largest of 1 in each row, and (n, B + extra) positions."""
    masses, edges = np.atleast_2d(as_floats(masses, name)), as_floats(edges, edge_name)
    wanted = (len(masses), masses.shape[1] + extra)
    if masses.ndim != 2 or wanted[1] < 2 or edges.shape not in (wanted, wanted[1:]):
        raise InputError(
            f"{name} of shape {masses.shape} does not match {edge_name} of shape {edges.shape}. Give one row "
            f"for each distribution, and two or more {edge_name} values, "
            f"{'one more than there are columns' if extra else 'one for each column'}."
        )
    if not (np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
        raise InputError(
            f"{edge_name} must be finite and strictly increasing. Sort it and close any open end."
        )
    refuse_nonfinite(masses, f"A value of {name}")
    largest = masses.max(axis=1, keepdims=True)
    refuse_rows(
        masses.min(axis=1) < -RELATIVE_SLACK * largest[:, 0], f"A value of {name} is negative", "Correct it."
    )
    refuse_rows(largest[:, 0] == 0, f"All {name} are zero", "Drop those rows.")
    return np.maximum(masses, 0) / largest, np.broadcast_to(edges, wanted)
