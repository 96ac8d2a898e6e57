"""Handles files and processes. Nothing here is particular to a study."""
