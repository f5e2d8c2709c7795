"""Take secrets out of findings: a reviewer who finds one tends to quote it."""

from collections.abc import Collection, Iterable, Sequence

from pidexd.core.redact import (
    SHORTEST_SECRET,
    hard_coded_secrets,
    hide_values,
    redact,
    redact_all,
    redact_code,
    was_redacted,
)
from pidexd.records.finding import Finding, Proof, Report

_FINDING_TEXTS = ("title", "risk", "evidence", "fix", "cleared_because", "ruling")
_REPORT_TEXTS = ("title", "risk", "fix", "withdrawn")
_PROOF_TEXTS = ("before", "after", "note")
_PATCH_LEFT_OUT = "its patch is left out, since it or its proof holds a secret"


def redacted(
    findings: Sequence[Finding], sources: Iterable[str] = (), seen: Collection[str] = ()
) -> list[Finding]:
    """Copies without secrets, also those in the cited `sources` and those that lanes have `seen`.

    A patch must be exact, so one that holds a secret is left out whole, and the finding says so.
    """
    copies = [Finding.model_validate(finding.model_dump()) for finding in findings]
    said = (getattr(finding, name) or "" for finding in copies for name in _FINDING_TEXTS)
    known = {value for text in (*said, *sources) for value in hard_coded_secrets(text)}
    in_prose = known.union(seen)
    # A test's password such as "admin" must not cost a finding its patch and its proof.
    in_code = {value for value in seen if len(value) >= SHORTEST_SECRET}
    for finding in copies:
        _clean_texts(finding, _FINDING_TEXTS, in_prose)
        for report in finding.reports:
            _clean_texts(report, _REPORT_TEXTS, in_prose)
        for proof in (finding.proof, *(report.proof for report in finding.reports)):
            if proof:
                _clean_texts(proof, _PROOF_TEXTS, in_prose)
                # A password that the script makes up is no secret, and it must still run later.
                _clean_proof(proof, known | (in_code - hard_coded_secrets(proof.script)))
        if finding.patch and _holds_a_secret(finding.patch, known | in_code):
            finding.patch = None
            finding.fix = f"{finding.fix or ''} ({_PATCH_LEFT_OUT})".lstrip()
    return [Finding.model_validate(redact_all(finding.model_dump())) for finding in copies]


def _clean_texts(
    record: Finding | Report | Proof, names: Sequence[str], known: Collection[str]
) -> None:
    for name in names:
        if text := getattr(record, name):
            setattr(record, name, redact_code(text, known))


def _clean_proof(proof: Proof, known: Collection[str]) -> None:
    script = redact(hide_values(proof.script, known))
    if proof.patch and (script != proof.script or _holds_a_secret(proof.patch, known)):
        proof.patch, proof.note = None, proof.note or _PATCH_LEFT_OUT
    proof.script = script


def _holds_a_secret(patch: str, known: Collection[str]) -> bool:
    """Or it did, and was read from an artifact that had been redacted."""
    changed = (line for line in patch.split("\n") if line.startswith(("+", "-")))
    return redact_code(patch, known) != patch or any(map(was_redacted, changed))
