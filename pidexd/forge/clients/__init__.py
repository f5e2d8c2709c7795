"""One client for each kind of forge."""
