"""The names that reviewers give to a finding's fields and to a review's sections."""

import re
from typing import Literal

from pidexd.findings.severity import WORDS
from pidexd.records.finding import Severity

_FIELD_NAMES = {
    "title": "title, issue title, finding title, name, headline",
    "issue": "issue, finding, problem, bug, defect, concern, summary, message, what, comment",
    "severity": "severity, sev, priority, level, severity level, risk level, criticality",
    "file": "file, files, path, file path, filepath, filename, file name, location, locations, "
    "where, file line, file lines, file and line, path line, place, affected file, "
    "affected files, code location, file location, document",
    "line": "line, lines, line s, line number, line numbers, line range, range, start line, "
    "line start, lineno",
    "end_line": "end line, line end",
    "risk": "risk, impact, why, why it matters, why this matters, consequence, consequences",
    "description": "description, details, detail, explanation, body, analysis, reason, rationale",
    "evidence": "evidence, quote, code, snippet, code snippet, excerpt, current code, current, "
    "offending code, problematic code, vulnerable code, quoted code, proof, before, plan text, "
    "plan says, plan quote",
    "fix": "fix, suggested fix, proposed fix, recommended fix, recommendation, recommendations, "
    "suggestion, remediation, solution, mitigation, required change, required fix, how to fix, "
    "action, after, suggested change, remedy, fixed code",
    "status": "status, state, resolution, resolved",
    "other": "id, category, type, confidence, cwe, owasp, references, reference, effort, section, "
    "likelihood, rule, tags, owner, verdict, reviewer, date",
}
_FIELDS = {name: field for field, names in _FIELD_NAMES.items() for name in names.split(", ")}
_LABEL = re.compile(
    r"[^\w`\"'\[(]{0,8}_{0,2}(?P<name>[A-Za-z][A-Za-z /_()&]{1,24}?(?::line)?)"
    r"(?:[*_]{0,2} ?:(?:\*\*|__|\*(?= ))?|\.?\*\*(?: [-–—](?= ))?| [-–—] )"
)
_LATER_LABEL = re.compile(
    r"(?:(?<=[.;,|·—–`)]) |(?<= -) | (?=\*\*))\*{0,2}"
    r"(?=(?:severity|file|location|lines?|risk|impact|evidence|(?:suggested )?fix|recommendation"
    r"|status)\*{0,2}:)",
    re.IGNORECASE,
)

SectionKind = Literal["plain", "findings", "summary", "praise", "earlier", "resolved"]
_FINDINGS = r"(?:finding|issue|problem|bug|defect|concern|comment|item|observation|risk)s?"
_SECTIONS: dict[SectionKind, str] = {
    "resolved": r"(?:previously |already |now )?(?:resolved|fixed|addressed|closed|withdrawn"
    r"|dismissed|ruled out|false positives?|non issues)(?: findings| issues| items)?"
    r"(?: (?:since|in|from|this) .*)?|.*(?:findings|issues) (?:now )?(?:resolved|fixed|addressed)",
    "earlier": r"(?:.* )?(?:previous|prior|earlier) (?:round|review|findings|issues).*"
    r"|revision history|changelog",
    "praise": r"positives?(?: \w+)?|strengths|praise|what (?:s |is |looks |was |works )?"
    r"(?:done )?(?:good|well)|(?:the )?good(?: \w+)?|what i (?:checked|verified)|checked|verified"
    r"|(?:things |areas )?(?:checked|reviewed|done well)|checks performed",
    "summary": r"(?:\w+ ){0,2}(?:summary|overview|verdict|conclusion|assessment|checklist|legend)"
    r"|summary of .*|verdict .*|next (?:steps?|actions?)|rationale|files reviewed|routing|scope"
    r"|tl dr|overall|tdd compliance.*|severity (?:scale|levels|definitions|counts)",
    "findings": rf"(?:\w+ ){{0,2}}{_FINDINGS}(?: found| identified)?"
    r"|(?:required|requested) changes",
}
_SECTION_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _SECTIONS.items()}
_SECTION_FILLER = re.compile(
    rf"{_FINDINGS}|severity|priority|level|impact|found|and|or|optional|must|should|fix|before"
    r"|merge|merging|security|changes|improvements|open|new|remaining|[a-z]|\d+"
)
_NOTHING = re.compile(
    r"(?:none|nothing|n a|nil|zero|empty)(?: (?:found|identified|noted|observed|detected|blocking"
    r"|remaining|open|to report|at this \w+|in this \w+|so far))*|\d*"
    r"|(?:(?:there are|there were|i found|found|i have) )?(?:no|zero|\d+) (?:\w+ ){{0,4}}?"
    r"(?:findings?|issues?|problems?|concerns?|defects?|bugs?|blockers?)"
    r"(?: (?:were |was )?(?:found|identified|noted|observed|detected|remain\w*|to report)\b.*"
    r"| (?:in|at|with|for) .*)?|lgtm|looks good(?: to me)?"
)
_COUNTS = re.compile(rf"(?:(?:\d+|none|total|{'|'.join(WORDS)})(?: |$))+")
_DONE = r"(?:resolved|fixed|addressed|closed|withdrawn)"
_RESOLVED_STATUS = re.compile(
    rf"\W*(?:(?:now |already |verified )?{_DONE}|done|pass(?:ed)?|ok|false positive)\b"
    r"|\W*[✅✔✓]\W*$",
    re.IGNORECASE,
)
_RESOLVED_TITLE = re.compile(
    rf"^[* ]{{0,3}}(?:~~|[✅✔✓]|\[x\]|{_DONE}\*{{0,2}}(?::| [-–—] ))"
    rf"|\[{_DONE}\]| \*{{0,2}}\((?:now )?{_DONE}(?: (?:in|by) [^()]{{1,40}})?\)\W{{0,4}}$"
    rf"|(?: [-–—→]|✅|(?-i::(?= \W{{0,4}}[A-Z]))) \W{{0,4}}(?:now )?{_DONE}"
    r"(?: in [\w .]{1,30})?\W{0,4}$",
    re.IGNORECASE,
)
STILL_OPEN = re.compile(
    rf"\b(?:still|open|unresolved|remains?|(?:not|partially|partly) (?:yet )?{_DONE})\b", re.I
)


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text[:200].lower()))


def field_named(name: str) -> str | None:
    words = _words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:60]))
    return _FIELDS.get(words) or _FIELDS.get(words.removesuffix(" s"))


def split_label(text: str) -> tuple[str, str] | None:
    """The field and its value, if the line begins with a label."""
    found = _LABEL.match(text)
    field = found and field_named(found["name"].partition("(")[0])
    return (field, text[found.end() :].strip()) if found and field else None


def split_at_labels(text: str) -> list[str]:
    """Cut a line that holds several labelled fields, leaving code spans whole."""
    if ":" not in text:
        return [text]
    parts, start = [], 0
    for found in _LATER_LABEL.finditer(text):
        if text.count("`", start, found.start()) % 2 == 0:
            parts.append(text[start : found.start()].rstrip("|·—–-,; "))
            start = found.start() + 1
    return [*parts, text[start:]]


def read_section(text: str) -> tuple[SectionKind, Severity | None] | None:
    """What a heading announces, or None if it may be a finding's title."""
    words = re.sub(r"^(?:\d+ )+|(?: \d+)+$", "", _words(text))
    joined = re.sub(r"\b(non|must|should|nice to) (blocking|fix|have)\b", _hyphenate, words)
    named = [
        (word, WORDS.get(word) or WORDS.get(word.removesuffix("s"))) for word in joined.split()
    ]
    severity = next((severity for _, severity in named if severity), None)
    if severity and all(rated or _SECTION_FILLER.fullmatch(word) for word, rated in named):
        return ("plain", None) if joined in ("note", "notes") else ("findings", severity)
    kinds = (kind for kind, pattern in _SECTION_PATTERNS.items() if pattern.fullmatch(words))
    return next(((kind, None) for kind in kinds), None)


def _hyphenate(found: re.Match[str]) -> str:
    return found[0].replace(" ", "-")


def says_nothing(text: str) -> bool:
    """True for "None.", "No issues found" and "0, Major: 2"."""
    words = _words(re.split(r"[.;] | [—–-] | \(", text[:200].strip("*_(:—–- "), maxsplit=1)[0])
    return bool(_NOTHING.fullmatch(words) or _COUNTS.fullmatch(words))


def is_resolved(title: str, status: str) -> bool:
    if status:
        return bool(_RESOLVED_STATUS.match(status[:60])) and not STILL_OPEN.search(status)
    return bool(_RESOLVED_TITLE.search(title[:400]))
