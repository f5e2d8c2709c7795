"""What a review lane's words come to, apart from how its process ended."""

from pidexd.findings.read.reader import read_findings
from pidexd.findings.read.verdicts.excuses import claims_a_review
from pidexd.findings.read.verdicts.verdict import verdict_of
from pidexd.health.classify import classify
from pidexd.records.routing import REJECTING, read_routing

_LONGEST_NOTICE = 600
_NOTICES = ("usage-limit-or-balance", "auth-failed")


def holds_a_review(response: str) -> bool:
    """Whether a final response can stand in for the artifact. A ROUTING block alone cannot."""
    routing = read_routing(response)
    body = response[: routing.offset] if routing else response
    reading = read_findings(body, "")
    return bool(reading.findings) or reading.rejects_in_words or "NO_FINDINGS" in body


def holds_an_objection(text: str) -> bool:
    """Whether a failed lane's artifact must be kept for the gate to judge."""
    reading = read_findings(text, "")
    return bool(reading.findings) or reading.rejects_in_words or rejection_in(text) is not None


def rejection_in(*texts: str) -> str | None:
    """The first rejecting verdict in the texts' ROUTING blocks."""
    verdicts = (verdict_of(read_routing(text)) for text in texts)
    return next((verdict for verdict in verdicts if verdict in REJECTING), None)


def kind_of_notice(text: str) -> str | None:
    """The class of failure, if the text is only a provider's notice of a quota or a login."""
    if len(text) > _LONGEST_NOTICE or read_routing(text) or claims_a_review(text):
        return None
    kind = classify(text)
    if kind not in _NOTICES:
        return None
    reading = read_findings(text, "")
    has_verdict = reading.rejects_in_words or reading.approves_in_words or reading.sounds_serious
    return None if reading.findings or reading.declared_none or has_verdict else kind
