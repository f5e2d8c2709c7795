"""The commands that try and check a set-up."""
