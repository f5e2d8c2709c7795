"""`pidexd batch validate`, `run` and `schema`."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from pidexd.batch.plan import is_changing, plan_schema
from pidexd.batch.targets import resolve_workspace
from pidexd.batch.validation import Issue, refusal, validate
from pidexd.cli.following import EXIT_CODES, EXIT_STATUS_HELP, start_run
from pidexd.cli.formats import show
from pidexd.cli.parser import add_command, add_json_flag, examples
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.errors import ConfigError, PidexdError
from pidexd.core.formats.documents import parse_json, read_bounded
from pidexd.core.text import one_line, printable

_FILE_HELP = "the plan, as JSON; - for stdin"


def add_batch(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    validate = add_command(actions, "validate", "Print every issue of a plan, as JSON")
    validate.epilog = f"{examples('batch validate plan.json')}\n\nexit status: 0 valid, 1 not"
    validate.add_argument("file", metavar="FILE", help=_FILE_HELP)
    add_json_flag(validate, "print it on one line")

    run = add_command(actions, "run", "Run a plan's tasks in parallel, and write a synthesis")
    run.epilog = examples("batch run plan.json", "batch run plan.json --approve fix-login --json")
    run.epilog += f"\n\n{EXIT_STATUS_HELP}, 1 refused"
    run.add_argument("file", metavar="FILE", help=_FILE_HELP)
    run.add_argument(
        "--approve",
        action="append",
        metavar="TASK",
        help="let a task that requires preflight start (repeatable); a terminal asks for the rest",
    )
    run.add_argument("--no-wait", action="store_true", help="leave the run to the daemon")
    add_json_flag(run, "print the run object")

    schema = add_command(actions, "schema", "Print the plan's JSON Schema")
    schema.epilog = examples("batch schema > plan.schema.json")
    parser.epilog = examples(
        "batch validate plan.json", "batch run plan.json --approve fix-login", "batch schema"
    )


def run_batch(args: Namespace, places: Places) -> int:
    if args.action == "schema":
        print(json.dumps(plan_schema(), indent=2))
        return 0
    answer = _validate(args.file)
    if args.action == "validate":
        print(json.dumps(answer, indent=None if args.json else 2))
        return 0 if answer["ok"] else 1
    if answer["ok"]:
        return _run(answer["value"], args, places)
    issues = "".join(f"\n  {issue['code']}: {issue['message']}" for issue in answer["issues"])
    raise PidexdError(f"the plan is not valid, so nothing was started:{issues}")


def _validate(file: str) -> dict[str, Any]:
    origin = "stdin" if file == "-" else file
    try:
        with open(0 if file == "-" else file, "rb", closefd=file != "-") as source:
            data = read_bounded(source, origin)
    except OSError as error:
        raise PidexdError(f"cannot read {file}: {error.strerror}") from None
    try:
        document = parse_json(data, origin)
    except ConfigError as error:
        return refusal([Issue("invalid-json", error.message)], [])
    return validate(document, os.getcwd())


def _run(plan: dict[str, Any], args: Namespace, places: Places) -> int:
    approved = args.approve or []
    with connect(places) as client:
        if sys.stdin.isatty() and sys.stderr.isatty() and (client.is_daemon or not args.no_wait):
            waiting = [
                t for t in plan["tasks"] if t["requiresPreflight"] and t["id"] not in approved
            ]
            approved += [task["id"] for task in waiting if _person_approves(task)]
        body = {"plan": plan, "project": os.getcwd(), "approve": approved}
        run = start_run(client, "/v1/batches", body, wait=not args.no_wait)
    show(run, as_json=args.json)
    return 0 if args.no_wait else EXIT_CODES[run["gate"]]


def _person_approves(task: dict[str, Any]) -> bool:
    """An agent may have written the plan, so nothing in it is cut short or can steer a terminal."""
    changes = is_changing(task["category"], task["riskTier"]) and task.get("targetPaths")
    facts = {
        "Scope": task["scopeSummary"],
        "Agent": task["agentName"],
        "Workspace": resolve_workspace(task["workspaceRoot"], os.getcwd()),
        "Tools": ", ".join(task["allowedTools"]),
        "May change": f"{', '.join(changes)} (as a patch)" if changes else "nothing",
    }
    name = one_line(task["id"])
    lines = [f"  {label}: {' '.join(printable(fact).split())}" for label, fact in facts.items()]
    title = f"Task {name} ({task['category']}, {task['riskTier']}) requires preflight."
    print("", title, *lines, f"Run {name}? [y/N] ", sep="\n", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
