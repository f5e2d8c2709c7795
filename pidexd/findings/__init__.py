"""Read, check and merge reviewers' findings. Everything here is pure."""
