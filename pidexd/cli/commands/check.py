"""`pidexd check`: judge a review that something else wrote."""

import sys
from argparse import ArgumentParser, Namespace

from pidexd.cli.commands.review import build_request
from pidexd.cli.following import EXIT_CODES, EXIT_STATUS_HELP, start_run, tell_of_post
from pidexd.cli.formats import add_format_flags, show
from pidexd.cli.parser import examples
from pidexd.cli.request_flags import add_gate_flags, add_subject_flags
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.errors import UsageError
from pidexd.core.formats.documents import read_bounded
from pidexd.core.text import decode

_MOST_STRAY_NULS = 8


def add_check(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a review in Markdown, JSON or SARIF; - for stdin")
    add("project", nargs="?", metavar="PROJECT", help="default: the repository that you are in")
    add(
        "--trigger",
        choices=("after-plan", "after-implementation"),
        help="the review is of a plan, or (the default) of the change",
    )
    add_subject_flags(parser)
    add_gate_flags(parser)
    add_format_flags(parser)
    parser.epilog = examples("check review.md", "check results.sarif --staged --fail-on medium")
    parser.epilog += f"\n\n{EXIT_STATUS_HELP}"


def run_check(args: Namespace, places: Places) -> int:
    request = build_request(args) | {"review_text": _read(args.file)}
    # The one review is all that the run has, so not even the project can let a non-review pass.
    request.setdefault("require_lanes", 1)
    with connect(places) as client:
        run = start_run(client, "/v1/runs", request)
    show(run, as_json=args.json, form=args.format, root=args.root)
    tell_of_post(run)
    return EXIT_CODES[run["gate"]]


def _read(path: str) -> str:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb") as file:
            text = decode(read_bounded(file, path))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if not text.strip():
        raise UsageError(f"{path}: the review is empty")
    if text.count("\0") > _MOST_STRAY_NULS:
        raise UsageError(f"{path}: the review is not text")
    return text
