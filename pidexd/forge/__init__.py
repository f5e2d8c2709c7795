"""Pull requests: fetch one, recall what was found on it, and post a review to it."""
