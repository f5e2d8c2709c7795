"""Findings as Markdown for a merge artifact."""

import re
import textwrap
from collections.abc import Sequence

from pidexd.core.text import one_line, printable
from pidexd.findings.judge.rulings import COLUMNS, apply_rulings, has_table
from pidexd.records.finding import Finding, Report

__all__ = ["apply_rulings", "has_table", "inline", "place_of", "render_details", "render_table"]

_MOST_QUOTED_LINES = 20
# The dashboard takes the first cell that holds one of these, even a lane such as mistral-medium.
_DASHBOARD_SEVERITY = re.compile(r"[-:/.]?\b(critical|high|medium|low|minor|info)\b", re.I)
_EVIDENCE = {
    "verified": "verified",
    "moved": "moved (the place is corrected)",
    "not-found": "not-found (the quote is not there)",
    "no-such-file": "no-such-file",
    "unquoted": "unquoted (it could not be checked)",
}
_ROUNDS = {
    "new": "new",
    "open": "still open",
    "unconfirmed": "unconfirmed (no lane repeated it, but its code is unchanged)",
}


def _no_comments(text: str) -> str:
    return text.replace("<!--", "<! --").replace("-->", "-- >")


def inline(text: str, limit: int = 1000) -> str:
    """Untrusted text that cannot end a cell, or open a comment, a tag, an image or a link."""
    text = _no_comments(one_line(text, limit)).replace("|", "¦").replace("](", "] (")
    return re.sub(r"<(?=[A-Za-z/?])", "‹", text)


def place_of(finding: Finding) -> str:
    lines = "-".join(str(line) for line in (finding.line, finding.end_line) if line)
    return f"{finding.file}:{lines}" if finding.file and lines else finding.file or ""


def render_table(findings: Sequence[Finding]) -> str:
    rows = [[name.capitalize() for name in COLUMNS], ["---"] * len(COLUMNS)]
    for finding in findings:
        source = _DASHBOARD_SEVERITY.sub(r"_\1", one_line(", ".join(finding.sources)))
        place = f" ({place_of(finding)})" if finding.file else ""
        summary = f"{finding.title}{place}" + f" [{finding.fingerprint}]" * bool(
            finding.fingerprint
        )
        rows.append(
            [source, finding.severity, finding.classification, finding.disposition, summary]
        )
    return "".join(f"| {' | '.join(map(inline, row))} |\n" for row in rows)


def render_details(findings: Sequence[Finding], gone: Sequence[Finding] = ()) -> str:
    parts = [_details(finding) for finding in findings]
    if gone:
        listed = (
            f"- {inline(f'{old.severity}: {old.title} {place_of(old)}')} [{old.fingerprint}]\n"
            for old in gone
        )
        parts.append("### Gone since the last round\n\n" + "".join(listed))
    return "\n".join(parts)


def _details(finding: Finding) -> str:
    facts = {
        "id": finding.fingerprint,
        "place": place_of(finding),
        "evidence": _EVIDENCE[finding.evidence_status],
        "proof": describe_proof(finding),
        "not checked because": finding.evidence_note,
        "in the change": {True: "yes", False: "no", None: ""}[finding.in_change],
        "found by": ", ".join(finding.sources),
        "round": _ROUNDS[finding.round],
        "dismissed": finding.dismissed,
        "risk": finding.risk,
        "fix": finding.fix,
    }
    text = f"### [{finding.severity}] {inline(finding.title)}\n\n"
    text += "".join(f"- {name}: {inline(value)}\n" for name, value in facts.items() if value)
    if len(finding.reports) > 1:
        text += "- reports:\n" + "".join(f"  - {_report(report)}\n" for report in finding.reports)
    blocks = [finding.evidence]
    if finding.proof and finding.proof_status == "proven":
        blocks += [finding.proof.script, finding.proof.before, finding.proof.patch]
    return "\n".join([text, *(_fenced(block) for block in blocks if block and block.strip())])


def describe_proof(finding: Finding) -> str:
    if finding.proof is None:
        return ""
    note = finding.proof.note or "its script fails, and passes with the patch"
    return f"{finding.proof_status} ({note})"


def _report(report: Report) -> str:
    place = ":".join(str(part) for part in (report.file, report.line) if part)
    facts = ", ".join(filter(None, (report.severity, place)))
    said = ". ".join(filter(None, (report.title, report.risk)))
    return inline(f"{report.source} ({facts}): {said}")


def _fenced(quote: str) -> str:
    """Inside a block quote as well: readers of rows and ROUTING blocks do not know fences."""
    lines = textwrap.dedent(_no_comments(printable(quote))).splitlines()
    if len(lines) > _MOST_QUOTED_LINES:
        lines[_MOST_QUOTED_LINES:] = ["…"]
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "\n".join(lines)))])
    return "".join(f"> {line}\n" for line in (fence, *lines, fence))
