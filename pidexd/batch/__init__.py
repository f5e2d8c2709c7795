"""Validate and run a parallel batch."""
