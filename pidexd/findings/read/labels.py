"""The names that reviewers give to a finding's fields."""

import re

_FIELD_NAMES = {
    "title": "title, issue title, finding title, name, headline",
    "issue": "issue, finding, problem, bug, defect, concern, summary, message, what, comment, "
    "observation, vulnerability",
    "severity": "severity, sev, priority, level, severity level, severity rating, "
    "risk level, criticality, "
    "严重程度, 严重性, 严重级别, 级别, 等级",
    "file": "file, files, path, file path, filepath, filename, file name, location, locations, "
    "where, file line, file lines, file and line, path line, place, affected file, "
    "affected files, code location, file location, document, source, absolute file path, "
    "文件, 位置, 路径",
    "line": "line, lines, line s, line number, line numbers, line range, range, start line, "
    "line start, lineno, 行号, 行",
    "end_line": "end line, line end",
    "risk": "risk, impact, why, why it matters, why this matters, consequence, consequences, "
    "风险, 影响",
    "description": "description, details, detail, explanation, body, analysis, reason, rationale",
    "evidence": "evidence, quote, code, snippet, code snippet, excerpt, current code, current, "
    "offending code, problematic code, vulnerable code, quoted code, before, plan text, "
    "plan says, plan quote, 证据, 代码",
    "fix": "fix, suggested fix, proposed fix, recommended fix, recommendation, recommendations, "
    "suggestion, remediation, solution, mitigation, required change, required fix, how to fix, "
    "action, after, suggested change, remedy, fixed code, proposed action, required action, "
    "修复建议, 修复, 建议",
    "proof": "proof, proof script",
    # Not a proof: such a script shows the defect, but need not fail because of it.
    "example": "example, proof of concept, poc, repro, reproduction, reproduce, output, scenario",
    "patch": "patch, diff, suggested patch, proposed patch, fix patch",
    "status": "status, state, resolution, resolved",
    "other": "id, category, type, confidence, cwe, owasp, references, reference, effort, section, "
    "likelihood, rule, tags, owner, verdict, reviewer, date",
}
_FIELDS = {name: field for field, names in _FIELD_NAMES.items() for name in names.split(", ")}
_LABEL = re.compile(
    r"[^\w`\"'\[(]{0,8}_{0,2}(?P<name>[^\W\d_][\w /()&]{0,30}?(?::line)?)"
    r"(?: \([^()]{1,60}\))?"
    r"(?:[*_]{0,2} ?[:：](?:\*\*|__|\*(?= ))?|\.?\*\*(?: [-–—](?= ))?| [-–—] )"
)
_LATER_LABEL = re.compile(
    r"(?:(?<=[.;,|·—–`)]) |(?<= -) | (?=\*\*))\*{0,2}"
    r"(?=(?:severity|file|location|lines?|risk|impact|evidence|(?:suggested )?fix|recommendation"
    r"|status)\*{0,2}:)",
    re.IGNORECASE,
)


def words_of(text: str) -> str:
    """The text's opening words in lower case, without any markup."""
    return " ".join(re.findall(r"[^\W_]+", text[:200].lower()))


def field_named(name: str) -> str | None:
    words = words_of(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name[:60]))
    return _FIELDS.get(words) or _FIELDS.get(words.removesuffix(" s"))


def split_label(text: str) -> tuple[str, str] | None:
    """The field and its value, if the line begins with a label."""
    found = _LABEL.match(text)
    field = found and field_named(found["name"].partition("(")[0])
    return (field, text[found.end() :].strip()) if found and field else None


def split_at_labels(text: str) -> list[str]:
    """Cut a line that holds several labelled fields, leaving code spans whole."""
    parts, start = [], 0
    for found in _LATER_LABEL.finditer(text):
        if text.count("`", start, found.start()) % 2 == 0:
            parts.append(text[start : found.start()].rstrip("|·—–-,; "))
            start = found.start() + 1
    return [*parts, text[start:]]
