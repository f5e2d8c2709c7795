"""All that is known of the Pi coding agent."""
