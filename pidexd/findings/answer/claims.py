"""What one reviewer's reading brings to the merge: its claims, and whether its silence counts."""

from collections.abc import Collection

from pidexd.findings.merge.fingerprints import digest
from pidexd.findings.severity import reaches
from pidexd.records.finding import Severity
from pidexd.records.reading import Claim, Reading


def claims_of(
    reading: Reading, source: str, subject: str, asked: Collection[str] = ()
) -> list[Claim]:
    """The reading's claims, in the name of `source`.

    A rejection whose reasons were not read becomes a claim too, so that it is remembered,
    answered and dismissed like any other. Its fingerprint holds for this `subject` alone.
    """
    claims = list(reading.claims)
    upholds = any(reading.answers[key].word == "open" for key in reading.answers.keys() & asked)
    is_explained = claims or (upholds and reading.form == "asked")
    if reading.is_unexplained or (reading.rejects and not is_explained):
        claims.append(
            Claim(
                severity="high",
                title="The reviewer rejected, for a reason that could not be read",
                fix="Read that review's artifact.",
                rated=False,
                weight="rejected",
                fingerprint=digest("unread", source, subject),
            )
        )
    return [claim.model_copy(update={"sources": [source]}) for claim in claims]


def is_understood(reading: Reading, asked: Collection[str], fail_on: Severity) -> bool:
    """Whether it surely repeats no earlier finding beyond those of its claims and answers."""
    upheld = {name for name, answer in reading.answers.items() if answer.word == "open"}
    ratings = [claim.severity for claim in reading.claims if claim.rated]
    has_grounds = upheld or any(reaches(rating, fail_on) for rating in ratings)
    if reading.rejects and not (reading.form == "asked" and has_grounds):
        return False
    return upheld <= set(asked) and not reading.has_stray_answer
