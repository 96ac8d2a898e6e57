"""The tool gateway, which serves a trial's tools over MCP and plain HTTP to agents outside the worker."""
