"""Reading exports, and working out what was known when."""
