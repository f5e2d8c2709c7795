"""What becomes of earlier findings in a later round. Only a statement clears one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from pidexd.findings.check.texts import Texts
from pidexd.findings.check.verify import has_evidence
from pidexd.findings.merge.fingerprints import digest
from pidexd.findings.merge.tracking import content_of, holds_quote, is_outside, relocated
from pidexd.findings.severity import reaches
from pidexd.records.finding import ADJUDICATOR_SOURCE, Finding, Report, Sighting
from pidexd.records.reading import Statement
from pidexd.records.subject import MOST_LISTED_FILES


@dataclass(frozen=True)
class Reviewer:
    """One lane, or the primary, that has given a review in this round."""

    # The fingerprints of the earlier findings that it was shown.
    asked: Collection[str] = ()
    answers: Mapping[str, Statement] = field(default_factory=dict)
    # False if its review may repeat a finding in words that were not understood.
    is_understood: bool = True
    is_linter: bool = False


@dataclass(frozen=True)
class Round:
    texts: Texts
    # Equal for two subjects with the same code and inputs.
    subject: str
    # The files of the change. None if everything is under review.
    changed: Collection[str] | None
    reviewers: Mapping[str, Reviewer] = field(default_factory=dict)
    # For each earlier finding whose proofs ran again, whether they all pass now.
    proofs_pass: Mapping[str, bool] = field(default_factory=dict)
    # The earlier findings' files in the working tree, where that is not the subject.
    live: Mapping[str, str] = field(default_factory=dict)
    # The commit at which the change starts.
    base: str | None = None
    # The changed files that no prompt quoted whole.
    omitted: Collection[str] = ()


@dataclass
class Carried:
    findings: list[Finding]
    fixed: list[Finding] = field(default_factory=list)
    # They are not in the subject, but are still in the working tree, so they stay open.
    unseen: list[Finding] = field(default_factory=list)


def carry(findings: Sequence[Finding], earlier: Sequence[Finding], now: Round) -> Carried:
    """Join this round's findings with the earlier ones, and sort out those that are fixed."""
    unrepeated = {old.fingerprint: old.model_copy(deep=True) for old in earlier}
    for copy in unrepeated.values():
        _note_unknown_file(copy, now)
    for finding in findings:
        if old := unrepeated.pop(finding.repeats or "", None):
            finding.reports += _reports_to_keep(old, finding, now)
            # An alias must not bring along a dismissal that does not cover the repeat.
            if old.dismissed is None or finding.dismissed is not None:
                finding.aliases = old.aliases
        finding.sighting = sighting_of(finding, now)
        _take_withdrawals(finding, now)
    carried = Carried(list(findings))
    for old in unrepeated.values():
        if old.dismissed is None:
            _carry_unrepeated(old, now, carried)
    return carried


def _note_unknown_file(old: Finding, now: Round) -> None:
    """Take a file to be unchanged so far, if nobody knows what it was when the finding was made.

    Earlier releases stored no digest. Without one, any edit would pass for an edit of this file.
    """
    if old.sighting is None or old.sighting.file_digest or old.evidence_status == "no-such-file":
        return
    if relocated(old, now.texts):
        old.sighting.file_digest = _file_digest(old, now)


def _carry_unrepeated(old: Finding, now: Round, carried: Carried) -> None:
    present = relocated(old, now.texts)
    finding = present or old
    finding.round, finding.repeats, finding.blocking = "unconfirmed", old.fingerprint, False
    for report in finding.reports:
        _age(report, finding, now)
    # A lane that takes its finding back has not found it fixed.
    _take_withdrawals(finding, now)
    is_upheld = any(answer.word == "open" for answer in _answers(finding, now).values())
    still_fails = now.proofs_pass.get(old.fingerprint) is False
    is_proven_again = still_fails and any(_has_a_tried_patch(report) for report in old.reports)
    finding.elsewhere = not (is_proven_again or _is_touched(finding, now))

    if old.proof_status == "proven":
        reason = _why_proven_is_fixed(old, present, now)
    elif is_upheld:
        reason = None
    else:
        reason = _why_unproven_is_fixed(finding, now, is_code_gone=present is None)
    seems_gone = (reason or present is None) and not (is_proven_again or is_upheld)
    if seems_gone and _is_still_in_the_working_tree(old, present, now):
        carried.unseen.append(finding)
        return
    if reason:
        finding.clear("fixed", *reason)
        _note_how_it_was_fixed(finding, now)
        carried.fixed.append(finding)
        return
    if is_upheld or still_fails:
        finding.round = "open"
    if is_upheld:
        _uphold(finding, now, is_code_gone=present is None)
    carried.findings.append(finding)


def _note_how_it_was_fixed(finding: Finding, now: Round) -> None:
    """Record what a later round needs in order to tell that the fix has been undone."""
    seen = finding.sighting
    # A linter reports it anew if it comes back, and its cause may lie in another file.
    is_linted = all(now.reviewers.get(name, Reviewer()).is_linter for name in finding.sources)
    if not (seen and seen.file_digest) or is_linted:
        return
    seen.fixed_in_file = _has_file_changed(finding, now)
    content = content_of(finding, now.texts)
    seen.quote_gone = has_evidence(finding) and not holds_quote(finding, content)
    if seen.quote_gone:
        # A lane's silence about code that was not there must not clear that code when it is back.
        for report in finding.reports:
            report.passed_over = False


def _uphold(finding: Finding, now: Round, *, is_code_gone: bool) -> None:
    """A lane says that it holds for this code, so no edit made so far can clear it later."""
    for report in finding.reports:
        report.passed_over = False
    if is_code_gone and finding.proof_status != "proven":
        finding.evidence_status = "not-found"
    sighting = sighting_of(finding, now)
    if finding.elsewhere and finding.sighting:
        # This change is not to blame for it.
        sighting.base, sighting.changed = finding.sighting.base, finding.sighting.changed
    finding.sighting = sighting


def _why_proven_is_fixed(
    old: Finding, present: Finding | None, now: Round
) -> tuple[str, str] | None:
    """Who says so, and why."""
    if now.proofs_pass.get(old.fingerprint):
        return "its proof", "its proof passes now"
    if present and (present.file != old.file or now.texts.why_unread(old.file or "")):
        return None
    had_a_file = present is None or (old.sighting and old.sighting.file_digest)
    if had_a_file and content_of(old, now.texts) is None:
        return "the change", "its file is gone"
    is_same_base = now.base is not None and old.sighting and old.sighting.base == now.base
    is_as_before = is_same_base and not _is_touched(old, now) and old.file not in now.omitted
    if present is None and is_as_before and old.fingerprint in now.proofs_pass:
        # The script fails for lack of the code that it calls.
        return "the change", "the change that brought it in was taken back"
    return None


def _why_unproven_is_fixed(
    finding: Finding, now: Round, *, is_code_gone: bool
) -> tuple[str, str] | None:
    """Who says so, and why."""
    if not _has_subject_changed(finding, now):
        return None
    if is_code_gone:
        return "the change", "its quoted code is gone"
    for source, answer in _answers(finding, now).items():
        if answer.word == "fixed":
            return source, answer.reason or "it answered so"
    standing = [report for report in finding.reports if not report.withdrawn]
    if standing and all(report.passed_over for report in standing) and not is_outside(finding.file):
        sources = ", ".join(dict.fromkeys(report.source for report in standing))
        return sources, "it reviewed the changed code, and did not report this again"
    return None


def _age(report: Report, finding: Finding, now: Round) -> None:
    """Mark a report as an earlier one, and note that its reviewer has not repeated it."""
    report.earlier = True
    is_edited = _has_file_changed(finding, now)
    report.passed_over &= is_edited
    reviewers = [now.reviewers.get(report.source)]
    if report.source == ADJUDICATOR_SOURCE:
        reviewers = list(now.reviewers.values())
    for reviewer in filter(None, reviewers):
        if not (reviewer.is_understood and _has_subject_changed(finding, now)):
            continue
        is_shown = finding.fingerprint in reviewer.asked and finding.file not in now.omitted
        report.passed_over |= reviewer.is_linter or (is_shown and is_edited)


def _reports_to_keep(old: Finding, repeat: Finding, now: Round) -> list[Report]:
    """The earlier reports that a repeat does not replace. No repeat talks a finding down."""
    if now.proofs_pass.get(old.fingerprint):
        return []
    kept = []
    for report in old.reports:
        report.earlier, report.passed_over = True, False
        own = [new for new in repeat.reports if new.source == report.source]
        is_as_grave = any(
            reaches(new.severity, report.severity) and new.weight != "approved" for new in own
        )
        is_rated_anew = any(new.rated for new in own) and _has_file_changed(old, now)
        is_replaced = is_as_grave or is_rated_anew
        if report.proof_status == "proven":
            is_replaced = any(_proves_as_much(new, report) for new in repeat.reports)
        if not (is_replaced or report.withdrawn):
            kept.append(report)
    return kept


def _proves_as_much(new: Report, old: Report) -> bool:
    if not (new.proof and old.proof and new.proof_status == "proven"):
        return False
    return new.proof.script == old.proof.script and reaches(new.severity, old.severity)


def _take_withdrawals(finding: Finding, now: Round) -> None:
    """A lane takes back only its own report, and not in the answer that makes it."""
    answers = _answers(finding, now)
    if any(answer.word == "open" for answer in answers.values()):
        return
    for report in finding.reports:
        answer = answers.get(report.source)
        may_go = (report.earlier or report.left_out) and report.proof_status != "proven"
        if answer and answer.word == "withdrawn" and may_go:
            report.withdrawn = answer.reason


def _answers(finding: Finding, now: Round) -> dict[str, Statement]:
    """What each reviewer answered, under any name that the finding has had in this round."""
    names = [finding.fingerprint, finding.repeats]
    names += [report.fingerprint for report in finding.reports if not report.earlier]
    found = {}
    for source, reviewer in now.reviewers.items():
        if name := next((name for name in names if name in reviewer.answers), None):
            found[source] = reviewer.answers[name]
    return found


def _has_a_tried_patch(report: Report) -> bool:
    return report.proof_status == "proven" and bool(report.proof and report.proof.patch)


def sighting_of(finding: Finding, now: Round) -> Sighting:
    """What later rounds will compare with, for a finding that is said to hold now."""
    sighting = Sighting(subject=now.subject, base=now.base, file_digest=_file_digest(finding, now))
    if now.changed and finding.file not in now.changed:
        sighting.changed = sorted(now.changed)[:MOST_LISTED_FILES]
    return sighting


def _is_touched(finding: Finding, now: Round) -> bool:
    """Whether the change touches its file, or the change that a reviewer blamed for it."""
    if now.changed is None or finding.file in now.changed:
        return True
    blamed = finding.sighting.changed if finding.sighting else []
    if not blamed:
        return finding.file is None and bool(now.changed)
    return any(path in now.changed for path in blamed)


def _has_subject_changed(finding: Finding, now: Round) -> bool:
    """Its file counts too, since a plan that lanes had to find themselves is in no pin."""
    seen = finding.sighting
    if seen is None or seen.subject != now.subject:
        return True
    return seen.file_digest not in (None, _file_digest(finding, now))


def _has_file_changed(finding: Finding, now: Round) -> bool:
    """For a finding with no file that could be read, any change counts."""
    if finding.sighting is None or finding.sighting.file_digest is None:
        return _has_subject_changed(finding, now)
    return finding.sighting.file_digest != _file_digest(finding, now)


def _file_digest(finding: Finding, now: Round) -> str | None:
    content = content_of(finding, now.texts)
    return None if content is None else digest(content)


def _is_still_in_the_working_tree(old: Finding, present: Finding | None, now: Round) -> bool:
    """Whether a staged or committed subject merely lacks the code that the finding is about."""
    live = now.live.get(old.file or "")
    if live is None:
        return False
    if old.sighting and digest(live) == old.sighting.file_digest:
        return _has_file_changed(old, now)
    return present is None and holds_quote(old, live)
