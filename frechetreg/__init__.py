"""Fréchet regression: regression for responses in a metric space."""

from frechetreg.exceptions import FrechetError, FrechetWarning

__all__ = ["FrechetError", "FrechetWarning"]
