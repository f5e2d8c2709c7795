"""What the fixing lane is told of its work, and what the reviewing lanes are told of a fix."""

from collections.abc import Container, Iterator, Sequence

from pidexd.core.formats.templates import Allowance, quoted
from pidexd.findings.export.summary import explanation
from pidexd.findings.export.table import describe_proof, place_of
from pidexd.findings.export.tries import warnings_of
from pidexd.records.finding import Finding
from pidexd.records.fix import Try

_ROOM_FOR_THE_PATCH = 32 * 1024
_REST = "The files hold the rest."
_ABOUT_THE_FIX = (
    "Another model has edited this change to mend the findings of an earlier round. Its edits are "
    "part of the change, and are quoted again below. Review them as closely as the rest. Each must "
    "mend the cause, for every input, and keep what the change was meant to do."
)
_ABOUT_ITS_TESTS = (
    "The program found the following about the fix's tests. If a test was deleted, skipped or "
    "weakened, and did not itself expect the defect, report that as a {} finding."
)


def describe_findings(findings: Sequence[Finding], patched: Container[str]) -> str:
    """`patched` holds the fingerprints of those whose proven patch was applied beforehand."""
    return "\n\n".join(part for finding in findings for part in _describe(finding, patched))


def _describe(finding: Finding, patched: Container[str]) -> Iterator[str]:
    name = finding.fingerprint
    facts = [("Title", finding.title), ("Place", place_of(finding)), *explanation(finding)]
    facts += [("Also reported", f"{r.title}. {r.risk or ''}") for r in finding.reports[1:]]
    facts += [("Proof", describe_proof(finding)), ("Quoted code", finding.evidence or "")]
    text = "\n".join(f"{label}: {value}" for label, value in facts if value)
    yield quoted(f"Finding {name} [{finding.severity}]", text)
    proofs = [report.proof for report in finding.reports if report.proof]
    for script in dict.fromkeys(proof.script for proof in proofs):
        yield quoted(f"A proof of {name}", script, "sh")
    patches = [proof.patch for proof in proofs if proof.patch] or [finding.patch or ""]
    for patch in dict.fromkeys(filter(None, patches)):
        yield quoted(f"A reviewer's patch for {name}", patch, "diff")
    if name in patched:
        yield f"A proven patch for {name} was applied before the first try."


def describe_progress(patch: str, last: Try | None) -> str:
    """`patch` holds all edits so far."""
    parts = []
    if patch:
        parts.append(_quote_patch("Edits that are in the files already", patch))
    if last:
        parts.append(f"This is try {last.number + 1}. The last one failed, for the reasons below.")
        parts += [quoted(fault.reason, fault.output or "") for fault in last.faults]
        if warnings := warnings_of(last):
            parts.append(quoted("Also found", "\n".join(warnings)))
        parts.append(quoted("Your last report", last.report or ""))
    return "\n\n".join(parts) or "Nothing has been edited yet."


def remarks_for_reviewers(attempt: Try, severity: str) -> list[str]:
    """The fixing lane's own report is left out, so that it cannot talk a reviewer round."""
    remarks = [_ABOUT_THE_FIX, _quote_patch("The fix", attempt.patch)]
    if warnings := warnings_of(attempt):
        remarks.append(_ABOUT_ITS_TESTS.format(severity))
        remarks.append(quoted("The fix's tests", "\n".join(warnings)))
    return remarks


def _quote_patch(title: str, patch: str) -> str:
    return Allowance(_ROOM_FOR_THE_PATCH).quote(title, patch, language="diff", rest=_REST)
