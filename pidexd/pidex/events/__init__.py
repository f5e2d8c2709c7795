"""Tail pipeline event files and turn their rows into requests."""
