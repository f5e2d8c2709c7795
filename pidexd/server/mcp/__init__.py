"""Serve agents over MCP."""
