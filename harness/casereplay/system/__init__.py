"""Files and processes, with nothing in them that is particular to a study."""
