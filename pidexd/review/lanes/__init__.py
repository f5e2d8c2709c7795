"""Which lanes a review gets, and when it gets none."""
