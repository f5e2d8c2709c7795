"""`pidexd bench`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from pydantic import ValidationError

from pidexd.cli.following import EXIT_CODES, start_run
from pidexd.cli.output import notify, print_json
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.project.repository import repository_around
from pidexd.cli.render.bench import describe_cost, print_plan, print_scores
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.formats.documents import read_document
from pidexd.core.formats.validation import describe_errors
from pidexd.records.bench import Bench, GivenCase


def add_bench(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("project", nargs="?", metavar="PROJECT", help="default: the repository that you are in")
    lanes = "a lane to measure; repeat it for more (default: the configured lanes)"
    add("--lane", action="append", metavar="PROVIDER/MODEL", help=lanes)
    add("--cases", type=int, metavar="N", help="how many defects to look for (default: 12)")
    add("--since", metavar="DATE", help="take no commit from before this day, as YYYY-MM-DD")
    add("--from", dest="file", metavar="FILE", help='JSON Lines of {"commit", "fix_commit"}')
    add("--fresh", action="store_true", help="take over no review from an earlier bench")
    add("--dry-run", action="store_true", help="list the cases and the calls; run nothing")
    add("--yes", action="store_true", help="do not ask before calling the lanes")
    add_json_flag(parser, "print the bench object")
    parser.epilog = examples(
        "bench --dry-run", "bench --lane claude-code/opus --lane codex --since 2026-06-01"
    )
    parser.epilog += "\n\nexit status: 0 measured, 4 blocked or cancelled, 1 declined or no cases"


def run_bench(args: Namespace, places: Places) -> int:
    if args.file and (args.cases is not None or args.since):
        raise UsageError("--from names the cases, so it takes neither --cases nor --since")
    request = {
        "project": os.path.abspath(args.project or repository_around(os.getcwd())),
        "lanes": args.lane,
        "cases": args.cases,
        "since": args.since,
        "given": args.file and _read_cases(args.file),
        "fresh": args.fresh,
    }
    with connect(places) as client:
        # With `wait`, the client sets no limit on the time that the search may take.
        answer = client.post("/v1/benches/preview", request, wait="true")
        if args.dry_run:
            _show(answer, args)
            return 0
        plan = Bench.model_validate(answer)
        if plan.calls and not args.yes:
            _ask(plan)
        # The bench takes the very cases that were agreed to, even if a commit has come since.
        given = [case.model_dump(include=set(GivenCase.model_fields)) for case in plan.cases]
        run = start_run(client, "/v1/benches", request | {"given": given})
        _show(client.get(f"/v1/benches/{run['run_id']}"), args)
    if run["gate"] != "continue":
        notify(f"{run['message']}; run it again, without --fresh, to go on from here")
    return EXIT_CODES[run["gate"]]


def _show(answer: dict[str, Any], args: Namespace) -> None:
    if args.json:
        print_json(answer, one_line=True)
    elif args.dry_run:
        print_plan(Bench.model_validate(answer))
    else:
        print_scores(Bench.model_validate(answer))


def _ask(plan: Bench) -> None:
    if not sys.stdin.isatty():
        raise UsageError(f"{describe_cost(plan)} Add --yes to start, or --dry-run for the cases.")
    print(describe_cost(plan), "Start? [y/N] ", sep="\n", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise PidexdError("no lane was called")


def _read_cases(path: str) -> list[dict[str, Any]]:
    try:
        lines = read_document(path, allow_pipe=True).splitlines()
    except FileNotFoundError:
        raise UsageError(f"--from: {path} does not exist") from None
    cases = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                cases.append(GivenCase.model_validate_json(line).model_dump())
        except ValidationError as error:
            raise UsageError(f"{path}: line {number}: {describe_errors(error)}") from None
    if not cases:
        raise UsageError(f"--from: {path} names no case")
    return cases
