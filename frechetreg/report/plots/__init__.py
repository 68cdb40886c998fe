"""Figures of results. Importing a module from here imports matplotlib."""
