"""`pidexd runs`, `wait` and `cancel`."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import datetime

from pidexd.cli.following import EXIT_CODES, follow, run_route, tell_of_post
from pidexd.cli.formats import add_format_flags, show
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.project.repository import named_project
from pidexd.cli.project.run_lookup import RUN_HELP, find_run
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.errors import UsageError


def add_runs(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help=RUN_HELP)
    parser.add_argument("--limit", type=int, default=50, metavar="N", help="list the newest N")
    add = parser.add_argument_group("which runs to list").add_argument
    add("--project", metavar="DIR", help="those of this repository, or of this folder in it")
    add("--branch", metavar="NAME", help="those of this branch")
    add("--since", metavar="DATE", type=_moment, help="as in 2026-03-01 or '2026-03-01 14:00'")
    add("--gate", choices=EXIT_CODES, type=str.lower, help="those that ended so")
    add("--search", metavar="TEXT", help="words of a finding's title or file, a lane or a commit")
    add_format_flags(parser, "print JSON")
    parser.epilog = examples(
        "runs",
        "runs --project . --gate needs-correction --search 'db.py query'",
        "runs last",
        "runs HEAD --format agent",
        "runs 20261225-082039-5f3a9c1e --json",
    )


def _moment(text: str) -> str:
    """Give a date its zone here, since the daemon's may be another."""
    try:
        return datetime.fromisoformat(text.strip()).astimezone().isoformat()
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f"{text!r} is no date; write it as in 2026-03-01") from None


def run_runs(args: Namespace, places: Places) -> int:
    if not args.run and args.format not in (None, "text"):
        raise UsageError(f"--format {args.format} reports one run: name it, or say `last`")
    filters = {name: getattr(args, name) for name in ("branch", "since", "gate", "search")}
    filters["around"] = named_project(args.project)
    is_narrowed = any(filters.values())
    if args.run and is_narrowed:
        raise UsageError("a filter narrows the list, so leave out either it or the RUN")
    with connect(places) as client:
        if args.run:
            run = find_run(client, args.run)
            show(run, as_json=args.json, form=args.format, root=args.root)
            if run["kind"] == "bench" and not args.json and args.format in (None, "text"):
                from pidexd.cli.render.bench import print_scores
                from pidexd.records.bench import Bench

                print()
                print_scores(Bench.model_validate(client.get(f"/v1/benches/{run['run_id']}")))
            return 0
        page = client.get("/v1/runs", limit=args.limit, **filters)
    if args.json:
        print(json.dumps(page))
    elif is_narrowed and not page["runs"]:
        print("No run matches.")
    else:
        from pidexd.cli.render.tables import print_runs
        from pidexd.records.run import Run

        print_runs(
            [Run.model_validate(run) for run in page["runs"]], uses_pidex=places.uses_pidex()
        )
    return 0


def add_wait(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    add_format_flags(parser)
    parser.epilog = examples(
        "wait last", 'wait "$(pidexd review --no-wait --json | jq -r .run_id)"'
    )


def run_wait(args: Namespace, places: Places) -> int:
    with connect(places) as client:
        run = follow(client, find_run(client, args.run))
    show(run, as_json=args.json, form=args.format, root=args.root)
    tell_of_post(run)
    return EXIT_CODES[run["gate"]]


def add_cancel(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    add_json_flag(parser, "print the run object")
    parser.epilog = examples("cancel last", "cancel 20261225-082039-5f3a9c1e")


def run_cancel(args: Namespace, places: Places) -> int:
    with connect(places) as client:
        route = run_route(find_run(client, args.run)["run_id"])
        show(client.post(f"{route}/cancel"), as_json=args.json)
    return 0
