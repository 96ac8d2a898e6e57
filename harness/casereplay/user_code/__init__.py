"""The user's own Python: agents, tools and rules."""
