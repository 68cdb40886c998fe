"""Tests that take objects and no model: ANOVA and change points."""
