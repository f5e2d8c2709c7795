"""Output that needs no rendering library."""

import json
import re
import sys

_LANE_ID = re.compile(r"\bpidex-(?:code-reviewer|critic):([^\s:]+):")


def print_json(answer: object, *, one_line: bool) -> None:
    if one_line:
        print(json.dumps(answer, separators=(",", ":")))
    else:
        print(json.dumps(answer, indent=2))


def without_agents(text: str) -> str:
    """Names each lane as `--lane` takes it, since the agent in its id matters only to PIDEX."""
    return _LANE_ID.sub(r"\1/", text)


def notify(message: str) -> None:
    print(f"pidexd: {message}", file=sys.stderr)
