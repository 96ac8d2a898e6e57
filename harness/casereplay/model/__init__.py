"""The project's words as frozen types. Nothing here reads or writes."""
