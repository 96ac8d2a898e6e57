"""Checks the text that an agent wrote: its ids, amounts, claims and language. Nothing here does I/O."""
