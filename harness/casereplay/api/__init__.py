"""The commands that join several features, such as `run`."""
