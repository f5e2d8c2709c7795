"""Findings as a SARIF 2.1.0 log, for code scanning and editors."""

from typing import Any
from urllib.parse import quote

from pidexd import __version__
from pidexd.findings.export import summary
from pidexd.findings.export.replacements import Replacement, replacements
from pidexd.findings.export.table import describe_state
from pidexd.records.finding import SEVERITIES, Finding
from pidexd.records.run import Run

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note", "info": "note"}
_ABOUT = "A reviewing model reported this, and pidexd checked its quote against the source."
_HELP = "Mend the code. If the finding is wrong, run `pidexd dismiss` with its fingerprint."
_PROPERTIES = {
    "severity",
    "sources",
    "evidence_status",
    "in_change",
    "classification",
    "disposition",
    "blocking",
    "state",
    "proof_status",
}


def to_sarif(run: Run, *, with_suppressed: bool) -> dict[str, Any]:
    """GitHub ignores suppressions, so a log for it must leave those results out."""
    rules = [
        {
            "id": f"review/{severity}",
            "shortDescription": {"text": f"Review finding of {severity} severity"},
            "fullDescription": {"text": _ABOUT},
            "help": {"text": _HELP},
            "defaultConfiguration": {"level": _LEVELS[severity]},
        }
        for severity in SEVERITIES
    ]
    # GitHub refuses the log of a failed run, and having nothing to review is no failure.
    is_judged = run.reviewed or not summary.lacks_verdict(run)
    invocation = {
        "executionSuccessful": is_judged and run.gate in ("continue", "needs-correction"),
        "toolExecutionNotifications": [
            {"level": "warning", "message": {"text": _literal(text)}}
            for text in (
                [summary.headline(run)] * summary.lacks_verdict(run) + summary.caveats(run)
            )
        ],
    }
    findings = run.findings if with_suppressed else summary.open_findings(run)
    root = f"{run.project.rstrip('/')}/".removesuffix(summary.from_repository_root(run, ""))
    log = {
        "tool": {"driver": {"name": "pidexd", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "originalUriBaseIds": {"SRCROOT": {"uri": f"file://{_uri(root)}"}},
        "results": [_result(run, finding) for finding in findings],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [log]}


def _uri(path: str) -> str:
    return quote(path, errors="surrogateescape")


def _result(run: Run, finding: Finding) -> dict[str, Any]:
    paragraphs = [finding.title]
    for label, text in summary.in_full(finding):
        paragraphs.append(text if label == "Risk" else f"{label}: {text}")
    result: dict[str, Any] = {
        "ruleId": f"review/{finding.severity}",
        "ruleIndex": SEVERITIES.index(finding.severity),
        "level": _LEVELS[finding.severity],
        "message": {"text": "\n\n".join(map(_literal, paragraphs))},
        "locations": [{"physicalLocation": _location(run, finding)}],
        "partialFingerprints": {
            "pidexd/v1": finding.fingerprint,
            # GitHub matches alerts by this key alone.
            "primaryLocationLineHash": f"{finding.fingerprint}:1",
        },
        "baselineState": "new" if finding.round == "new" else "unchanged",
        "suppressions": [],
        "properties": finding.model_dump(include=_PROPERTIES),
    }
    if changes := replacements(finding):
        result["fixes"] = [_fix(run, changes)]
    if not finding.is_open:
        why = describe_state(finding)
        result["suppressions"] = [{"kind": "external", "status": "accepted", "justification": why}]
    return result


def _fix(run: Run, changes: dict[str, list[Replacement]]) -> dict[str, Any]:
    def written(item: Replacement) -> dict[str, Any]:
        region = {"startLine": item.first, "startColumn": 1, "endLine": item.stop, "endColumn": 1}
        return {"deletedRegion": region, "insertedContent": {"text": item.text}}

    return {
        "description": {"text": "The finding's proof fails without this, and passes with it."},
        "artifactChanges": [
            {
                "artifactLocation": _artifact(summary.from_repository_root(run, path)),
                "replacements": list(map(written, listed)),
            }
            for path, listed in changes.items()
        ],
    }


def _literal(text: str) -> str:
    """In a SARIF message, braces are placeholders and `[text](target)` is a link."""
    return text.replace("{", "{{").replace("}", "}}").replace("](", "] (")


def _artifact(path: str) -> dict[str, str]:
    return {"uri": _uri(path), "uriBaseId": "SRCROOT"}


def _location(run: Run, finding: Finding) -> dict[str, Any]:
    place = summary.location(run, finding)
    region: dict[str, Any] = {"startLine": place.line, "endLine": place.end_line}
    is_there = finding.evidence_status in ("verified", "moved") and not finding.removal_line
    if finding.line and finding.evidence and is_there:
        region["snippet"] = {"text": finding.evidence}
    return {"artifactLocation": _artifact(place.path), "region": region}
