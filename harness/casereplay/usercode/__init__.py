"""The user's own Python: agents and rules."""
