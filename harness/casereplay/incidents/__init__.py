"""Recorded live sessions that went wrong, as regression cases."""
