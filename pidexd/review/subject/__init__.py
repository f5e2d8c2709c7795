"""Pin what a review is about, fit it into prompts, and show it to lanes."""
