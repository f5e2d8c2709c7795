"""`pidexd eligible` in its usual forms, without argparse: an orchestrator calls it at each gate."""

import json
import os
import sys

from pidexd.cli.client import Client, NoDaemonError
from pidexd.config.places import Places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Spelt out, because importing the lane config would slow this command down.
_KNOWN_NAMES = {
    "agent": ("pidex-critic", "pidex-code-reviewer"),
    "trigger": ("after-plan", "after-implementation"),
}


def ask_daemon(
    places: Places, method: str, route: str, body: object = None, **query: object
) -> "Any":
    """The daemon's answer, or None if the files must be read here."""
    # The caller's own choice of config is one that the daemon may not share.
    if os.environ.get("PIDEX_PARALLEL_AGENTS_CONFIG"):
        return None
    try:
        return Client(places.socket).call(method, route, body, **query)
    except NoDaemonError:
        return None


def print_json(answer: object, *, one_line: bool) -> None:
    if one_line:
        print(json.dumps(answer, separators=(",", ":")))
    else:
        print(json.dumps(answer, indent=2))


def print_eligible(answer: "dict[str, Any]", *, one_line: bool) -> int:
    """A name that matches nothing is no error to PIDEX's callers, but is most often a typo."""
    print_json(answer, one_line=one_line)
    for field, names in _KNOWN_NAMES.items():
        if answer[field] and answer[field] not in names and not answer["lanes"]:
            print(f"pidexd: --{field} is usually {' or '.join(names)}", file=sys.stderr)
    return 0 if answer["ok"] else 1


def answer_quickly(words: list[str]) -> int | None:
    """The exit code, or None to leave an unusual form, or a missing daemon, to the full command."""
    options: dict[str, str] = {}
    bare = []
    remaining = iter(words)
    for word in remaining:
        if word in ("--root", "--agent", "--trigger"):
            options[word[2:]] = next(remaining, "-")
        else:
            bare.append(word)
    is_usual = bare in (["eligible"], ["eligible", "--json"])
    if not is_usual or any(value.startswith("-") for value in options.values()):
        return None
    answer = ask_daemon(Places(options.pop("root", None)), "GET", "/v1/eligible", **options)
    if answer is None:
        return None
    return print_eligible(answer, one_line="--json" in bare)
