"""The overlay fence."""
