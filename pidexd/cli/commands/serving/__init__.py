"""The commands for the daemon and for agents."""
