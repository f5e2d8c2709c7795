"""One run: its lanes while they work, then its gate, its findings and what to type next."""

import time

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from pidexd.cli.render import (
    duration,
    gate_style,
    is_unreviewed_pass,
    plain,
    print_all,
)
from pidexd.core.clock import parse_timestamp
from pidexd.core.text import count, printable, without_workflow_commands
from pidexd.findings.export import summary
from pidexd.findings.export.summary import in_own_words, in_pipeline
from pidexd.records.finding import Finding
from pidexd.records.run import Lane, Run
from pidexd.records.subject import Subject

_SEVERITY_STYLES = {"critical": "bold white on red", "high": "bold red", "medium": "yellow"}
_MARKS = {"success": ("✓", "green"), "failed": ("✗", "red")}
_ROUNDS = {"new": "new", "open": "still open", "unconfirmed": "not repeated, code unchanged"}
_DISPOSITIONS = {"deferred": "deferred", "needs-primary-review": "needs a second look"}
_SHOWN_VIOLATIONS = 10
_SHOWN_FILES = 8
_QUOTED_LINES = 8
_PROOF_LINES = 12


def progress(run: Run) -> RenderableType:
    return Group(plain(f"{run.run_id}  {run.progress or run.state}", "dim"), _lanes(run, live=True))


def print_run(run: Run, again: str) -> None:
    """`again` is what to type once the findings are mended."""
    facts = [run.run_id, run.trigger if in_pipeline(run) else "", run.project_id or run.project]
    facts.append(f"{run.fence} fence" if run.fence else "")
    parts: list[RenderableType] = [plain(" · ".join(filter(None, facts)), "dim")]
    parts += [plain(line, "dim") for line in _subject(run.subject)] if run.subject else []
    if run.lanes:
        parts.append(Padding(_lanes(run), (1, 0), expand=False))
    parts.append(_gate(run))
    details: list[RenderableType] = [_finding(run, finding) for finding in run.findings]
    notes = [plain(f"Gone since the last round: {f.title}", "green") for f in run.gone_findings]
    notes += [plain(f"Warning: {in_own_words(run, text)}", "yellow") for text in run.warnings]
    if run.batch:
        notes += [plain(f"Conflict: {conflict}", "yellow") for conflict in run.batch.conflicts]
    if run.merge_artifact and (run.batch or in_pipeline(run)):
        notes.append(plain(f"{'Synthesis' if run.batch else 'Merge'}: {run.merge_artifact}", "dim"))
    details += [Group(*notes)] if notes else []
    print_all(*parts, *(Padding(detail, (1, 0, 0, 0), expand=False) for detail in details))
    if steps := _next_steps(run, again):
        # Printed apart from the rest, since a folded command could not be copied.
        print(without_workflow_commands("".join(f"\nNext: {printable(step)}" for step in steps)))


def _gate(run: Run) -> Text:
    if run.gate is None:
        return plain(f"State: {run.state}", "bold")
    notes = [
        f"skipped: {run.skipped}" if run.skipped else "",
        "NOT reviewed" if is_unreviewed_pass(run) else "",
        run.error if run.gate == "blocked" else "",
        f"route to {run.route_to}" if run.route_to and in_pipeline(run) else "",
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


def _lanes(run: Run, *, live: bool = False) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(width=1)
    table.add_column(overflow="fold")
    table.add_column(justify="right", no_wrap=True)
    table.add_column(overflow="fold")
    for lane in run.all_lanes:
        # The built-in merge is no reviewer, and the gate's line says what it decided.
        if (lane.role, lane.provider) == ("merge", "pidexd") and not in_pipeline(run):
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
        table.add_row(mark, plain(_name(lane)), duration(took) if took else "", _outcome(lane))
    return table


def _name(lane: Lane) -> str:
    name = f"{lane.provider}/{lane.model}".rstrip("/")
    if lane.fallback_for:
        return f"{name} (for {summary.reviewer(lane.fallback_for)})"
    return {"merge": f"adjudicator ({name})", "task": lane.lane_id}.get(lane.role, name)


def _outcome(lane: Lane) -> Text:
    if lane.no_review:
        return plain(f"no review: {lane.no_review}", "yellow")
    if lane.status == "success":
        return plain(lane.verdict or "success")
    if lane.status != "failed":
        return plain(": ".join(filter(None, (lane.status, lane.message))), "dim")
    cause = lane.warning_type if lane.error == "child-pi-failed" else lane.error
    text = plain(f"{cause}: {lane.message}", "red")
    for violation in lane.fence.violations[1:_SHOWN_VIOLATIONS]:
        text.append("\n").append(plain(f"{violation.path} {violation.change}"))
    return text


def _finding(run: Run, finding: Finding) -> RenderableType:
    style = _SEVERITY_STYLES.get(finding.severity, "cyan") if finding.is_open else "dim"
    title = plain(finding.title, "bold" if finding.is_open else "dim")
    head = Text.assemble((finding.severity.upper(), style), " ", title)
    body = [plain(" · ".join(filter(None, _facts(run, finding))), "dim")]
    if finding.is_open:
        body += _code(finding)
        body += [plain(f"{label}: {text}") for label, text in summary.explanation(finding)]
        body += _proof(finding)
    if len({(report.severity, report.title) for report in finding.reports}) > 1:
        for report in finding.reports:
            said = f"{summary.reviewer(report.source)}: [{report.severity}] {report.title}"
            body.append(plain(said, "dim"))
    body.append(plain(f"Found by {', '.join(map(summary.reviewer, finding.sources))}", "dim"))
    return Group(head, Padding(Group(*body), (0, 0, 0, 2), expand=False))


def _facts(run: Run, finding: Finding) -> list[str]:
    facts = [":".join(str(part) for part in (finding.file, finding.line) if part)]
    if finding.blocking:
        facts.append("stops the run")
    note = f" ({finding.evidence_note})" if finding.evidence_note else ""
    facts.append(f"evidence {finding.evidence_status}{note}")
    if finding.in_change is False:
        facts.append("outside the change")
    if finding.dismissed:
        facts.append(f"dismissed: {finding.dismissed}")
    elif why := summary.why_set_aside(finding):
        facts.append(why.lower().rstrip("."))
    else:
        facts.append(_ROUNDS[finding.round] if run.previous_run_id else "")
        facts.append(_DISPOSITIONS.get(finding.disposition or "", ""))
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
    lines += [Text(f"  {line}", "cyan") for line in _first_lines(proof.script)]
    if output := (proof.before or "").strip():
        lines.append(plain(f"It says: {output.splitlines()[-1]}"))
    patch = (proof.patch or "").partition("\n@@")
    for line in _first_lines(patch[1].lstrip() + patch[2]):
        lines.append(Text(f"  {line}", {"+": "green", "-": "red"}.get(line[:1], "dim")))
    return lines


def _first_lines(text: str) -> list[str]:
    lines = printable(text).splitlines()
    return lines if len(lines) <= _PROOF_LINES else [*lines[:_PROOF_LINES], "…"]


def _next_steps(run: Run, again: str) -> list[str]:
    if run.batch:
        return run.batch.next_actions
    if run.kind != "review" or not any(lane.attempts for lane in run.lanes):
        return []
    if run.gate is None:
        return [f"pidexd wait {run.run_id}"]
    steps = []
    if run.fix and run.fix.patch:
        steps.append(f"pidexd fix {run.run_id} --apply  # mends the proven findings")
    if run.gate == "needs-correction":
        steps.append(again)
        if stopping := next((f for f in run.findings if f.blocking and f.reports), None):
            steps.append(f"pidexd dismiss {stopping.fingerprint} --reason 'WHY'  # if it is wrong")
    if run.gate == "blocked" or any(lane.status == "failed" for lane in run.lanes):
        steps.append(f"pidexd logs {run.run_id}  # what each reviewer did; or `pidexd doctor`")
    return steps
