"""The write fence: one module for each backend, and one policy."""
