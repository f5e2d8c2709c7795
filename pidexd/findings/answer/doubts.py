"""What pidexd would have to guess about a lane's answer, and how a second answer settles it."""

from collections.abc import Sequence
from dataclasses import dataclass

from pidexd.core.text import one_line
from pidexd.findings.answer.claims import claims_of
from pidexd.findings.check.verify import is_refuted
from pidexd.findings.severity import reaches
from pidexd.findings.wording import SAME_DEFECT, SAME_WORDS, likeness, wording_of
from pidexd.records.finding import Finding, Report
from pidexd.records.reading import Claim, Reading
from pidexd.records.run import Lane

_MOST_FAULTS = 5
_OUTPUT_LINES = 10
_WEIGHTS = ("approved", "rated", "rejected")


@dataclass(frozen=True)
class Doubt:
    what: str
    # The finding that the lane is to answer for. None for a fault of the answer as a whole.
    finding: Finding | None = None


def doubts_about(lane: Lane, findings: Sequence[Finding], subject: str) -> list[Doubt]:
    """The reasons to ask the lane once more. `findings` are as the gate has decided them."""
    reading = lane.reading
    if reading is None or lane.status != "success":
        return []
    is_plain_approval = not (reading.objects or reading.no_review)
    is_misshapen = reading.form != "asked" and not is_plain_approval
    doubts = []
    if is_misshapen:
        faults = "; ".join(reading.faults[:_MOST_FAULTS])
        doubts.append(Doubt(f"Your answer is not in the asked form: {faults}."))
    for finding in findings:
        own = [r for r in finding.reports if r.source == lane.lane_id and not r.earlier]
        if own and finding.is_open and (what := _about_own(finding, own, is_misshapen)):
            doubts.append(Doubt(what, finding))
        elif not own and _is_left_unanswered(finding, lane, subject):
            doubts.append(Doubt("It is from an earlier round, and you did not answer.", finding))
    return doubts


def _about_own(finding: Finding, own: list[Report], is_misshapen: bool) -> str | None:
    if finding.blocking and finding.proof_status != "proven":
        for report in own:
            if report.evidence_status == "no-such-file":
                return f"There is no file {report.file}."
            if is_refuted(report):
                return f"Its quote is not in {report.file or 'the material'}."
            if report.proof and report.proof_status == "not-reproduced":
                output = " ".join((report.proof.before or "").splitlines()[-_OUTPUT_LINES:])
                printed = f" It printed: {one_line(output)}" if output else ""
                return f"Its proof passes on the unchanged code: it exits 0.{printed}"
    if is_misshapen:
        return "This is how it was read. Write it in the asked form, under the same title."
    return None


def _is_left_unanswered(finding: Finding, lane: Lane, subject: str) -> bool:
    """Whether it stops the run only because nobody spoke for or against it."""
    assert lane.reading
    is_in_doubt = finding.blocking and finding.round == "unconfirmed"
    if not is_in_doubt or finding.proof_status == "proven":
        return False
    # On the very same code, only its own lane's word could clear it.
    is_same_code = finding.sighting is not None and finding.sighting.subject == subject
    may_clear = lane.lane_id in finding.sources or not is_same_code
    is_unanswered = finding.fingerprint not in lane.reading.answers
    return may_clear and is_unanswered and finding.fingerprint in lane.asked


def with_follow_up(lane: Lane, second: Reading, subject: str) -> Reading:
    """The lane's two answers as one. A finding that the second leaves out is still a finding."""
    first = lane.reading
    assert first
    left_out = []
    for claim in claims_of(first, lane.lane_id, subject, lane.asked):
        # A rejection that could not be read is explained once the lane gives findings for it.
        is_explained = claim.fingerprint and second.rejects and second.claims
        # Only the asked form can talk a finding down, since another may have been misread.
        heirs = [new for new in second.claims if second.form == "asked" or _weighs_as(new, claim)]
        if not (is_explained or any(_restates(new, claim) for new in heirs)):
            left_out.append(claim.model_copy(update={"left_out": True}))
    upholds = any(answer.word == "open" for answer in second.answers.values())
    is_bare_rejection = second.rejects and not (second.claims or upholds)
    return second.model_copy(
        update={
            "claims": [*second.claims, *left_out],
            "answers": first.answers | second.answers,
            "has_stray_answer": first.has_stray_answer or second.has_stray_answer,
            "notes": second.notes or first.notes,
            "is_unexplained": second.is_unexplained or is_bare_rejection,
        }
    )


def _weighs_as(new: Claim, old: Claim) -> bool:
    is_as_firm = _WEIGHTS.index(new.weight) >= _WEIGHTS.index(old.weight)
    return is_as_firm and reaches(new.severity, old.severity)


def _restates(new: Claim, old: Claim) -> bool:
    """A likeness is only a guess, so it counts only if the finding loses no weight by it."""
    if new.title == old.title and (new.file == old.file or reaches(new.severity, old.severity)):
        return True
    is_same_place = new.file == old.file and new.line == old.line
    score = likeness(wording_of(new), wording_of(old))
    is_alike = score >= (SAME_DEFECT if is_same_place else SAME_WORDS)
    return is_alike and reaches(new.severity, old.severity)
