"""All that is known of Google's Gemini CLI."""
