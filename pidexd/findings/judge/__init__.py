"""Decide what the findings mean for the gate."""
