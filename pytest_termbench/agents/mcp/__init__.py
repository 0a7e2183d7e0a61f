"""The MCP servers that a task offers. Only `client` and `transports` import the `mcp` package."""
