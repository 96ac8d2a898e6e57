"""Times whole runs beside pydantic-evals, Inspect AI and a floor. docs/performance.md gives the method."""
