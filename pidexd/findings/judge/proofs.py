"""What the proofs of its reports mean for a merged finding."""

from pidexd.findings.severity import reaches
from pidexd.records.finding import PRIMARY_SOURCE, Finding, ProofStatus, Severity

# A report that was not reproduced comes last, so that it cannot speak for the others.
_BEST_FIRST: tuple[ProofStatus, ...] = ("proven", "inconclusive", "not-run", "not-reproduced")


def take_best_proof(finding: Finding) -> None:
    if not finding.reports:
        return
    best = min(finding.reports, key=lambda r: (_BEST_FIRST.index(r.proof_status), not r.proof))
    finding.proof_status, finding.proof = best.proof_status, best.proof
    if finding.dismissed is not None or finding.round == "unconfirmed":
        return
    if best.proof_status == "proven":
        finding.disposition = "accepted"
        if finding.classification in ("no-evidence", "contradicted"):
            is_primary = best.source == PRIMARY_SOURCE
            finding.classification = "primary-only" if is_primary else "secondary-only"
    elif best.proof_status == "not-reproduced":
        finding.classification, finding.disposition = "contradicted", "rejected-no-evidence"


def is_proven_at(finding: Finding, fail_on: Severity) -> bool:
    """The severity that counts is that of the proven report, not of one merged with it."""
    if finding.dismissed is not None or finding.round == "unconfirmed":
        return False
    return any(r.proof_status == "proven" and reaches(r.severity, fail_on) for r in finding.reports)
