"""One run: its lanes while they work, then its gate, its findings and what to type next."""

import re
import shlex
import sys
import time

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from pidexd.cli.render import (
    duration,
    gate_style,
    heading,
    is_unreviewed_pass,
    plain,
    print_all,
)
from pidexd.cli.render.again import review_again, switch_to_work
from pidexd.core.clock import parse_timestamp
from pidexd.core.text import count, printable, without_workflow_commands
from pidexd.findings.export import summary
from pidexd.findings.export.summary import ABOUT_REMOVED_CODE, in_own_words, is_for_pidex
from pidexd.findings.export.table import WORKED_BEFORE, describe_state, is_regression, reviewer
from pidexd.findings.export.tries import describe_try
from pidexd.records.finding import Finding
from pidexd.records.run import Lane, Run
from pidexd.records.subject import Subject

_MARKS = {"success": ("✓", "green"), "failed": ("✗", "red")}
_ROUNDS = {"new": "new", "open": "still open", "unconfirmed": "from an earlier round"}
_TO_PASS = "use {}, or `{}` in .pidexd.toml, which counts once it is in the change's base"
_SHOWN_VIOLATIONS = 10
_SHOWN_FILES = 8
_SHOWN_FIXED = 8
_QUOTED_LINES = 8
_PROOF_LINES = 12


def progress(run: Run) -> RenderableType:
    state = plain(f"{run.run_id}  {run.progress or run.state}", "dim")
    return Group(state, _lanes(run, live=True), *_tries(run))


def print_run(run: Run, again: str, *, is_dry_run: bool = False, root: str | None = None) -> None:
    """`again` is what to type once the findings are mended."""
    facts = [run.run_id, run.trigger if is_for_pidex(run) else "", run.project_id or run.project]
    facts.append(run.pull_request.url if run.pull_request else "")
    facts.append(f"{run.fence} fence" if run.fence else "")
    parts: list[RenderableType] = [plain(" · ".join(filter(None, facts)), "dim")]
    parts += [plain(line, "dim") for line in _subject(run.subject)] if run.subject else []
    if run.reused:
        parts.append(plain("Reused: this very review was made before, so no lane ran now."))
    if run.lanes:
        parts.append(Padding(_lanes(run, is_dry_run=is_dry_run), (1, 0), expand=False))
    parts += _tries(run)
    if run.gate or not is_dry_run:
        parts.append(_gate(run))
    if is_dry_run:
        parts.append(plain("This was a dry run: no lane was started, and no run was stored."))
    details: list[RenderableType] = [_finding(run, item) for item in summary.open_findings(run)]
    others = summary.other_findings(run)
    hidden = len(run.gone_findings[_SHOWN_FIXED:])
    notes = [_in_brief(finding) for finding in others[: len(others) - hidden]]
    if hidden:
        notes.append(plain(f"Fixed: {hidden:,} more, which `pidexd findings --all` lists", "green"))
    notes += [plain(f"Notes of {name}: {text}", "dim") for name, text in summary.notes(run)]
    notes += [plain(f"Warning: {in_own_words(run, text)}", "yellow") for text in run.warnings]
    if run.batch:
        notes += [plain(f"Conflict: {conflict}", "yellow") for conflict in run.batch.conflicts]
    if run.merge_artifact and (run.batch or is_for_pidex(run)):
        notes.append(plain(f"{'Synthesis' if run.batch else 'Merge'}: {run.merge_artifact}", "dim"))
    details += [Group(*notes)] if notes else []
    print_all(*parts, *(Padding(detail, (1, 0, 0, 0), expand=False) for detail in details))
    if steps := _next_steps(run, again):
        if root:
            # A command without it would look for the run in another store.
            start = shlex.join(["pidexd", "--root", root])
            steps = [re.sub("^pidexd", lambda _: start, step) for step in steps]
        # Printed apart from the rest, since a folded command could not be copied.
        print(without_workflow_commands("".join(f"\nNext: {printable(step)}" for step in steps)))
        # A hook's last word goes to stderr, and must not overtake these in a log.
        sys.stdout.flush()


def _tries(run: Run) -> list[Text]:
    if run.fixing is None:
        return []
    return [plain(describe_try(run.fixing, attempt)) for attempt in run.fixing.tries]


def _gate(run: Run) -> Text:
    if run.gate is None:
        return plain(f"State: {run.state}", "bold")
    notes = [
        f"skipped: {run.skipped}" if run.skipped else "",
        "NOT reviewed" if is_unreviewed_pass(run) else "",
        run.error if run.gate == "blocked" else "",
        f"route to {run.route_to}" if run.route_to and is_for_pidex(run) else "",
    ]
    noted = ", ".join(filter(None, notes))
    label = f"Gate: {run.gate} ({noted})" if noted else f"Gate: {run.gate}"
    message = plain(in_own_words(run, run.message or ""))
    return Text.assemble(plain(label, f"bold {gate_style(run)}"), " · ", message)


def _subject(subject: Subject) -> list[str]:
    lines = []
    if subject.kind in ("diff", "patch"):
        changed = f"{count(subject.file_count, 'file')} changed {_origin(subject)}"
        names = _first_of(subject.files, subject.file_count)
        lines.append(f"{changed}: {names}" if names else changed)
    if subject.omitted:
        omitted = [f"{item.path} ({item.reason})" for item in subject.omitted]
        lines.append(f"not shown to the reviewers: {_first_of(omitted, subject.omitted_count)}")
    if subject.inputs:
        lines.append(f"inputs: {_first_of(subject.inputs, len(subject.inputs))}")
    return lines


def _origin(subject: Subject) -> str:
    base, head = (subject.base or "")[:10], (subject.head or "")[:10]
    if not base:
        return "by a patch"
    by_source = {
        "staged": "and staged",
        "commit": f"by the commit {head}",
        "range": f"in {base}..{head}",
    }
    return by_source.get(subject.source or "", f"since {base} ({subject.base_source})")


def _first_of(names: list[str], total: int) -> str:
    more = f" and {total - _SHOWN_FILES:,} more" if total > _SHOWN_FILES else ""
    return ", ".join(names[:_SHOWN_FILES]) + more


def _lanes(run: Run, *, live: bool = False, is_dry_run: bool = False) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(width=1)
    table.add_column(overflow="fold")
    table.add_column(justify="right", no_wrap=True)
    table.add_column(overflow="fold")
    for lane in run.all_lanes:
        # The built-in merge is no reviewer, and the gate's line says what it decided.
        if (lane.role, lane.provider) == ("merge", "pidexd") and not is_for_pidex(run):
            continue
        mark: RenderableType = Text(*_MARKS.get(lane.status, ("·", "dim")))
        if lane.no_review:
            mark = Text("?", "yellow")
        took: float | None = lane.duration_ms
        if lane.status == "running":
            took = 1000 * (time.time() - (parse_timestamp(lane.started_at) or time.time()))
            if live:
                spinner = mark = Spinner("dots", style="cyan")
                spinner.start_time = 0
        outcome = _outcome(lane)
        if is_dry_run and lane.unfinished:
            outcome = plain("would run", "dim")
        table.add_row(mark, plain(_name(run, lane)), duration(took) if took else "", outcome)
    return table


def _name(run: Run, lane: Lane) -> str:
    name = f"{lane.provider}/{lane.model}".rstrip("/")
    if lane in run.follow_ups:
        return f"{name} (asked again)"
    if lane.fallback_for:
        return f"{name} (for {reviewer(lane.fallback_for)})"
    by_role = {"merge": f"adjudicator ({name})", "fix": f"{name} ({lane.lane_id})"}
    return (by_role | {"task": lane.lane_id}).get(lane.role, name)


def _outcome(lane: Lane) -> Text:
    if lane.no_review and not lane.error:
        return plain(f"no review: {lane.no_review}", "yellow")
    if lane.follow_up and lane.artifact != lane.assigned_artifact:
        # Its verdict is by now that of its follow-up, which has its own line.
        return plain("first answer", "dim")
    if lane.status == "success":
        return plain(lane.verdict or "success")
    if lane.status != "failed":
        return plain(": ".join(filter(None, (lane.status, lane.message))), "dim")
    cause = lane.warning_type if lane.error == "child-pi-failed" else lane.error
    text = plain(f"{cause}: {lane.message}", "red")
    for violation in lane.fence.violations[1:_SHOWN_VIOLATIONS]:
        text.append("\n").append(plain(f"{violation.path} {violation.change}"))
    return text


def _in_brief(finding: Finding) -> Text:
    """A finding that is cleared, or not about this change, takes one line."""
    state, _, reason = describe_state(finding).partition(": ")
    line = f"{state[0].upper()}{state[1:]}: {finding.title} [{finding.fingerprint}]"
    return plain(f"{line} ({reason})" if reason else line, "dim" if finding.is_open else "green")


def _finding(run: Run, finding: Finding) -> RenderableType:
    body = [plain(" · ".join(filter(None, _facts(run, finding))), "dim"), *_code(finding)]
    body += [plain(f"{label}: {text}") for label, text in summary.explanation(finding)]
    body += _proof(finding)
    if len({(report.severity, report.title) for report in finding.reports}) > 1:
        for report in finding.reports:
            said = f"{reviewer(report.source)}: [{report.severity}] {report.title}"
            body.append(plain(said, "dim"))
    body.append(plain(f"Found by {', '.join(map(reviewer, finding.sources))}", "dim"))
    return Group(heading(finding), Padding(Group(*body), (0, 0, 0, 2), expand=False))


def _facts(run: Run, finding: Finding) -> list[str]:
    facts = [":".join(str(part) for part in (finding.file, finding.line) if part)]
    if run.kind == "review":
        facts.append(describe_state(finding))
    note = f" ({finding.evidence_note})" if finding.evidence_note else ""
    facts.append(f"evidence {finding.evidence_status}{note}")
    if finding.removal_line:
        facts.append(ABOUT_REMOVED_CODE)
    if finding.in_change is False:
        facts.append("outside the change")
    if run.previous_run_id or finding.round != "new":
        facts.append(_ROUNDS[finding.round])
    return [*facts, finding.fingerprint]


def _code(finding: Finding) -> list[Text]:
    """Lines are numbered only if the quote is known to be exactly those lines of the file."""
    quote = printable(finding.evidence or "").splitlines()
    first = finding.line or 0
    is_found = finding.evidence_status in ("verified", "moved")
    numbered = first and is_found and (finding.end_line or first) - first + 1 == len(quote)
    width = len(str(first + len(quote)))
    shown = []
    for number, line in enumerate(quote[:_QUOTED_LINES], first):
        gutter = f"{number:>{width}} │ " if numbered else "│ "
        shown.append(Text.assemble((gutter, "dim"), (line, "cyan")))
    return shown


def _proof(finding: Finding) -> list[Text]:
    proof = finding.proof
    if proof is None:
        return []
    if finding.proof_status != "proven":
        return [plain(": ".join(filter(None, ("Proof", finding.proof_status, proof.note))), "dim")]
    lines = [
        plain(f"Proven: {proof.note or 'this script fails, and passes with the patch'}", "bold")
    ]
    if is_regression(finding):
        lines.append(plain(f"{WORKED_BEFORE.capitalize()}.", "bold"))
    lines += [Text(f"  {line}", "cyan") for line in _first_lines(proof.script)]
    if output := (proof.before or "").strip().splitlines():
        # Java ends with its stack, and `go test` with a summary.
        said = [line for line in output if not re.match(r"\s*$|\s+at |FAIL(?:\s\S+\s\S+)?$", line)]
        lines.append(plain(f"It says: {(said or output)[-1].strip()}"))
    patch = (proof.patch or "").partition("\n@@")
    for line in _first_lines(patch[1].lstrip() + patch[2]):
        lines.append(Text(f"  {line}", {"+": "green", "-": "red"}.get(line[:1], "dim")))
    return lines


def _first_lines(text: str) -> list[str]:
    lines = printable(text).splitlines()
    return lines if len(lines) <= _PROOF_LINES else [*lines[:_PROOF_LINES], "…"]


def _absent_reporters(run: Run) -> list[str]:
    """The lanes behind stopping findings for which this run's lanes, as linters, cannot answer."""
    if any(lane.form == "asked" for lane in run.lanes) or run.in_pipeline or run.pull_request:
        return []
    present = {lane.lane_id for lane in run.lanes}
    unheard = [f for f in run.findings if f.blocking and f.proof_status != "proven"]
    sources = [name for f in unheard if present.isdisjoint(f.sources) for name in f.sources]
    lanes = dict.fromkeys(reviewer(name) for name in sources if ":" in name)
    return [name for name in lanes if name != "pidexd/check"]


def _way_past_a_block(run: Run) -> str | None:
    if run.error == "too-few-lanes":
        waiver = _TO_PASS.format("--require-lanes 0", "require_lanes = 0")
        return f"try again; to pass unreviewed, {waiver}"
    if run.error != "incomplete-review":
        return None
    remedy = "split the change, or --exclude what needs no review"
    if unreadable := next((lane for lane in run.lanes if lane.is_unreadable), None):
        remedy = "read that answer, and review again" if unreadable.artifact else "review again"
    elif run.trigger == "after-plan":
        remedy = "give the plan as text that fits in a prompt"
    elif run.skipped:
        remedy = "fetch more history"
    waiver = _TO_PASS.format("--allow-partial", "allow_partial = true")
    return f"{remedy}; to pass as it is, {waiver}"


def _after_a_correction(run: Run, again: str) -> list[str]:
    steps = []
    if absent := _absent_reporters(run):
        flags = [word for name in absent for word in ("--lane", name)]
        steps.append(f"{review_again(run, flags)}, to ask its own lane")
    steps.append(again)
    # A proof that its patch no longer mends may fail only because what it calls was renamed.
    patched = run.fix.findings if run.fix else []
    doubtful = (f for f in run.findings if f.blocking and f.fingerprint not in patched)
    stopping = next(doubtful, None)
    if stopping and run.pull_request:
        steps.append(f"if it is wrong, comment there: /pidexd dismiss {stopping.fingerprint} WHY")
    elif stopping:
        steps.append(f"pidexd dismiss {stopping.fingerprint} --reason 'WHY'  # if it is wrong")
    return steps


def _next_steps(run: Run, again: str) -> list[str]:
    if run.batch:
        return run.batch.next_actions
    if run.fixing and run.fixing.fixed and run.gate == "continue":
        return [f"pidexd fix {run.run_id} --apply"]
    if run.replay_of:
        return []
    has_run = any(lane.attempts for lane in run.lanes)
    if run.kind != "review" or not (has_run or run.gate == "blocked" or run.findings):
        return []
    if run.gate is None:
        return [f"pidexd wait {run.run_id}"]
    steps = []
    if run.gate == "needs-correction" and (command := switch_to_work(run)):
        steps.append(f"{command}  # this work is not checked out here")
    if run.fix and run.fix.patch:
        steps.append(f"pidexd fix {run.run_id} --apply  # mends the proven findings")
    patched = run.fix.findings if run.fix else []
    is_patched = all(f.fingerprint in patched for f in run.findings if f.blocking)
    if not is_patched and (command := summary.mending_command(run)):
        steps.append(f"{command}  # has that model mend them all")
    if run.gate == "needs-correction":
        steps += _after_a_correction(run, again)
    if not run.in_pipeline and (way_on := _way_past_a_block(run)):
        steps.append(way_on)
    if has_run and (run.gate == "blocked" or any(lane.status == "failed" for lane in run.lanes)):
        steps.append(f"pidexd logs {run.run_id}  # what each reviewer did; or `pidexd doctor`")
    return steps
