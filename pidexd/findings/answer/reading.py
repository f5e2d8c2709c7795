"""From a reviewer's answer, in the asked form or any other, to its one `Reading`."""

from collections.abc import Collection, Sequence

from pidexd.core.text import printable, shorten
from pidexd.findings.answer.asked import Sections, read_sections
from pidexd.findings.answer.excuses import is_an_excuse, without_echo
from pidexd.findings.claim import MOST_FINDINGS
from pidexd.findings.read.reader import Prose, read_findings
from pidexd.findings.read.verdict import routing_of, verdict_of
from pidexd.findings.severity import is_serious, rank, reaches
from pidexd.records.reading import UNREADABLE, Reading
from pidexd.records.routing import REJECTING, read_routing, without_routing

_APPROVALS = ("APPROVED", "APPROVED_WITH_COMMENTS")
_LONGEST_NOTES = 4000


def read_answer(text: str, said: str | None = None, instructions: Collection[str] = ()) -> Reading:
    """Read an artifact.

    `said` is the verdict of the lane's last message. `instructions` are lines of its prompt, by
    which an echo of the prompt is known.
    """
    whole = printable(text).lstrip("\ufeff").replace("\u00a0", " ")
    text = without_echo(whole, instructions)
    written = verdict_of(routing_of(text))
    # A cheerful sign-off must not overrule a rejection that the artifact argues for.
    verdict = written if written in REJECTING else said or written
    sections = read_sections(without_routing(text))
    rest = "\n".join(sections.rest).strip()
    prose = read_findings(rest, "")
    reading = Reading(
        claims=[draft.claim("") for draft in sections.drafts],
        answers={key: item for key, item in sections.answers.items() if _counts(sections, key)},
        notes=shorten("\n".join(sections.notes).strip(), _LONGEST_NOTES) or None,
        rejects=verdict in REJECTING,
        faults=_faults(sections, rest, prose),
        unread=rest,
    )
    if written != verdict_of(read_routing(text)):
        reading.faults.append("it has several ROUTING blocks, and they disagree")
    if reading.faults:
        add_prose(reading, prose, verdict, trusts_words=written not in _APPROVALS)
        if is_an_excuse(rest) and not reading.claims:
            reading.no_review = "it says that it could not read the change"
        elif text != whole and not text.strip():
            reading.no_review = "it only repeats the prompt"
    else:
        reading.form = "asked"
    reading.is_unexplained |= verdict == "BLOCKED"
    reading.claims.sort(key=lambda claim: rank(claim.severity))
    reading.omitted += len(reading.claims[MOST_FINDINGS:])
    reading.is_unexplained |= reading.rejects and reading.omitted > 0
    del reading.claims[MOST_FINDINGS:]
    return reading


def is_graver(message: str, artifact: str) -> bool:
    """Whether the message has a finding in the asked form that outranks all of the artifact's."""
    stated = [draft.stated for draft in read_sections(message).drafts if draft.stated]
    claims = read_answer(artifact).claims if stated else []
    return any(not any(reaches(claim.severity, own) for claim in claims) for own in stated)


def _counts(sections: Sections, fingerprint: str) -> bool:
    """A finding is cleared only with a reason."""
    answer = sections.answers[fingerprint]
    return answer.word != "withdrawn" or any(map(str.isalnum, answer.reason))


def _faults(sections: Sections, rest: str, prose: Prose) -> list[str]:
    """What keeps the answer from being in the asked form."""
    faults = list(sections.faults)
    is_title = rest.startswith("# ") and "\n" not in rest
    # The form lets NO_FINDINGS be followed by a word on what was checked.
    may_have_text = is_title or (sections.declares_none and not sections.drafts)
    is_harmless = not (prose.findings or prose.rejects_in_words or is_an_excuse(rest))
    if rest and not faults and not (may_have_text and is_harmless):
        faults.append("it has text outside its findings, `## Answers` and `## Notes`")
    return faults


def add_prose(reading: Reading, prose: Prose, verdict: str | None, *, trusts_words: bool) -> None:
    """Add what the forgiving reader made of the text outside the asked form."""
    claims = [*reading.claims, *prose.findings]
    approves = verdict in _APPROVALS or prose.approves_in_words
    misses_something = prose.sounds_serious and not any(map(is_serious, claims))
    is_all_rated = bool(claims) and all(claim.rated for claim in claims)
    is_in_doubt = misses_something and not (is_all_rated or approves or prose.declared_none)
    # A finding's heading whose rating is unknown, or was cut off, may be that of a grave one.
    headings = f"\n{reading.unread}".count("\n### [")
    is_in_doubt |= headings > sum(claim.rated for claim in prose.findings) and not approves
    only_nits = bool(claims) and not any(reaches(claim.severity, "medium") for claim in claims)
    rejects_in_words = prose.rejects_in_words and not (prose.is_in_doubt and only_nits)
    reading.rejects |= is_in_doubt or (rejects_in_words and trusts_words)
    if reading.rejects:
        reading.is_unexplained = misses_something
        for claim in claims:
            claim.weight = "rejected"
    elif approves:
        for claim in prose.findings:
            claim.weight = "approved"
    reading.claims, reading.omitted = claims, prose.omitted
    if not (claims or prose.declared_none or approves or reading.rejects):
        reading.no_review = UNREADABLE


def joined(readings: Sequence[Reading]) -> Reading:
    """One reading for a lane's answers to the parts of a large change."""
    answers = [item for reading in readings for item in reading.answers.items()]
    reasons = [reading.no_review for reading in readings]
    return Reading(
        form="asked" if all(reading.form == "asked" for reading in readings) else "other",
        claims=[claim for reading in readings for claim in reading.claims],
        # A part that says `open` outweighs the others.
        answers=dict(sorted(answers, key=lambda item: item[1].word == "open")),
        notes="\n\n".join(reading.notes for reading in readings if reading.notes) or None,
        rejects=any(reading.rejects for reading in readings),
        is_unexplained=any(
            reading.is_unexplained or (reading.rejects and not (reading.claims or reading.answers))
            for reading in readings
        ),
        no_review=UNREADABLE if UNREADABLE in reasons else next(filter(None, reasons), None),
        omitted=sum(reading.omitted for reading in readings),
        faults=[fault for reading in readings for fault in reading.faults],
        unread="\n".join(reading.unread for reading in readings),
    )
