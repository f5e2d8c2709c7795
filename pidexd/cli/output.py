"""Output that needs no rendering library."""

import json
import sys


def print_json(answer: object, *, one_line: bool) -> None:
    if one_line:
        print(json.dumps(answer, separators=(",", ":")))
    else:
        print(json.dumps(answer, indent=2))


def notify(message: str) -> None:
    print(f"pidexd: {message}", file=sys.stderr)
