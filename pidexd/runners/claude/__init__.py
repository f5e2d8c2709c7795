"""All that is known of Anthropic's Claude Code."""
