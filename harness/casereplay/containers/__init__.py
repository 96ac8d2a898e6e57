"""Disposable containers: the container sandbox of a run, and one for each trial of an agent that is an image.

This file imports nothing, so its constant can be read without the `containers` extra.
"""

PROXY_PORT = 47800
"""An agent in a container reaches the gateway through its proxy, on this port of its own 127.0.0.1."""
