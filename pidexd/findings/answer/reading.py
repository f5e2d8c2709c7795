"""From a reviewer's answer, in the asked form or any other, to its one `Reading`."""

import re
from collections.abc import Collection, Sequence

from pidexd.core.text import printable, shorten
from pidexd.findings.answer.asked import Sections, read_sections
from pidexd.findings.answer.excuses import is_an_excuse, without_echo
from pidexd.findings.claim import MOST_FINDINGS
from pidexd.findings.merge.fingerprints import HALF
from pidexd.findings.read.reader import Prose, read_findings
from pidexd.findings.read.verdict import routing_of, verdict_of
from pidexd.findings.severity import is_serious, rank, reaches
from pidexd.records.reading import UNREADABLE, Claim, Reading, Statement
from pidexd.records.routing import REJECTING, read_routing, without_routing

_APPROVALS = ("APPROVED", "APPROVED_WITH_COMMENTS")
_LONGEST_NOTES = 4000


def read_answer(
    text: str,
    said: str | None = None,
    instructions: Collection[str] = (),
    asked: Collection[str] = (),
    message: str = "",
) -> Reading:
    """Read an artifact.

    `message` is the lane's last message, and `said` the verdict there. `instructions` are lines of
    its prompt, by which an echo of the prompt is known. `asked` are earlier findings' fingerprints.
    """
    whole = printable(text).lstrip("\ufeff").replace("\u00a0", " ")
    text = without_echo(whole, instructions)
    written = verdict_of(routing_of(text))
    # A cheerful sign-off must not overrule a rejection that the artifact argues for.
    verdict = written if written in REJECTING else said or written
    sections = read_sections(without_routing(text))
    rest = "\n".join(sections.rest).strip()
    prose = read_findings(rest, "")
    named = [name for name in asked if name[:HALF] in rest.lower()]
    reading = Reading(
        claims=[draft.claim("") for draft in sections.drafts],
        answers=_answers(sections, named),
        notes=shorten("\n".join(sections.notes).strip(), _LONGEST_NOTES) or None,
        rejects=verdict in REJECTING,
        faults=_faults(sections, rest, prose),
        has_stray_answer=sections.has_stray_answer or bool(named),
    )
    if written != verdict_of(read_routing(text)):
        reading.faults.append("it has several ROUTING blocks, and they disagree")
    if added := _graver_claims(message, [*reading.claims, *prose.findings]):
        reading.claims += added
        reading.includes_message = True
        reading.faults.append("its last message has a graver finding than its artifact")
    if reading.faults:
        headings = sum(line.startswith("### [") for line in sections.rest)
        trusts_words = written not in _APPROVALS
        add_prose(reading, prose, verdict, trusts_words=trusts_words, headings=headings)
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


def _graver_claims(message: str, own: Sequence[Claim]) -> list[Claim]:
    """The message's findings in the asked form, if one of them outranks all of the artifact's."""
    # A command's message can be megabytes of progress, which are not worth parsing.
    if "###" not in message:
        return []
    drafts = read_sections(without_routing(printable(message))).drafts
    known = {claim.severity for claim in own}
    stated = {draft.stated for draft in drafts if draft.stated}
    if all(any(reaches(old, new) for old in known) for new in stated):
        return []
    return [draft.claim("") for draft in drafts]


def _answers(sections: Sections, named: Collection[str]) -> dict[str, Statement]:
    """The answers that count. `named` are the earlier findings that text outside the form names."""
    answers: dict[str, Statement] = {}
    for line in map(str.lower, sections.rest):
        words = set(re.findall(r"[a-z]+", line))
        if "open" in words and not words & {"fixed", "withdrawn"}:
            answers |= {name: Statement("open") for name in named if name[:HALF] in line}
    for name, answer in sections.answers.items():
        # A finding is withdrawn only with a reason.
        if answer.word != "withdrawn" or any(map(str.isalnum, answer.reason)):
            answers[name] = answer
    return answers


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


def add_prose(
    reading: Reading, prose: Prose, verdict: str | None, *, trusts_words: bool, headings: int = 0
) -> None:
    """Add what the forgiving reader made of the text outside the asked form.

    `headings` is how many lines of that text start as a finding in the asked form does.
    """
    claims = [*reading.claims, *prose.findings]
    approves = verdict in _APPROVALS or prose.approves_in_words
    misses_something = prose.sounds_serious and not any(map(is_serious, claims))
    is_all_rated = bool(claims) and all(claim.rated for claim in claims)
    is_in_doubt = misses_something and not (is_all_rated or approves or prose.declared_none)
    # A finding's heading whose rating is unknown, or was cut off, may be that of a grave one.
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
        is_unexplained=any(map(_is_unexplained_part, readings)),
        no_review=UNREADABLE if UNREADABLE in reasons else next(filter(None, reasons), None),
        omitted=sum(reading.omitted for reading in readings),
        faults=[fault for reading in readings for fault in reading.faults],
        has_stray_answer=any(reading.has_stray_answer for reading in readings),
    )


def _is_unexplained_part(reading: Reading) -> bool:
    has_grounds = reading.claims or (reading.answers and reading.form == "asked")
    return reading.is_unexplained or (reading.rejects and not has_grounds)
