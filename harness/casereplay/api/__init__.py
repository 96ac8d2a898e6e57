"""This package holds the commands that join several features, such as `run`."""
