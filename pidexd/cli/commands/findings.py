"""`pidexd dismiss` and `pidexd lanes`."""

import json
import os
from argparse import ArgumentParser, Namespace
from typing import Any

from pidexd.cli.client import escape
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.errors import UsageError
from pidexd.core.text import one_line


def _project(given: str | None) -> str | None:
    """A folder, or else a Project Sandbox's id."""
    return os.path.realpath(given) if given and os.path.isdir(given) else given


def add_dismiss(parser: ArgumentParser) -> None:
    parser.add_argument("fingerprint", nargs="?", metavar="FINGERPRINT", help="or its start")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--reason", metavar="TEXT", help="why it should no longer stop a run")
    action.add_argument("--undo", action="store_true", help="let it count again")
    action.add_argument("--list", action="store_true", help="list what has been dismissed")
    parser.add_argument("--project", metavar="DIR", help="default: the one where it was found")
    add_json_flag(parser)
    parser.epilog = examples(
        "dismiss 3f9a1c2e --reason 'the name is checked by the caller'", "dismiss 3f9a1c2e --undo"
    )


def run_dismiss(args: Namespace, places: Places) -> int:
    if not args.list and not args.fingerprint:
        raise UsageError("name the finding's FINGERPRINT, which `pidexd runs RUN` shows")
    project = _project(args.project)
    with connect(places) as client:
        if args.list:
            answer = client.get("/v1/dismissals", project=project)
            lines = [_describe(item) for item in answer["dismissals"]] or ["Nothing is dismissed."]
        elif args.undo:
            route = f"/v1/dismissals/{escape(args.fingerprint)}"
            answer = client.call("DELETE", route, None, project=project)
            lines = [f"Counts again: {_describe(answer)}"]
        else:
            body = {"fingerprint": args.fingerprint, "reason": args.reason, "project": project}
            answer = client.post("/v1/dismissals", body)
            lines = [f"Dismissed: {_describe(answer)}"]
    print(json.dumps(answer) if args.json else "\n".join(lines))
    return 0


def _describe(item: dict[str, Any]) -> str:
    title = item["finding"]["title"]
    return one_line(f"{item['fingerprint']} {title} in {item['project']} ({item['reason']})", 1000)


def add_lanes(parser: ArgumentParser) -> None:
    parser.add_argument("--days", type=float, metavar="N", help="default: the last year")
    parser.add_argument("--project", metavar="DIR", help="default: all projects")
    add_json_flag(parser)
    parser.epilog = examples("lanes --days 30")


def run_lanes(args: Namespace, places: Places) -> int:
    with connect(places) as client:
        answer = client.get("/v1/lanes", days=args.days, project=_project(args.project))
    if args.json:
        print(json.dumps(answer))
    else:
        from pidexd.cli.render import print_lane_records

        print_lane_records(answer["lanes"])
    return 0
