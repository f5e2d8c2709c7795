"""Results that a linter or scanner wrote as SARIF 2.1.0. Any part may be missing or misshapen."""

import re
from collections.abc import Iterator
from typing import Any

from pidexd.core.formats.sarif import items_at, location_of, number_at, text_at, value_at
from pidexd.findings.claim import PATH_LIMIT, TEXT_LIMIT, TITLE_LIMIT, brief
from pidexd.findings.claim import clip_quote as clip
from pidexd.records.finding import Severity
from pidexd.records.reading import Claim, Quote

_LEVELS: dict[str, Severity] = {"error": "high", "warning": "medium", "note": "low", "none": "info"}
_SCORES: tuple[tuple[float, Severity], ...] = (
    (9, "critical"),
    (7, "high"),
    (4, "medium"),
    (0.1, "low"),
)


def read_sarif(log: Any, source: str) -> Iterator[Claim]:
    return (claim for _, claim in reported_results(log, source))


def reported_results(log: Any, source: str) -> Iterator[tuple[Any, Claim]]:
    """Each result that is neither suppressed nor a pass, with the claim that it makes."""
    for run in items_at(log, "runs"):
        tools = [value_at(run, "tool", "driver"), *items_at(run, "tool", "extensions")]
        rules = {text_at(rule, "id"): rule for tool in tools for rule in items_at(tool, "rules")}
        for result in items_at(run, "results"):
            if _is_reported(result):
                rule = rules.get(text_at(result, "ruleId") or text_at(result, "rule", "id"))
                rule = rule or value_at(tools[0], "rules", number_at(result, "ruleIndex"))
                yield result, _claim(result, rule, run, source)


def _is_reported(result: Any) -> bool:
    statuses = [text_at(entry, "status") for entry in items_at(result, "suppressions")]
    return (
        isinstance(value_at(result, "message"), dict)
        and text_at(result, "kind") not in ("pass", "notApplicable")
        and text_at(result, "baselineState") != "absent"
        and not any(status in ("", "accepted") for status in statuses)
    )


def _severity(result: Any, rule: Any) -> Severity:
    if text_at(result, "kind") not in ("", "fail"):
        return "info"
    score = text_at(rule, "properties", "security-severity")
    if re.fullmatch(r"[0-9]{1,2}(?:\.[0-9]+)?", score):
        return next((severity for floor, severity in _SCORES if float(score) >= floor), "info")
    level = text_at(result, "level") or text_at(rule, "defaultConfiguration", "level")
    return _LEVELS.get(level.strip().lower(), "medium")


def _message(result: Any, rule: Any) -> str:
    text = text_at(result, "message", "text") or text_at(result, "message", "markdown")
    text = text or text_at(rule, "messageStrings", text_at(result, "message", "id"), "text")
    return re.sub(
        r"\{([0-9]{1,2})\}",
        lambda slot: text_at(result, "message", "arguments", int(slot[1]))[:100] or slot[0],
        text[:TEXT_LIMIT] or text_at(rule, "shortDescription", "text"),
    )


def _claim(result: Any, rule: Any, run: Any, source: str) -> Claim:
    location = value_at(result, "locations", 0, "physicalLocation")
    file, line, end_line = location_of(result, run)
    rule_id = brief(text_at(result, "ruleId") or text_at(rule, "id"), TITLE_LIMIT)
    message = _message(result, rule)
    # Semgrep's ids are long dotted paths.
    name = rule_id.rpartition(".")[2] if rule_id and len(rule_id) > 30 else rule_id
    title = f"{name}: {message}" if name else message
    snippet = clip(text_at(location, "region", "snippet", "text"))
    return Claim(
        severity=_severity(result, rule),
        title=brief(title, TITLE_LIMIT) or "Untitled finding",
        file=file and file[:PATH_LIMIT],
        line=line,
        end_line=end_line,
        risk=brief(message) if len(title) > TITLE_LIMIT else None,
        evidence=snippet or None,
        fix=brief(text_at(result, "fixes", 0, "description", "text")),
        sources=[source],
        quotes=(Quote(snippet),) if snippet else (),
        located_by_tool=True,
        rule=rule_id,
    )
