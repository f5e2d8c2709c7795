"""Findings that a reviewer wrote as JSON."""

import json
import re
from typing import Any

from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import parse_json
from pidexd.findings.read.draft import Draft, draft_from_fields
from pidexd.findings.read.labels import field_named
from pidexd.findings.severity import WORDS, severity_in

_LIST_KEYS = ("findings", "issues", "problems", "comments", "results")
_OPENING = re.compile(r"^(?:\{|\[\s{0,200}[{\]])", re.MULTILINE)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.?)*+"?)|,(?=\s{0,200}[\]}])', re.DOTALL)
_LONGEST_PREAMBLE = 2000


def leading_json(text: str) -> tuple[Any, str]:
    """The JSON value that a text opens with, and the text around it. None if there is none."""
    text = text.lstrip()
    opening = _OPENING.search(text, 0, _LONGEST_PREAMBLE)
    if not opening:
        return None, text
    # Models leave trailing commas, and line breaks inside strings.
    rest = _STRING_OR_LAST_COMMA.sub(r"\1", text[opening.start() :])
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(rest)
        # Our own parser refuses what is nested too deeply, and mends what could not be stored.
        return parse_json(json.dumps(value), "artifact"), text[: opening.start()] + rest[end:]
    except (ValueError, RecursionError, ConfigError):
        return None, text


def drafts_from_json(value: Any) -> list[Draft] | None:
    """None unless the value is a list of findings, or holds one."""
    if isinstance(value, list):
        read = [_draft(item) for item in value if isinstance(item, dict)]
        return [draft for draft in read if draft] or (None if value else [])
    if not isinstance(value, dict):
        return None
    groups = {
        key.lower(): drafts
        for key, items in value.items()
        if (key.lower() in _LIST_KEYS or key.lower() in WORDS) and isinstance(items, list | dict)
        if (drafts := drafts_from_json(items)) is not None
    }
    for key, drafts in groups.items():
        for draft in drafts:
            draft.implied = draft.implied or severity_in(key)
    if groups:
        return [draft for drafts in groups.values() for draft in drafts]
    single = _draft(value)
    return [single] if single and single.own_severity else None


def _draft(item: dict[str, Any]) -> Draft | None:
    fields: dict[str, str] = {}
    for key, value in item.items():
        name = field_named(key)
        if name == "file" and isinstance(value, dict):
            for inner, part in value.items():
                fields.setdefault(field_named(inner) or "other", _text(part, "-"))
        elif name == "proof" and isinstance(value, dict):
            fields |= {"proof": str(value.get("script", "")), "patch": str(value.get("patch", ""))}
        elif name and value is not None:
            fields.setdefault(name, _text(value, "-" if name == "line" else "\n"))
    if fields.get("severity", "").isdigit():
        fields["severity"] = "p" + fields["severity"]
    draft = draft_from_fields(fields)
    if not draft.wording and draft.own_severity and draft.get("evidence"):
        draft.fields["title"] = "Untitled finding"
    return draft if draft.wording and draft.get("severity", "file", "evidence") else None


def _text(value: Any, separator: str) -> str:
    if isinstance(value, dict):
        value = list(value.values())
    return separator.join(map(str, value)) if isinstance(value, list) else str(value)
