"""Curves, warping functions and point processes."""
