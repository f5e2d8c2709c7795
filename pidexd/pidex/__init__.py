"""What knows PIDEX's files: event streams, metric rows, archives and the Pi extension."""
