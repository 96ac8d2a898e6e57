"""From casereplay.yaml to validated settings."""
