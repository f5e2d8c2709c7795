"""Reading a project safely: its files, its git repository and its diff."""
