"""This machine as a place for lanes."""
