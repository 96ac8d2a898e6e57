"""The tool gateway: a trial's tools over MCP and plain HTTP, for agents outside the worker."""
