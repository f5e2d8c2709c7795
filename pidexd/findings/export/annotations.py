"""Findings beside their lines: GitHub's workflow commands, GitLab's report and reviewdog's."""

from dataclasses import dataclass
from typing import Any, Literal

from pidexd.core.text import one_line, shorten, without_workflow_commands
from pidexd.findings.export import markdown, summary
from pidexd.findings.export.replacements import Replacement, as_one_replacement
from pidexd.records.finding import Finding, Severity
from pidexd.records.run import Run

Level = Literal["error", "warning", "notice"]

_GITLAB_SEVERITIES = {
    "critical": "blocker",
    "high": "critical",
    "medium": "major",
    "low": "minor",
    "info": "info",
}
_REVIEWDOG_SEVERITIES = {"error": "ERROR", "warning": "WARNING", "notice": "INFO"}


@dataclass(frozen=True)
class _Annotation:
    rule: str
    severity: Severity
    title: str
    details: list[str]
    location: summary.FileLines
    fingerprint: str
    level: Level
    suggestion: Replacement | None = None


def _level(finding: Finding) -> Level:
    """Only what stops the run is an error, whatever its severity."""
    if finding.blocking:
        return "error"
    return "notice" if finding.severity in ("low", "info") else "warning"


def _of_finding(run: Run, finding: Finding) -> _Annotation:
    return _Annotation(
        rule=f"review/{finding.severity}",
        severity=finding.severity,
        title=one_line(finding.title),
        details=[f"{label}: {text}" for label, text in summary.in_full(finding)],
        location=summary.location(run, finding),
        fingerprint=finding.fingerprint,
        level=_level(finding),
        suggestion=as_one_replacement(finding),
    )


def _report(run: Run) -> list[_Annotation]:
    """An empty report reads as an approval, so a run that gave none has an entry that says so."""
    annotations = [_of_finding(run, finding) for finding in summary.open_findings(run)]
    if summary.lacks_verdict(run):
        passes = run.gate == "continue"
        gate = _Annotation(
            rule="gate",
            severity="medium" if passes else "high",
            title=f"pidexd: {summary.headline(run)}",
            details=summary.caveats(run),
            location=summary.location(run, None),
            fingerprint="pidexd-gate",
            level="warning" if passes else "error",
        )
        annotations.insert(0, gate)
    return annotations


def to_github(run: Run) -> str:
    level = "notice"
    if run.gate != "continue":
        level = "error"
    elif summary.lacks_verdict(run):
        level = "warning"
    lines = [_command(level, summary.headline(run), title="pidexd")]
    # GitHub keeps only the first 10 warnings of a step.
    lines += [_command("warning", caveat, title="pidexd") for caveat in summary.caveats(run)]
    for finding in summary.open_findings(run):
        item = _of_finding(run, finding)
        lines.append(
            _command(
                item.level,
                "\n".join([item.title, *item.details]),
                file=item.location.path,
                line=item.location.line,
                endLine=item.location.end_line,
                title=shorten(f"{item.severity}: {item.title}", 255),
            )
        )
    return "\n".join(lines) + "\n"


def _command(name: str, message: str, **properties: object) -> str:
    def data(text: str) -> str:
        text = without_workflow_commands(text)
        return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")

    def value(text: object) -> str:
        return data(str(text)).replace(":", "%3A").replace(",", "%2C")

    listed = ",".join(f"{key}={value(text)}" for key, text in properties.items())
    return f"::{name} {listed}::{data(message)}"


def to_gitlab(run: Run) -> list[dict[str, Any]]:
    return [
        {
            "type": "issue",
            "check_name": f"pidexd/{item.rule}",
            "description": item.title,
            "content": {"body": "\n\n".join(map(markdown.escape, item.details))},
            "fingerprint": item.fingerprint,
            "severity": _GITLAB_SEVERITIES[item.severity],
            "location": {
                "path": item.location.path,
                "lines": {"begin": item.location.line, "end": item.location.end_line},
            },
        }
        for item in _report(run)
    ]


def to_rdjson(run: Run) -> dict[str, Any]:
    diagnostics = []
    for item in _report(run):
        # reviewdog posts the message as Markdown. No paragraph starts with a lane's words.
        paragraphs = [f"**{item.severity}:** {markdown.escape(item.title)}"]
        paragraphs += [f"· {markdown.escape(detail)}" for detail in item.details]
        lines = {"start": {"line": item.location.line}, "end": {"line": item.location.end_line}}
        diagnostics.append(
            {
                "message": "\n\n".join(paragraphs),
                "location": {"path": item.location.path, "range": lines},
                "severity": _REVIEWDOG_SEVERITIES[item.level],
                "code": {"value": item.rule},
                "suggestions": _reviewdog_suggestions(item.suggestion),
            }
        )
    return {"source": {"name": "pidexd"}, "diagnostics": diagnostics}


def _reviewdog_suggestions(replacement: Replacement | None) -> list[dict[str, Any]]:
    """reviewdog posts a comment's first suggestion alone, and only on lines that exist."""
    # Without its line end, one blank line would read as a deletion.
    if replacement is None or replacement.text == "\n":
        return []
    lines = {"start": {"line": replacement.first}, "end": {"line": replacement.stop - 1}}
    return [{"range": lines, "text": replacement.text.removesuffix("\n")}]
