"""Unit vectors and compositions."""
