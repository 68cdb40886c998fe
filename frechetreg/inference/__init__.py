"""Inference: from the influence of each row to covariances, bands, regions and tests."""
