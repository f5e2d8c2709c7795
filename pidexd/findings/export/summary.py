"""What every report says of a run and its findings, as plain text that a format then escapes."""

import posixpath
import re
import shlex
from dataclasses import dataclass

from pidexd.core.text import count, one_line
from pidexd.findings.export.table import describe_proof, describe_state, reviewer
from pidexd.findings.places import relative_path
from pidexd.records.finding import Finding
from pidexd.records.run import Run

ABOUT_REMOVED_CODE = "in code that was removed"

_NOTHING_TO_REVIEW = ("no-diff", "docs-only")
_MOST_OMISSIONS = 10
_LANE_ID = re.compile(r"\bpidex-(?:code-reviewer|critic):([^\s:]+):(default(?![\w/-]|[.:]\w))?")
_GATES = {
    "continue": "Passed",
    "needs-correction": "Needs correction",
    "blocked": "Blocked",
    "cancelled": "Cancelled",
}
_EVIDENCE = {
    "verified": "quote verified",
    "moved": "quote verified",
    "not-found": "quote not in the file",
    "no-such-file": "no such file",
    "unquoted": "no quote to check",
}
_ROUNDS = {"open": "still open", "unconfirmed": "from an earlier round, and nobody has cleared it"}


@dataclass(frozen=True)
class FileLines:
    """A path from the repository's root, and a range of lines that includes its end."""

    path: str
    line: int = 1
    end_line: int = 1


def is_for_pidex(run: Run) -> bool:
    """Whether PIDEX's names mean something to whoever reads of this run."""
    return run.in_pipeline or run.project_mode != "host-direct"


def in_own_words(run: Run, text: str) -> str:
    """Outside PIDEX there is no primary review, and a lane is named as `--lane` takes it."""
    if is_for_pidex(run):
        return text
    text = _LANE_ID.sub(lambda found: found[1] if found[2] else f"{found[1]}/", text)
    # Runs that earlier versions stored speak of secondary lanes.
    return text.replace("secondary lane", "lane")


def headline(run: Run) -> str:
    """The gate in one line. A review that did not happen never reads as passed."""
    if run.gate is None:
        return f"Not finished: the run is {run.state}"
    label = _GATES[run.gate]
    if run.gate == "continue" and not run.reviewed:
        label = "Nothing to review" if run.skipped in _NOTHING_TO_REVIEW else "NOT reviewed"
    if run.reused:
        label += " (reused)"
    return f"{label}: {one_line(in_own_words(run, run.message or run.gate))}"


def lacks_verdict(run: Run) -> bool:
    """Whether an empty list of findings would be mistaken for an approval."""
    if run.gate == "continue":
        return not run.reviewed and run.skipped not in _NOTHING_TO_REVIEW
    return run.gate != "needs-correction" or not open_findings(run)


def open_findings(run: Run) -> list[Finding]:
    """Those that are open and bear on this change."""
    return [finding for finding in run.findings if finding.is_open and not finding.elsewhere]


def other_findings(run: Run) -> list[Finding]:
    """Those that were cleared or fixed, or lie in code that this change does not touch."""
    listed = [finding for finding in run.findings if finding.elsewhere or not finding.is_open]
    return listed + run.gone_findings


def cited_location(run: Run, finding: Finding) -> FileLines | None:
    path = finding.file and relative_path(finding.file, run.project)
    if not path:
        return None
    line = max(finding.line or 1, 1)
    return FileLines(from_repository_root(run, path), line, max(line, finding.end_line or 0))


def location(run: Run, finding: Finding | None) -> FileLines:
    """Code hosts drop a result that has no file, so such a one goes to the first file reviewed."""
    cited = finding and cited_location(run, finding)
    if finding and cited and finding.removal_line:
        # These formats know only the new file, where the cited numbers are of other code.
        return FileLines(cited.path, finding.removal_line, finding.removal_line)
    if cited:
        return cited
    reviewed = [*run.subject.files, *run.subject.inputs] if run.subject else []
    inside = filter(None, (relative_path(path, run.project) for path in reviewed))
    return FileLines(from_repository_root(run, next(inside, ".pidexd.toml")))


def from_repository_root(run: Run, path: str) -> str:
    return posixpath.join(run.subject.prefix if run.subject else "", path)


def status(finding: Finding) -> str:
    """How far the finding can be believed, and who found it."""
    parts = [describe_state(finding)]
    if finding.proof:
        parts.append(f"proof {describe_proof(finding)}")
    parts.append(finding.evidence_note or _EVIDENCE[finding.evidence_status])
    if finding.removal_line:
        parts.append(ABOUT_REMOVED_CODE)
    if finding.in_change is False:
        parts.append("outside the change")
    if finding.round in _ROUNDS:
        parts.append(_ROUNDS[finding.round])
    parts.append(f"found by {', '.join(map(reviewer, finding.sources))}")
    return "; ".join(parts)


def explanation(finding: Finding) -> list[tuple[str, str]]:
    """Labelled paragraphs, each on one line."""
    paragraphs = [("Risk", finding.risk), ("Fix", finding.fix), ("Adjudicator", finding.ruling)]
    return [(label, one_line(text, 2000)) for label, text in paragraphs if text]


def in_full(finding: Finding) -> list[tuple[str, str]]:
    """The explanation, then each report of a merged finding, then how far it can be believed."""
    paragraphs = explanation(finding)
    for report in finding.reports if len(finding.reports) > 1 else ():
        said = f"{reviewer(report.source)} rates it {report.severity}: {report.title}"
        paragraphs.append(("Report", one_line(said)))
    return [*paragraphs, ("Status", one_line(status(finding), 2000))]


def reviewed_subject(run: Run) -> str | None:
    subject = run.subject
    if subject is None:
        return None
    if subject.kind == "plan":
        return f"The plan: {', '.join(subject.inputs) or 'none was named'}"
    if subject.kind == "workspace":
        return "The whole project, which has no git history"
    since = f" since {subject.base[:10]}" if subject.base else ""
    described = f"{count(subject.file_count, 'file')} changed{since}"
    if subject.tree:
        described += f", as in the tree {subject.tree[:10]}"
    if subject.omitted:
        listed = [f"`{item.path}` ({item.reason})" for item in subject.omitted[:_MOST_OMISSIONS]]
        if more := subject.omitted_count - len(listed):
            listed.append(f"and {more:,} more")
        described += f". Not quoted to the lanes: {', '.join(listed)}"
    return described


def notes(run: Run) -> list[tuple[str, str]]:
    """Each lane that wrote notes, with the notes on one line."""
    noting = (lane for lane in run.lanes if lane.notes)
    return [(reviewer(lane.lane_id), one_line(lane.notes or "", 1000)) for lane in noting]


def caveats(run: Run) -> list[str]:
    """What limits the gate's worth: failed lanes, unread files and the run's warnings."""
    failed = [
        f"{reviewer(lane.lane_id)} gave no review ({lane.warning_type or lane.error}): "
        f"{lane.message}"
        for lane in run.lanes
        if lane.status == "failed"
    ]
    said = (*run.config_errors, *failed, *run.warnings)
    return [one_line(in_own_words(run, text), 1000) for text in said]


def mending_command(run: Run, *, is_patched: bool = False) -> str | None:
    """How to have one of the run's own lanes mend its findings. None if no lane could."""
    subject = run.subject
    if not subject or subject.kind not in ("diff", "workspace") or run.project_id:
        return None
    if run.replay_of or run.fence not in (None, "overlay"):
        return None
    lanes = [lane for lane in run.lanes if lane.reviewed and lane.provider != "pidexd"]
    # A linter names no model, and does not answer in the asked form.
    lanes = [lane for lane in lanes if lane.model or lane.form == "asked"]
    lane = shlex.quote(next((reviewer(lane.lane_id) for lane in lanes), "PROVIDER/MODEL"))
    if is_patched:
        return f"review again, then pidexd fix last --lane {lane}"
    return f"pidexd fix {run.run_id} --lane {lane}"
