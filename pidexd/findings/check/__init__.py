"""Check findings against the source."""
