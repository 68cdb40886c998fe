"""Summaries and plots. They read `protocol.Reportable`, and compute no statistics."""
