"""Read the findings out of a review that is not in the asked form, as well as can be done."""

import re
from dataclasses import dataclass

from pidexd.core.formats.sarif import is_sarif, ran_to_the_end
from pidexd.core.text import printable
from pidexd.findings.claim import MOST_FINDINGS
from pidexd.findings.read.forms.notations import as_markdown
from pidexd.findings.read.forms.sarif import read_sarif
from pidexd.findings.read.forms.structured import drafts_from_json, leading_json
from pidexd.findings.read.markdown import read_markdown
from pidexd.findings.read.verdict import read_verdict_in_words, serious_mentions
from pidexd.findings.severity import SERIOUS, rank
from pidexd.records.reading import Claim

_DECLARES_NONE = re.compile(
    r"(?<!write `)(?<!findings or )\bNO\\?_FINDINGS\b|\bLGTM\b|\bnothing to report\b"
    r"|(?<!whether there are )\b(?:no|zero) (?:(?:concrete|actionable|new|further|significant) )?"
    r"(?:findings|issues|problems|defects|bugs)\b"
    r"|\b(?:findings|issues)\W{1,12}none\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Prose:
    """What the forgiving reader made of a text."""

    findings: list[Claim]
    declared_none: bool = False
    # How many findings, none more severe than those kept, were over the limit.
    omitted: int = 0
    # What its words say, whether or not a finding or a ROUTING block came of them.
    sounds_serious: bool = False
    rejects_in_words: bool = False
    approves_in_words: bool = False
    # It rejects only in that its verdict is in unknown words.
    is_in_doubt: bool = False


def read_findings(text: str, source: str) -> Prose:
    """With no findings and no `declared_none`, the artifact could not be read as a review."""
    text = printable(text).lstrip("\ufeff").replace("\u00a0", " ")
    value, around = leading_json(text)
    if is_sarif(value):
        claims = sorted(read_sarif(value, source), key=lambda claim: rank(claim.severity))
        return Prose(
            findings=claims[:MOST_FINDINGS],
            declared_none=not claims and ran_to_the_end(value),
            omitted=len(claims[MOST_FINDINGS:]),
        )
    # JSON further down may be a quote; the Markdown reader can tell.
    listed = None if "```" in around else drafts_from_json(value)
    markdown = as_markdown(text)
    verdict = read_verdict_in_words(markdown)
    entries = read_markdown(markdown) if listed is None else listed + read_markdown(around)
    drafts = [draft for draft in entries if not draft.is_void()]
    omitted = max(0, len(drafts) - MOST_FINDINGS)
    if omitted:
        drafts = sorted(drafts, key=lambda draft: rank(draft.severity or "medium"))[:MOST_FINDINGS]
    # A resolved entry that is rated by itself accounts for one serious word.
    settled = sum(draft.own_severity in SERIOUS for draft in entries if draft.is_resolved)
    says_none = drafts_from_json(value) == [] or bool(_DECLARES_NONE.search(text))
    declared_none = not drafts and says_none
    only_nits = bool(drafts) and all(draft.severity in ("low", "info") for draft in drafts)
    is_in_doubt = verdict == "unclear" and not (declared_none or only_nits)
    return Prose(
        findings=[draft.claim(source) for draft in drafts],
        declared_none=declared_none,
        omitted=omitted,
        sounds_serious=serious_mentions(text) > settled,
        rejects_in_words=verdict == "rejects" or is_in_doubt,
        is_in_doubt=is_in_doubt,
        approves_in_words=verdict == "approves",
    )
