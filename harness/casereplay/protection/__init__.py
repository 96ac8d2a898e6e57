"""Finds personal data in text, and makes the stand-ins that take its place."""
