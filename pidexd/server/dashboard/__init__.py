"""The web page, and the guarded port that serves it."""
