"""From what the reviewers wrote to one merge."""
