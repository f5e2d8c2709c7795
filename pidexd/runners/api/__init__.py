"""The built-in reviewer, which needs only a key or a local server."""
