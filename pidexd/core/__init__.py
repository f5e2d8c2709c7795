"""Small standard-library helpers that every layer may use."""
