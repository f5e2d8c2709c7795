"""`pidexd fix`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

from pidexd.cli.client import Client, escape
from pidexd.cli.following import RunObject, start_run
from pidexd.cli.output import notify
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.project.repository import LocalRepository
from pidexd.cli.project.run_lookup import find_run
from pidexd.cli.project.shared_dismissals import SharedDismissals
from pidexd.cli.session import connect, refuse_in_a_lane
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.text import count, json_for_logs, one_line, printable
from pidexd.findings.export.summary import headline, in_own_words, mending_command
from pidexd.findings.export.tries import describe_try
from pidexd.records.fix import Fix
from pidexd.records.run import Run
from pidexd.review.proofs.applying import apply_fix, read_unchanged
from pidexd.source.work_tree import work_tree

_OPTIONS_OF_A_LANE = ("rounds", "timeout", "effort")
_EXIT_CODES = {"continue": 0, "cancelled": 4}
_STILL_STOPPED = 3


def add_fix(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run_id", metavar="RUN", help="a review or an earlier fix: its id, `last`, or a commit")
    add("--lane", metavar="PROVIDER/MODEL", help="have this lane mend every stopping finding")
    add("--rounds", metavar="N", type=int, help="give the lane up to N tries (default: 3)")
    add("--timeout", metavar="SECONDS", type=float, help="for each try (default: 1800)")
    add("--effort", metavar="LEVEL", help="how hard the lane thinks: low, medium, high, ...")
    add("--apply", action="store_true", help="change the files, unless they have moved on")
    add_json_flag(parser)
    parser.epilog = examples(
        "fix last > fix.patch", "fix last --apply", "fix last --lane claude-code/opus --apply"
    )
    parser.epilog += (
        "\n\nexit status: 0 done, 3 a lane has not mended it or --apply has no patch, 4 cancelled"
    )


def run_fix(args: Namespace, places: Places) -> int:
    options = {name: getattr(args, name) for name in _OPTIONS_OF_A_LANE}
    if args.lane is None and (given := [name for name in options if options[name] is not None]):
        raise UsageError(f"--{given[0]} needs --lane")
    if args.apply:
        refuse_in_a_lane("apply a fix")
    with connect(places) as client:
        found = find_run(client, args.run_id, ("review", "fix"))
        if args.lane is not None:
            if args.apply and found["kind"] == "review" and found.get("fix"):
                # The result will change these files too, so a refusal need not be paid for.
                _refuse_changed_files(Run.model_validate(found), found["fix"]["files"])
            request = {"run_id": found["run_id"], "lane": args.lane, **options}
            found = start_run(client, "/v1/fixes", request)
        if found["state"] != "finished":
            raise PidexdError(f"the run is not finished; wait with `pidexd wait {found['run_id']}`")
        if found["kind"] == "fix":
            return _give_lanes_fix(client, found, args, places)
        return _give_proven_patches(client, Run.model_validate(found), args)


def _give_proven_patches(client: Client, run: Run, args: Namespace) -> int:
    fix, applied = run.fix or Fix(), []
    for item in fix.left_out:
        notify(one_line(f"left out {item.fingerprint} ({item.title}): {item.reason}"))
    silenced = _check_dismissals(client, run, fix)
    if not fix.patch:
        is_proven = any(finding.proof_status == "proven" for finding in run.findings)
        notify(f"this run has no {'patch to give' if is_proven else 'proven finding to fix'}")
    elif args.apply:
        applied = _write(run, fix.patch, fix)

    if args.json:
        print(json.dumps({**fix.model_dump(), "applied": applied}))
    elif applied:
        print(f"Fixed {count(len(fix.findings), 'proven finding')} in {', '.join(applied)}")
    else:
        _print_patch(fix.patch)
    _remind_to_stage(run, applied)
    settled = {*fix.findings, *silenced} - {item.fingerprint for item in fix.left_out}
    left = [f for f in run.findings if f.blocking and f.fingerprint not in settled]
    for finding in left:
        notify(one_line(f"not mended: {finding.fingerprint} ({finding.title})"))
    if left and (command := mending_command(run, is_patched=bool(applied))):
        notify(f"to have a lane mend the rest: {command}")
    if args.apply and not applied and (left or run.gate in ("blocked", "cancelled")):
        return _STILL_STOPPED
    return 0


def _give_lanes_fix(client: Client, found: RunObject, args: Namespace, places: Places) -> int:
    run, applied = Run.model_validate(found), []
    fix, fixing = run.fix or Fix(), run.fixing
    assert fixing
    for attempt in fixing.tries:
        notify(describe_try(fixing, attempt))
    if fixing.tries and (report := fixing.tries[-1].report) and run.gate != "continue":
        # It may say that a finding is wrong, which only the user can settle.
        notify(one_line(f"{fixing.lane} says: {report}", 2000))
    for warning in run.warnings:
        notify(one_line(f"warning: {in_own_words(run, warning)}", 1000))
    if run.gate != "continue" or not fix.files:
        outcome = run.message if run.gate == "continue" else headline(run)
        notify(f"{outcome}" + ("; nothing was changed" if args.apply else ""))
    elif args.apply:
        applied = _apply(client, run, fix, places)
    else:
        notify(f"{run.message}; to apply it: pidexd fix {run.run_id} --apply")

    if args.json:
        result = {"patch": fix.patch, "fixed": fixing.fixed, "open": fixing.open}
        result |= {"run_id": fixing.last_review_id, "fix_run_id": run.run_id}
        more = {"applied": applied, "warnings": run.warnings, "tries": found["fixing"]["tries"]}
        print(json_for_logs(json.dumps(result | more)))
    elif applied:
        print(printable(f"Fixed {count(len(fixing.fixed), 'finding')} in {', '.join(applied)}"))
    elif not args.apply and fix.files and not fix.patch:
        # This one is only for reading, so it must not reach a pipe to `git apply`.
        marked = next(attempt.patch for attempt in reversed(fixing.tries) if attempt.patch)
        print(printable(marked), end="", file=sys.stderr)
    elif not args.apply:
        _print_patch(fix.patch)
    _remind_to_stage(run, applied)
    return _EXIT_CODES.get(run.gate or "", _STILL_STOPPED)


def _apply(client: Client, run: Run, fix: Fix, places: Places) -> list[str]:
    import anyio

    from pidexd.review.fixing.patches import exact_patch

    assert run.subject
    _check_dismissals(client, run, fix)
    patch = anyio.run(exact_patch, places, run).decode("utf-8", "surrogateescape")
    applied = _write(run, patch, fix, run.subject.prefix)
    try:
        client.post(f"/v1/fixes/{escape(run.run_id)}/applied")
    except PidexdError as error:
        notify(f"its findings stay open until the next review: {error.message}")
    return applied


def _write(run: Run, patch: str, fix: Fix, prefix: str = "") -> list[str]:
    """Apply the patch to the user's files. A refusal says how else to get it."""
    try:
        _refuse_changed_files(run, fix.files)
        return apply_fix(run.project, patch, fix.files, prefix)
    except PidexdError as error:
        use = "for `git apply`" if fix.patch else "for reading"
        error.message += f"; `pidexd fix {run.run_id}` prints the patch, {use}"
        raise


def _refuse_changed_files(run: Run, files: Mapping[str, str | None]) -> None:
    try:
        read_unchanged(run.project, files)
    except PidexdError as error:
        # Only a pull request's review and its fixes keep their artifacts outside the project.
        if error.code == "files-changed" and run.artifact_root:
            error.message = (
                "your files are not those of the reviewed pull request, so nothing was changed; "
                "check out its branch, and review again if that has changed since"
            )
        raise


def _check_dismissals(client: Client, run: Run, fix: Fix) -> set[str]:
    """Return the dismissed fingerprints. Raises if the patch mends one of those findings."""
    dismissals = client.get("/v1/dismissals", project=run.project)["dismissals"]
    silenced = {dismissal["fingerprint"] for dismissal in dismissals}
    if not run.project_id and work_tree(run.project):
        shared = SharedDismissals(LocalRepository(run.project)).listed()
        silenced |= {entry.fingerprint for entry in shared}
    for found in client.get("/v1/findings", project=run.project, all=True)["findings"]:
        if found["state"] == "dismissed" and found["aliases"]:
            silenced |= {found["fingerprint"], *found["aliases"].values()}
    if dismissed := sorted(silenced.intersection(fix.findings)):
        raise PidexdError(
            f"the patch also mends {', '.join(dismissed)}, which you have dismissed since; "
            "review again for a patch without it"
        )
    return silenced


def _remind_to_stage(run: Run, applied: list[str]) -> None:
    """A plain `git commit` would otherwise pay for another review of the unmended code."""
    if applied and run.subject and run.subject.source == "staged":
        notify("the fix is not staged; `git add` those files before you commit")


def _print_patch(patch: str) -> None:
    if sys.stdout.isatty():
        print(printable(patch), end="")
    else:
        sys.stdout.buffer.write(patch.encode())
