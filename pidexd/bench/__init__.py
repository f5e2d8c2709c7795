"""Replay a project's own defects, to find out which lanes catch them."""
