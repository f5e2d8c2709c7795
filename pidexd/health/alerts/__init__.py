"""The alert outbox and its delivery to Telegram."""
