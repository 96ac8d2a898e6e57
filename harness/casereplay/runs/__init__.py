"""Runs: preparing one, executing its trials, scoring it, and reading what it stored."""
