"""Which findings a configured adjudicator's rejection rests on."""

from collections.abc import Sequence

from pidexd.findings.severity import reaches
from pidexd.records.finding import Finding, Severity


def mark_blocking(findings: Sequence[Finding], fail_on: Severity) -> None:
    for finding in findings:
        is_upheld = finding.disposition == "accepted" and reaches(finding.severity, fail_on)
        if finding.is_open and (is_upheld or finding.disposition == "needs-primary-review"):
            finding.blocking = True
