"""Least squares with absorbed effects, a random intercept, lags or a baseline."""
