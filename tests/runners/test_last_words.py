"""A model's last message is kept when its program then crashes, or its provider cuts it short."""

import json

import pytest

from pidexd.records.job import LaneJob
from pidexd.runners.registry import RUNNERS

SAID = "total() drops the first item."


def claude(reason):
    part = {"type": "text", "text": SAID}
    return [
        {"type": "assistant", "message": {"content": [part]}},
        {"type": "result", "subtype": "success", "stop_reason": reason, "result": SAID},
    ]


def codex(*ending):
    return [{"type": "item.completed", "item": {"type": "agent_message", "text": SAID}}, *ending]


def pi(reason):
    content = [{"type": "text", "text": SAID}]
    message = {"role": "assistant", "stopReason": reason, "content": content}
    return [{"type": "message_end", "message": message}]


def opencode(reason):
    return [
        {"type": "text", "part": {"text": SAID}},
        {"type": "step_finish", "part": {"reason": reason}},
    ]


def gemini(reason):
    chunk = {"candidates": [{"content": {"parts": [{"text": SAID}]}, "finishReason": reason}]}
    return [
        {"type": "last_call", "chunks": json.dumps([chunk])},
        {"type": "result", "status": "success"},
    ]


@pytest.mark.parametrize(
    ("program", "events", "exit_code", "kept"),
    [
        ("claude-code", claude("end_turn"), 1, SAID),
        ("claude-code", claude("max_tokens"), 0, SAID),
        ("codex", codex({"type": "turn.completed"}), 1, SAID),
        ("pi", pi("stop"), 1, SAID),
        ("pi", pi("length"), 0, SAID),
        ("opencode-cli", opencode("stop"), 1, SAID),
        ("opencode-cli", opencode("length"), 0, SAID),
        ("gemini-cli", gemini("STOP"), 1, SAID),
        ("gemini-cli", gemini("MAX_TOKENS"), 0, SAID),
        ("api", [{"type": "answer", "text": SAID, "reason": "length"}], 0, SAID),
        # What a model says between two tool calls is no answer.
        ("codex", codex({"type": "turn.failed", "error": {"message": "503"}}), 1, ""),
        ("pi", pi("toolUse"), 1, ""),
        ("opencode-cli", opencode("tool-calls"), 1, ""),
    ],
)
def test_the_lane_fails_but_its_answer_is_kept(program, events, exit_code, kept):
    reader = RUNNERS[program].reader(LaneJob.model_construct(model="m"))
    reader.feed("".join(json.dumps(e, separators=(",", ":")) + "\n" for e in events).encode())
    answer = reader.finish(exit_code, "")
    assert (answer.failure is not None, answer.response) == (True, kept)
