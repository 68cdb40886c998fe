"""Landmark shapes and rotations: spheres on which points that differ by a turn are one."""
