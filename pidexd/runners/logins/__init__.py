"""What the agent programs' logins have in common."""
