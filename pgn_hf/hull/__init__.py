"""Convex-hull data, scoring and plots."""
