"""`pidexd runs`, `wait` and `cancel`."""

import json
from argparse import ArgumentParser, Namespace

from pidexd.cli.following import EXIT_CODES, follow, run_route
from pidexd.cli.formats import add_format_flags, show
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.project.run_lookup import RUN_HELP, find_run
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.errors import UsageError


def add_runs(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help=RUN_HELP)
    parser.add_argument("--limit", type=int, default=50, metavar="N", help="list the newest N")
    add_format_flags(parser, "print JSON")
    parser.epilog = examples(
        "runs", "runs last", "runs HEAD --format agent", "runs 20261225-082039-5f3a9c1e --json"
    )


def run_runs(args: Namespace, places: Places) -> int:
    if not args.run and args.format not in (None, "text"):
        raise UsageError(f"--format {args.format} reports one run: name it, or say `last`")
    with connect(places) as client:
        if args.run:
            show(find_run(client, args.run), as_json=args.json, form=args.format)
            return 0
        page = client.get("/v1/runs", limit=args.limit)
    if args.json:
        print(json.dumps(page))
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
    show(run, as_json=args.json, form=args.format)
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
