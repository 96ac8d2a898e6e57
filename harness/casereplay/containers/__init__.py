"""Disposable containers: PostgreSQL for a run, and a cell for each trial of an agent that is an image.

This file imports nothing, so its constant can be had without the `containers` extra.
"""

DOOR_PORT = 47800
"""An agent in a cell finds the gateway on this port of its own 127.0.0.1."""
