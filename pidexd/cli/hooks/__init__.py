"""Review on commit, on push, and when an agent stops."""
