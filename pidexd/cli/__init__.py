"""Parse arguments, ask the daemon and render its answer."""
