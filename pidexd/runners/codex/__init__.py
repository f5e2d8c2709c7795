"""All that is known of OpenAI's Codex."""
