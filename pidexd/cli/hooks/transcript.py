"""Read what the Stop hook needs from Claude Code's transcript of a session."""

import contextlib
import json
from dataclasses import dataclass, field
from typing import Any

from pidexd.core.clock import parse_timestamp

_LONGEST_TASK = 8000
# Any other tool may write, a shell and a subagent among them.
_READING_TOOLS = {"Read", "Glob", "Grep", "WebFetch", "WebSearch", "TodoWrite", "AskUserQuestion"}
# Claude Code stores these as the user's messages, but the user asked for nothing in them.
_NO_REQUESTS = (
    *("<local-command-", "<bash-", "<system-reminder>", "<task-notification>", "<ide_"),
    *("Stop hook feedback:", "[Request interrupted"),
)


@dataclass
class Transcript:
    started: float | None = None
    requests: list[str] = field(default_factory=list)
    # The text of the last message, if that is the agent's.
    last_words: str | None = None
    tools: set[str] = field(default_factory=set)

    def only_read(self, final_message: str) -> bool:
        """Whether the agent is known to have used no tool that could change a file.

        Claude Code may start the hook before it has written the turn. The transcript is known to
        be whole only if it ends in the agent's final message.
        """
        if not self.last_words or not final_message.strip().endswith(self.last_words):
            return False
        return self.tools <= _READING_TOOLS

    @property
    def task(self) -> str | None:
        """All that the user asked for. Of a long session, the first request and the last ones."""
        text, half = "\n\n".join(self.requests), _LONGEST_TASK // 2
        if len(text) > _LONGEST_TASK:
            text = f"{text[:half]}\n[…]\n{text[-half:]}"
        return text.encode("utf-8", "replace").decode() or None


def read_transcript(path: str | None) -> Transcript:
    """Claude Code does not document this format, so a row that is not understood is passed over."""
    transcript = Transcript()
    with contextlib.suppress(OSError), open(path or "", "rb") as file:
        for line in file:
            with contextlib.suppress(ValueError, TypeError, AttributeError, KeyError):
                _take_row(json.loads(line), transcript)
    return transcript


def _take_row(row: dict[str, Any], transcript: Transcript) -> None:
    # The row of a tool's start is written ahead of older ones, and can be dated after its edit.
    if row.get("type") != "call-started" and (moment := parse_timestamp(row.get("timestamp"))):
        transcript.started = min(moment, transcript.started or moment)
    blocks = row["message"]["content"]
    if isinstance(blocks, str):
        blocks = [{"type": "text", "text": blocks}]
    texts = [block["text"].strip() for block in blocks if block["type"] == "text"]
    if row["type"] == "assistant":
        transcript.tools |= {block["name"] for block in blocks if "tool_use" in block["type"]}
        transcript.last_words = texts[-1] if texts else None
    elif not any(map(row.get, ("isMeta", "isSidechain", "isCompactSummary"))):
        transcript.last_words = None
        transcript.requests += [text for text in texts if not text.startswith(_NO_REQUESTS)]
