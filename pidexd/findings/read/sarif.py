"""Results that a linter or scanner wrote as SARIF 2.1.0. Any part may be missing or misshapen."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from pidexd.findings.claim import PATH_LIMIT, TEXT_LIMIT, TITLE_LIMIT, Claim, Quote, brief
from pidexd.findings.claim import clip_quote as clip
from pidexd.records.finding import Severity

_LEVELS: dict[str, Severity] = {"error": "high", "warning": "medium", "note": "low", "none": "info"}
_SCORES: tuple[tuple[float, Severity], ...] = (
    (9, "critical"),
    (7, "high"),
    (4, "medium"),
    (0.1, "low"),
)


def _at(value: Any, *path: str | int | None) -> Any:
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and 0 <= step < len(value):
            value = value[step]
        else:
            return None
    return value


def _text(value: Any, *path: str | int | None) -> str:
    found = _at(value, *path)
    return found[: TEXT_LIMIT * 4] if isinstance(found, str) else ""


def _number(value: Any, *path: str) -> int | None:
    found = _at(value, *path)
    whole = isinstance(found, int | float | str) and re.fullmatch(
        r"([0-9]{1,9})(?:\.0)?", str(found)
    )
    return int(whole[1]) if whole else None


def _items(value: Any, *path: str) -> list[Any]:
    found = _at(value, *path)
    return found if isinstance(found, list) else []


def is_sarif(value: Any) -> bool:
    return isinstance(_at(value, "runs"), list) and ("version" in value or "$schema" in value)


def ran_to_the_end(log: Any) -> bool:
    """False when an empty log means that the tool failed, not that the code is clean."""
    runs = _items(log, "runs")
    return all(
        isinstance(_at(run, "results"), list)
        and all(
            _at(call, "executionSuccessful") is not False for call in _items(run, "invocations")
        )
        for run in runs
    )


def read_sarif(log: Any, source: str) -> Iterator[Claim]:
    for run in _items(log, "runs"):
        tools = [_at(run, "tool", "driver"), *_items(run, "tool", "extensions")]
        rules = {_text(rule, "id"): rule for tool in tools for rule in _items(tool, "rules")}
        for result in _items(run, "results"):
            if _is_reported(result):
                rule = rules.get(_text(result, "ruleId") or _text(result, "rule", "id"))
                rule = rule or _at(tools[0], "rules", _number(result, "ruleIndex"))
                yield _claim(result, rule, run, source)


def _is_reported(result: Any) -> bool:
    statuses = [_text(entry, "status") for entry in _items(result, "suppressions")]
    return (
        isinstance(_at(result, "message"), dict)
        and _text(result, "kind") not in ("pass", "notApplicable")
        and _text(result, "baselineState") != "absent"
        and not any(status in ("", "accepted") for status in statuses)
    )


def _severity(result: Any, rule: Any) -> Severity:
    if _text(result, "kind") not in ("", "fail"):
        return "info"
    score = _text(rule, "properties", "security-severity")
    if re.fullmatch(r"[0-9]{1,2}(?:\.[0-9]+)?", score):
        return next((severity for floor, severity in _SCORES if float(score) >= floor), "info")
    level = _text(result, "level") or _text(rule, "defaultConfiguration", "level")
    return _LEVELS.get(level.strip().lower(), "medium")


def _message(result: Any, rule: Any) -> str:
    text = _text(result, "message", "text") or _text(result, "message", "markdown")
    text = text or _text(rule, "messageStrings", _text(result, "message", "id"), "text")
    return re.sub(
        r"\{([0-9]{1,2})\}",
        lambda slot: _text(result, "message", "arguments", int(slot[1]))[:100] or slot[0],
        text[:TEXT_LIMIT] or _text(rule, "shortDescription", "text"),
    )


def _file(location: Any, run: Any) -> str | None:
    if not _text(location, "uri"):
        location = _at(run, "artifacts", _number(location, "index"), "location")
    uri = _text(location, "uri")
    if uri and not uri.startswith("file:"):
        base = _text(run, "originalUriBaseIds", _text(location, "uriBaseId"), "uri")
        uri = posixpath.join(base, uri)
    path = unquote(re.sub(r"^file:(?://[^/]*)?", "", uri))
    return path[:PATH_LIMIT] or None


def _claim(result: Any, rule: Any, run: Any, source: str) -> Claim:
    location = _at(result, "locations", 0, "physicalLocation")
    line = _number(location, "region", "startLine") or None
    end_line = _number(location, "region", "endLine") or 0
    if _number(location, "region", "endColumn") == 1:
        end_line -= 1  # The end is exclusive.
    rule_id = brief(_text(result, "ruleId") or _text(rule, "id"), TITLE_LIMIT)
    message = _message(result, rule)
    # Semgrep's ids are long dotted paths.
    name = rule_id.rpartition(".")[2] if rule_id and len(rule_id) > 30 else rule_id
    title = f"{name}: {message}" if name else message
    snippet = clip(_text(location, "region", "snippet", "text"))
    return Claim(
        severity=_severity(result, rule),
        title=brief(title, TITLE_LIMIT) or "Untitled finding",
        file=_file(_at(location, "artifactLocation"), run),
        line=line,
        end_line=end_line if line and end_line > line else None,
        risk=brief(message) if len(title) > TITLE_LIMIT else None,
        evidence=snippet or None,
        fix=brief(_text(result, "fixes", 0, "description", "text")),
        sources=[source],
        quotes=(Quote(snippet),) if snippet else (),
        located_by_tool=True,
        rule=rule_id,
    )
