"""Running in a Project Sandbox container, and archive sync."""
