"""`pidexd review` and `pidexd test`."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from pidexd.cli.commands.eligible import print_json
from pidexd.cli.following import EXIT_CODES, RunObject, follow_own, show
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError, UsageError

_HOW_TO_CHOOSE = """\
No lane is switched on for {trigger}, so nothing was reviewed and nothing was spent.
Choose a lane for one review:   pidexd review --lane PROVIDER/MODEL
See the models that Pi knows:   pidexd models
Choose lanes for every review:  pidexd dashboard, or edit {config}/parallel-agents.local.json"""


def add_review(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("project", nargs="?", metavar="PROJECT", help="default: the repository that you are in")
    add(
        "--trigger",
        choices=("after-plan", "after-implementation"),
        default="after-implementation",
        help="review a plan, or (the default) the change",
    )
    add(
        "--lane",
        action="append",
        metavar="PROVIDER/MODEL",
        help="in place of the configured lanes; repeat it for more",
    )
    add("--primary", metavar="FILE", help="the primary review, under agents.output/")
    add("--input", action="append", metavar="FILE", help="the plan, a patch or other evidence")
    add("--base", metavar="REF", help="review what has changed since this revision")
    add("--task", metavar="TEXT", help="what the user asked for, in their own words")
    add(
        "--mode",
        choices=("host-direct", "hardened-pipeline", "project-pipeline"),
        help="on the host (the default), with a sandbox's evidence, or in a container",
    )
    add("--project-id", metavar="ID", help="the Project Sandbox, in project-pipeline mode")
    add("--pipeline-id", metavar="ID", help="compare findings with this pipeline's last round")
    add("--require-lanes", type=int, metavar="N", help="block unless N lanes succeed")
    add("--allow-docs-only", action="store_true", help="require no lanes for a docs-only change")
    add("--sarif", metavar="FILE", help="also write the findings as SARIF 2.1.0")
    add("--dry-run", action="store_true", help="show the lanes and the change; run nothing")
    add("--no-wait", action="store_true", help="leave the run to the daemon")
    add_json_flag(parser, "print the run object")
    parser.epilog = (
        examples(
            "review --lane deepseek/deepseek-v4-pro",
            "review --base origin/main --require-lanes 2 --sarif review.sarif",
            "review --trigger after-plan --input plan.md",
        )
        + "\n\nexit status: 0 continue, 3 needs-correction, 4 blocked or cancelled"
    )


def run_review(args: Namespace, places: Places) -> int:
    if args.sarif and (args.no_wait or args.dry_run):
        raise UsageError("--sarif needs a finished run, so not --no-wait or --dry-run")
    if args.sarif:
        _check_sarif_path(args.sarif)
    request = _request(args)
    with connect(places) as client:
        if args.dry_run:
            run = client.post("/v1/previews", request)
        elif args.no_wait and not client.is_daemon:
            raise PidexdError("--no-wait needs a daemon to leave the run to: start `pidexd serve`")
        else:
            run = client.post("/v1/runs", request)
            run = run if args.no_wait else follow_own(client, run)
    show(run, as_json=args.json)
    if args.dry_run and not args.json:
        print("This was a dry run: no lane was started, and no run was stored.")
    if args.sarif:
        _write_sarif(run, args.sarif)
    for error in run["config_errors"]:
        print(f"pidexd: {error}", file=sys.stderr)
    if run["skipped"] in ("disabled", "no-eligible-lanes") and not run["lanes"]:
        if run["config_errors"]:
            return EXIT_CODES[run["gate"]] or 1
        print(_HOW_TO_CHOOSE.format(trigger=args.trigger, config=places.config), file=sys.stderr)
    return 0 if args.dry_run or args.no_wait else EXIT_CODES[run["gate"]]


def repository_around(folder: str) -> str:
    return next(
        (str(top) for top in (Path(folder), *Path(folder).parents) if (top / ".git").exists()),
        folder,
    )


def _request(args: Namespace) -> dict[str, Any]:
    mode = args.mode or ("project-pipeline" if args.project_id else None)
    in_sandbox = mode == "project-pipeline"
    project = os.path.abspath(args.project) if args.project else None
    project = project or (None if in_sandbox else repository_around(os.getcwd()))
    if not in_sandbox and not args.project and not os.path.exists(f"{project}/.git"):
        raise UsageError("this folder is in no git repository; name the PROJECT to review it all")

    def located(path: str) -> str:
        """As the shell would find it; else as a path within the project."""
        if in_sandbox or not os.path.exists(path):
            return path
        real, root = Path(path).resolve(), Path(project or "").resolve()
        return str(real.relative_to(root) if real.is_relative_to(root) else real)

    return {
        "project": project,
        "project_id": args.project_id,
        "project_mode": mode,
        "pipeline_id": args.pipeline_id,
        "trigger": args.trigger,
        "lanes": args.lane,
        "primary_artifact": args.primary and located(args.primary),
        "inputs": list(map(located, args.input or ())),
        "base": args.base,
        "task": args.task,
        "require_lanes": args.require_lanes,
        "allow_docs_only": args.allow_docs_only,
    }


def _check_sarif_path(path: str) -> None:
    """Found out later, this would waste the lanes and hide the gate's exit status."""
    folder = os.path.dirname(os.path.abspath(path))
    if os.path.isdir(path) or path.endswith("/"):
        raise UsageError(f"--sarif: {path} is a folder; name a file")
    if not os.path.isdir(folder):
        raise UsageError(f"--sarif: the folder of {path} does not exist")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise UsageError(f"--sarif: you may not write {path}")


def _write_sarif(run: RunObject, path: str) -> None:
    from pidexd.findings.export.sarif import to_sarif
    from pidexd.records.finding import Finding

    findings = [Finding.model_validate(finding) for finding in run["findings"]]
    successful = run["reviewed"] and run["gate"] in ("continue", "needs-correction")
    document = to_sarif(findings, root=run["project"], successful=successful)
    Path(path).write_text(json.dumps(document, indent=2) + "\n")


def add_test(parser: ArgumentParser) -> None:
    parser.add_argument("lane", metavar="LANE", help="AGENT:PROVIDER:MODEL, or PROVIDER/MODEL")
    parser.add_argument("project", nargs="?", metavar="PROJECT", help="default: an empty folder")
    add_json_flag(parser, "print the run object")
    parser.epilog = examples("test pidex-critic:deepseek:deepseek-v4-pro")


def run_test(args: Namespace, places: Places) -> int:
    request = {"lane": args.lane, "project": args.project and os.path.abspath(args.project)}
    with connect(places) as client:
        run = follow_own(client, client.post("/v1/lanes/test", request))
    lane = run["lanes"][0]
    passed = lane["status"] == "success"
    if args.json:
        print_json({"ok": passed, **run}, one_line=True)
    elif passed:
        print(f"{lane['lane_id']} answered in {lane['duration_ms'] / 1000:.1f} s")
    else:
        print(f"{lane['lane_id']} failed: {lane['warning_type'] or run['error']}: {run['message']}")
    return 0 if passed else 1
