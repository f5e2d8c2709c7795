"""What pidexd keeps in SQLite."""
