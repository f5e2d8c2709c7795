"""Tell whether a coding agent, and not a person, has started this command."""

import os

# Each agent sets its variable for the commands that it runs.
_VARIABLES = ("CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI", "OPENCODE", "PI_CODING_AGENT")


def agents_variable() -> str | None:
    """The variable that gives an agent away, if one is set."""
    for name in _VARIABLES:
        # Claude Code's extensions also set theirs in the editor's terminal, where a person types.
        if os.environ.get(name) and not (name == "CLAUDECODE" and os.isatty(0)):
            return name
    return None
