"""Minimisers for curved spaces and projections, which know no geometry."""
