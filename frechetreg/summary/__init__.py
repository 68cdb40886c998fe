"""Summaries of fits. Imported on first use, because statsmodels is slow to import."""
