"""Leaks and gaps in what a study shows."""
