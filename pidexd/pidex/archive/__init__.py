"""The host's copy of a Project Sandbox's artifacts."""
