"""Read findings out of a review."""
