"""Join findings across reviewers and across rounds."""
