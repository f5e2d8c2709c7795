"""The routes of the socket and the dashboard."""
