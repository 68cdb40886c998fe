"""Covariances, correlations, normal distributions and networks."""
