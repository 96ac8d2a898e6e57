"""Reads a study file, casereplay.yaml, into validated settings."""
