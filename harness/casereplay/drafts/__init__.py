"""Drafts a study from raw exports."""
