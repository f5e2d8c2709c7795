"""`--format` and `--json`: how a command prints its run."""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from pidexd.cli.output import notify
from pidexd.core.text import json_for_logs, without_workflow_commands
from pidexd.records.report import FORMATS

_FILE_FORMATS = ("gitlab", "rdjson", "sarif")


def add_format_flags(parser: ArgumentParser, json_meaning: str = "print the run object") -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--format",
        choices=("text", *FORMATS),
        help="for a person (the default), a pull request, a CI system, reviewdog or an agent",
    )
    either.add_argument("--json", action="store_true", help=json_meaning)


def show(
    run: dict[str, Any],
    *,
    as_json: bool,
    form: str | None = None,
    flags: Sequence[str] = (),
    again: str | None = None,
    is_dry_run: bool = False,
    root: str | None = None,
) -> None:
    """The next step for a person is `again`, or else a review with the same `flags`.

    `root` is the `--root` that was given, which each next command needs too.
    """
    if as_json:
        print(json_for_logs(json.dumps(run)))
        return
    from pidexd.records.run import Run

    record = Run.model_validate(run)
    if form in (None, "text"):
        from pidexd.cli.render.again import review_again
        from pidexd.cli.render.run import print_run

        print_run(record, again or review_again(record, flags), is_dry_run=is_dry_run, root=root)
        return
    from pidexd.findings.export.formats import render
    from pidexd.findings.export.summary import headline

    sys.stdout.write(render(record, form))
    # These go into a file, so the job's log would not say what the gate was.
    if form in _FILE_FORMATS:
        notify(without_workflow_commands(headline(record)))
