"""`pidexd review` and `pidexd test`."""

import contextlib
import json
import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pidexd.cli.following import EXIT_CODES, EXIT_STATUS_HELP, RunObject, start_run, tell_of_post
from pidexd.cli.formats import add_format_flags, show
from pidexd.cli.output import notify, print_json
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.project.repository import repository_around
from pidexd.cli.request_flags import (
    add_gate_flags,
    add_lane_flags,
    add_pipeline_flags,
    add_subject_flags,
    flags_to_repeat,
    request_fields,
)
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError, UsageError

_NO_SUCH_PROGRAM = 127
_HOW_TO_CHOOSE = """\
No reviewer is chosen, so nothing was reviewed and nothing was spent.
Choose reviewers for every review:  pidexd init, or set `lanes` in {config}/pidexd.toml
Choose one for this review:         pidexd review --lane PROVIDER/MODEL
See the models to choose from:      pidexd models"""


def add_review(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("project", nargs="?", metavar="PROJECT", help="default: the repository that you are in")
    add(
        "--trigger",
        choices=("after-plan", "after-implementation"),
        help="review a plan, or (the default) the change",
    )
    add_subject_flags(parser)
    add_lane_flags(parser)
    add_gate_flags(parser)
    add_pipeline_flags(parser)
    add("--sarif", metavar="FILE", help="also write the findings as SARIF 2.1.0")
    add("--dry-run", action="store_true", help="show the lanes and the change; run nothing")
    add("--no-wait", action="store_true", help="leave the run to the daemon")
    add_format_flags(parser)
    parser.epilog = examples(
        "review",
        "review --staged --lane claude-code/opus",
        "review --base origin/main --require-lanes 2 --sarif review.sarif",
        "review --pr 12 --post",
        "review --plan plan.md",
    )
    parser.epilog += f"\n\n{EXIT_STATUS_HELP}"


def run_review(args: Namespace, places: Places) -> int:
    if args.sarif and (args.no_wait or args.dry_run):
        raise UsageError("--sarif needs a finished run, so not --no-wait or --dry-run")
    if args.sarif:
        _check_sarif_path(args.sarif)
    request = build_request(args)
    try:
        with _plan_from_stdin(request, places), connect(places) as client:
            if args.dry_run:
                run = client.post("/v1/previews", request)
            else:
                run = start_run(client, "/v1/runs", request, wait=not args.no_wait)
    except PidexdError as error:
        if error.message.startswith("project: ") and args.project:
            error.message += _what_was_meant(args.project)
        raise
    show(
        run,
        as_json=args.json,
        form=args.format,
        flags=flags_to_repeat(args),
        root=args.root,
        is_dry_run=args.dry_run,
    )
    if args.sarif:
        _write_sarif(run, args.sarif)
    tell_of_post(run)
    for fault in run["config_errors"]:
        notify(fault)
    if run["skipped"] in ("disabled", "no-eligible-lanes") and not run["lanes"]:
        if run["config_errors"]:
            return EXIT_CODES[run["gate"]] or 1
        print(_HOW_TO_CHOOSE.format(config=places.config), file=sys.stderr)
    _explain_missing_programs(run, places)
    return 0 if args.dry_run or args.no_wait else EXIT_CODES[run["gate"]]


@contextlib.contextmanager
def _plan_from_stdin(request: dict[str, Any], places: Places) -> Iterator[None]:
    """Save the plan of `--plan -` where lanes can read it.

    The file always has the same name, so that a mended plan is the next round. A second such
    review of the project therefore waits for the first.
    """
    if request.get("plan") != "-":
        yield
        return
    from pidexd.core.files import locked
    from pidexd.core.formats.documents import read_bounded
    from pidexd.engine.keys import digest
    from pidexd.records.run import ARTIFACT_FOLDER
    from pidexd.source.files import publish
    from pidexd.source.host import existing_project

    if not request["project"]:
        raise UsageError("--plan: a Project Sandbox's plan must be a file in it")
    project, plan = existing_project(request["project"]), read_bounded(sys.stdin.buffer, "the plan")
    if not plan.strip():
        raise UsageError("--plan: standard input is empty")
    request["plan"] = f"{ARTIFACT_FOLDER}/plan-from-stdin.md"
    with locked(f"{places.private}/plan-{digest(project)}.lock", patience=-1):
        publish(project, request["plan"], plan, replace=True)
        yield


def _explain_missing_programs(run: RunObject, places: Places) -> None:
    """`pi: not found` means nothing to someone who wrote `claude/opus`."""
    missing = [lane for lane in run["lanes"] if lane["exit_code"] == _NO_SUCH_PROGRAM]
    if not missing:
        return
    from pidexd.config.lane_names import LaneName
    from pidexd.config.lane_obstacles import obstacle_to
    from pidexd.config.settings import load_settings

    for name in (LaneName(lane["provider"], lane["model"]) for lane in missing):
        # The daemon may be running on its last good settings.
        with contextlib.suppress(PidexdError):
            if obstacle := obstacle_to(name, load_settings(places)):
                notify(f"{name}: {obstacle}")


def _what_was_meant(project: str) -> str:
    """Other review tools take a file or a revision where this one takes a folder."""
    if os.path.isfile(project):
        return f"; for its changes alone, use --path {shlex.quote(project)}"
    if ".." in project.replace("../", ""):
        return f"; for those commits, use --range {project}"
    if os.path.exists(project) or project.startswith(("/", ".")):
        return ""
    return f"; for a revision, use --commit {project} or --base {project}"


def build_request(args: Namespace) -> dict[str, Any]:
    request = request_fields(args)
    usual = "after-plan" if "plan" in request else "after-implementation"
    request["trigger"] = args.trigger or usual
    if "project_id" in request:
        request.setdefault("project_mode", "project-pipeline")
    in_sandbox = request.get("project_mode") == "project-pipeline"
    project = os.path.abspath(args.project) if args.project else None
    project = project or (None if in_sandbox else repository_around(os.getcwd()))
    if not in_sandbox and not args.project and not os.path.exists(f"{project}/.git"):
        raise UsageError("this folder is in no git repository; name the PROJECT to review it all")

    def located(path: str) -> str:
        """A file that exists from here is that file. Any other path is within the project."""
        if in_sandbox or not os.path.exists(path):
            return path
        real, root = Path(path).resolve(), Path(project or "").resolve()
        return str(real.relative_to(root) if real.is_relative_to(root) else real)

    for name in {"path", "exclude"}.intersection(request):
        request[name] = [_from_here(glob, project) if project else glob for glob in request[name]]
    for name in {"primary_artifact", "plan"}.intersection(request):
        request[name] = located(request[name])
    return request | {"project": project, "inputs": list(map(located, request.get("inputs", ())))}


def _from_here(pattern: str, project: str) -> str:
    """A path as the shell completes it here, as a pattern that starts at the project."""
    is_relative = pattern.split("/")[0] in (".", "..")
    if not (is_relative or ("/" in pattern.rstrip("/") and os.path.lexists(pattern))):
        return pattern
    # Its last part may be a link that the change itself adds.
    folder, name = os.path.split(os.path.abspath(pattern))
    path, root = Path(folder).resolve() / name, Path(project).resolve()
    if not path.is_relative_to(root):
        return pattern
    return os.path.join(".", *path.relative_to(root).parts)


def _check_sarif_path(path: str) -> None:
    """Checks first, since a failure after the run would waste it and hide its exit status."""
    folder = os.path.dirname(os.path.abspath(path))
    if os.path.isdir(path) or path.endswith("/"):
        raise UsageError(f"--sarif: {path} is a folder; name a file")
    if not os.path.isdir(folder):
        raise UsageError(f"--sarif: the folder of {path} does not exist")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise UsageError(f"--sarif: you may not write {path}")


def _write_sarif(run: RunObject, path: str) -> None:
    from pidexd.findings.export.sarif import to_sarif
    from pidexd.records.run import Run

    document = to_sarif(Run.model_validate(run), with_suppressed=True)
    Path(path).write_text(json.dumps(document, indent=2) + "\n")


def add_test(parser: ArgumentParser) -> None:
    parser.add_argument("lane", metavar="LANE", help="PROVIDER/MODEL, or a lane's whole id")
    parser.add_argument("project", nargs="?", metavar="PROJECT", help="default: an empty folder")
    add_json_flag(parser, "print the run object")
    parser.epilog = examples("test deepseek/deepseek-v4-pro")


def run_test(args: Namespace, places: Places) -> int:
    request = {"lane": args.lane, "project": args.project and os.path.abspath(args.project)}
    with connect(places) as client:
        run = start_run(client, "/v1/lanes/test", request)
    lane = run["lanes"][0]
    passed = lane["status"] == "success"
    if args.json:
        print_json({"ok": passed, **run}, one_line=True)
    elif passed:
        print(f"{args.lane} answered in {lane['duration_ms'] / 1000:.1f} s")
    else:
        print(f"{args.lane} failed: {lane['warning_type'] or run['error']}: {run['message']}")
    return 0 if passed else 1
