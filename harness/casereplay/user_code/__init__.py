"""Loads, calls and digests the user's own Python: agents, tools and rules."""
