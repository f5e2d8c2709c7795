"""What every report says of a run and its findings, as plain text that a format then escapes."""

import posixpath
import re
from dataclasses import dataclass

from pidexd.core.text import count, one_line
from pidexd.findings.export.table import describe_proof
from pidexd.findings.places import relative_path
from pidexd.records.finding import Finding
from pidexd.records.run import Run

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
_ROUNDS = {"open": "still open", "unconfirmed": "not repeated, but its code is unchanged"}


@dataclass(frozen=True)
class Location:
    """A path from the repository's root, and a range of lines that includes its end."""

    path: str
    line: int = 1
    end_line: int = 1


def in_pipeline(run: Run) -> bool:
    return bool(run.pipeline_id or run.primary) or run.project_mode != "host-direct"


def in_own_words(run: Run, text: str) -> str:
    """Outside PIDEX there is no primary review, and a lane is named as `--lane` takes it."""
    if in_pipeline(run):
        return text
    text = _LANE_ID.sub(lambda found: found[1] if found[2] else f"{found[1]}/", text)
    return text.replace("secondary lane", "lane")


def headline(run: Run) -> str:
    """The gate in one line. A review that did not happen never reads as passed."""
    if run.gate is None:
        return f"Not finished: the run is {run.state}"
    label = _GATES[run.gate]
    if run.gate == "continue" and not run.reviewed:
        label = "Nothing to review" if run.skipped in _NOTHING_TO_REVIEW else "NOT reviewed"
    return f"{label}: {one_line(in_own_words(run, run.message or run.gate))}"


def lacks_verdict(run: Run) -> bool:
    """Whether an empty list of findings would be mistaken for an approval."""
    if run.gate == "continue":
        return not run.reviewed and run.skipped not in _NOTHING_TO_REVIEW
    return run.gate != "needs-correction" or not open_findings(run)


def why_set_aside(finding: Finding) -> str | None:
    if finding.dismissed is not None:
        return finding.dismissed or "Dismissed."
    if finding.proof_status == "not-reproduced" and not finding.blocking:
        return "Its own proof passed on the subject."
    if finding.disposition == "rejected-no-evidence":
        return "Set aside for lack of evidence."
    if finding.disposition == "duplicate":
        return "A duplicate of another finding."
    if not finding.is_open:
        return "The adjudicator ruled it out."
    return None


def open_findings(run: Run) -> list[Finding]:
    return [finding for finding in run.findings if why_set_aside(finding) is None]


def cited_location(run: Run, finding: Finding) -> Location | None:
    path = finding.file and relative_path(finding.file, run.project)
    if not path:
        return None
    line = max(finding.line or 1, 1)
    return Location(from_repository_root(run, path), line, max(line, finding.end_line or 0))


def location(run: Run, finding: Finding | None) -> Location:
    """Code hosts drop a result that has no file, so such a one goes to the first file reviewed."""
    cited = finding and cited_location(run, finding)
    if cited:
        return cited
    reviewed = [*run.subject.files, *run.subject.inputs] if run.subject else []
    inside = filter(None, (relative_path(path, run.project) for path in reviewed))
    return Location(from_repository_root(run, next(inside, ".pidexd.toml")))


def from_repository_root(run: Run, path: str) -> str:
    return posixpath.join(run.subject.prefix if run.subject else "", path)


def reviewer(source: str) -> str:
    """A lane id without its agent, as `--lane` takes it."""
    return source.split(":", 1)[-1].replace(":", "/", 1).removesuffix("/default")


def status(finding: Finding) -> str:
    """How far the finding can be believed, and who found it."""
    parts = ["stops the run"] if finding.blocking else []
    if finding.proof:
        parts.append(f"proof {describe_proof(finding)}")
    parts.append(finding.evidence_note or _EVIDENCE[finding.evidence_status])
    if finding.in_change is False:
        parts.append("outside the change")
    if finding.round in _ROUNDS:
        parts.append(_ROUNDS[finding.round])
    parts.append(f"found by {', '.join(map(reviewer, finding.sources))}")
    return "; ".join(parts)


def explanation(finding: Finding) -> list[tuple[str, str]]:
    """Labelled paragraphs, each on one line."""
    paragraphs = [("Risk", finding.risk), ("Fix", finding.fix)]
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
