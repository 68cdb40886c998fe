"""Forests, kernel ridge and index models: rules that learn from the response's principal scores."""
