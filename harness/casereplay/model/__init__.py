"""The concepts of the glossary as frozen types. Nothing here reads or writes a file."""
