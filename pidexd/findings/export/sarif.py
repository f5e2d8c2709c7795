"""Findings as a SARIF 2.1.0 log, for code scanning and editors."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from pidexd.findings.check.verify import has_evidence
from pidexd.findings.places import relative_path
from pidexd.records.finding import SEVERITIES, Finding

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note", "info": "note"}
_SET_ASIDE = {
    "rejected-no-evidence": "Set aside for lack of evidence.",
    "duplicate": "A duplicate of another finding.",
}
_PROPERTIES = {
    "severity",
    "sources",
    "evidence_status",
    "in_change",
    "classification",
    "disposition",
}


def to_sarif(findings: Sequence[Finding], *, root: str, successful: bool) -> dict[str, Any]:
    rules = [
        {
            "id": f"review/{severity}",
            "shortDescription": {"text": f"Review finding of {severity} severity"},
            "defaultConfiguration": {"level": _LEVELS[severity]},
        }
        for severity in SEVERITIES
    ]
    run = {
        "tool": {"driver": {"name": "pidexd", "rules": rules}},
        "invocations": [{"executionSuccessful": successful}],
        "originalUriBaseIds": {"SRCROOT": {"uri": f"file://{_uri(root.rstrip('/'))}/"}},
        "results": [_result(finding, root) for finding in findings],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _uri(path: str) -> str:
    return quote(path, errors="surrogateescape")


def _result(finding: Finding, root: str) -> dict[str, Any]:
    parts = (finding.title, finding.risk, finding.fix and f"Fix: {finding.fix}")
    result: dict[str, Any] = {
        "ruleId": f"review/{finding.severity}",
        "ruleIndex": SEVERITIES.index(finding.severity),
        "level": _LEVELS[finding.severity],
        "message": {"text": "\n\n".join(_literal(part) for part in parts if part)},
        "partialFingerprints": {"pidexd/v1": finding.fingerprint},
        "baselineState": "unchanged" if finding.round == "open" else "new",
        "suppressions": [],
        "properties": finding.model_dump(include=_PROPERTIES),
    }
    if path := finding.file and relative_path(finding.file, root):
        result["locations"] = [{"physicalLocation": _location(finding, path)}]
    if finding.dismissed is not None or finding.disposition in _SET_ASIDE:
        why = finding.dismissed or _SET_ASIDE.get(finding.disposition, "Dismissed.")
        result["suppressions"] = [{"kind": "external", "status": "accepted", "justification": why}]
    return result


def _literal(text: str) -> str:
    """In a SARIF message, braces are placeholders and `[text](target)` is a link."""
    return text.replace("{", "{{").replace("}", "}}").replace("](", "] (")


def _location(finding: Finding, path: str) -> dict[str, Any]:
    location: dict[str, Any] = {"artifactLocation": {"uri": _uri(path), "uriBaseId": "SRCROOT"}}
    if finding.line and finding.line > 0:
        last = max(finding.line, finding.end_line or 0)
        location["region"] = {"startLine": finding.line, "endLine": last}
        if finding.evidence and has_evidence(finding):
            location["region"]["snippet"] = {"text": finding.evidence}
    return location
