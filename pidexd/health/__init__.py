"""Failure classes, status.json and cooldowns."""
