"""Frames and arrays as people have them, read into validated float64 rows."""

from frechetreg.inputs.plain import read_arrays

__all__ = ["read_arrays"]
