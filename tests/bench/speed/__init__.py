"""Times whole runs beside pydantic-evals, Inspect AI and a floor. docs/reference/measurements.md gives the method."""
