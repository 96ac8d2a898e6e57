"""Finds the personal values in a recording, and replaces them with others of the same shape."""

from casereplay.incidents.redaction.recordings import personal_values, redacted
from casereplay.incidents.redaction.texts import redacted_text, redacted_texts

__all__ = ["personal_values", "redacted", "redacted_text", "redacted_texts"]
