"""Findings as Markdown for a merge artifact."""

import re
import textwrap
from collections.abc import Sequence

from pidexd.core.text import one_line, printable
from pidexd.findings.merge.rulings import COLUMNS
from pidexd.records.finding import Finding, Report

WORKED_BEFORE = "this worked before your change"

_MOST_LINES = 30
_LONGEST_LINE = 200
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
    "unconfirmed": "from an earlier round, and nobody has cleared it",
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
            f"- {inline(f'{old.severity}: {old.title} {place_of(old)}')} [{old.fingerprint}]: "
            f"{inline(describe_state(old))}\n"
            for old in gone
        )
        parts.append("### Fixed since an earlier round\n\n" + "".join(listed))
    return "\n".join(parts)


def _details(finding: Finding) -> str:
    facts = {
        "id": finding.fingerprint,
        "state": describe_state(finding),
        "place": place_of(finding),
        "evidence": _EVIDENCE[finding.evidence_status],
        "proof": describe_proof(finding),
        "not checked because": finding.evidence_note,
        "in the change": {True: "yes", False: "no", None: ""}[finding.in_change],
        "found by": ", ".join(finding.sources),
        "round": _ROUNDS[finding.round],
        "the adjudicator": finding.ruling if finding.is_open else None,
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
    # Readers of ROUTING blocks do not know fences.
    quoted = (code_block(_no_comments(block)) for block in blocks if block and block.strip())
    return text + "".join(f"\n{block}\n" for block in quoted)


def describe_state(finding: Finding) -> str:
    """What became of the finding, and who said so."""
    if finding.blocking:
        return "stops the run"
    if finding.is_open:
        return "open, in code that this change does not touch" if finding.elsewhere else "open"
    who = ", ".join(map(reviewer, (finding.cleared_by or "").split(", ")))
    said = f"{finding.state} by {who}"
    if finding.state == "fixed":
        said = "fixed" if who in ("the change", "its proof") else f"fixed, according to {who}"
    return f"{said}: {finding.cleared_because}" if finding.cleared_because else said


def reviewer(source: str) -> str:
    """A lane id without its agent, as `--lane` takes it."""
    return source.split(":", 1)[-1].replace(":", "/", 1).removesuffix("/default")


def describe_proof(finding: Finding) -> str:
    if finding.proof is None:
        return ""
    note = finding.proof.note or "its script fails, and passes with the patch"
    if is_regression(finding):
        note += f"; {WORKED_BEFORE}"
    return f"{finding.proof_status} ({note})"


def is_regression(finding: Finding) -> bool:
    """Whether its proof passes on the base, and fails on the subject."""
    is_proven = finding.proof_status == "proven"
    return is_proven and finding.proof is not None and finding.proof.on_base == "passes"


def _report(report: Report) -> str:
    place = ":".join(str(part) for part in (report.file, report.line) if part)
    facts = ", ".join(filter(None, (report.severity, place)))
    said = ". ".join(filter(None, (report.title, report.risk)))
    return inline(f"{report.source} ({facts}): {said}")


def code_block(text: str, language: str = "") -> str:
    """Fence the text inside a block quote, so that no line starts with a row or a bot's order."""
    lines = [line[:_LONGEST_LINE] for line in textwrap.dedent(printable(text)).splitlines()]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = ["…"]
    fence = fence_for("\n".join(lines))
    return "\n".join(f"> {line}" for line in (fence + language, *lines, fence))


def fence_for(text: str) -> str:
    """More backticks than the text has in a row."""
    return "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
