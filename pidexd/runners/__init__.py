"""One module for each agent program: its arguments, its output and its login."""
