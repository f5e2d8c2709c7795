"""A run as a tool's result: its gate first, and a text that no client has to cut."""

import json
from typing import Any

from pidexd.core.text import shorten
from pidexd.findings.export.formats import render
from pidexd.findings.export.summary import headline
from pidexd.records.run import Run

Json = dict[str, Any]

# Pi cuts the middle out of a text of more than 20 KB.
_ROOM_BYTES = 16_000
_FIRST = ("gate", "state", "reviewed", "run_id")
# Each step keeps this many items of a list, and this many characters of a text.
_STEPS = ((20, 1000), (10, 400), (5, 300), (3, 200), (1, 100))


def run_result(stored: Json, report_format: str | None = None) -> Json:
    run = Run.model_validate(stored)
    result: Json = {name: stored[name] for name in _FIRST}
    result["summary"] = headline(run)
    if run.state != "finished":
        result["next"] = "Call wait_for_run with this run_id until its state is `finished`."
    if report_format:
        result["report"] = render(run, report_format)
    return result | stored


def as_text(result: Json, *, full: bool) -> str:
    """The result as JSON. A long run keeps its fields, with fewer items and shorter texts."""
    text = _dump(result)
    if full or "findings" not in result or len(text.encode()) <= _ROOM_BYTES:
        return text
    if "report" in result:
        return _dump({name: result[name] for name in (*_FIRST, "summary", "report")})
    run = Run.model_validate(result)
    ranked = zip(run.findings, result["findings"], strict=True)
    findings = [item for _, item in sorted(ranked, key=lambda pair: not pair[0].is_open)]
    notice = (
        f"Long lists and texts are cut; the run has {len(findings)} findings. "
        'Call get_run with format "agent" for the open ones, or with full: true for everything.'
    )
    head = {name: result[name] for name in (*_FIRST, "summary")} | {"shortened": notice}
    for items, characters in _STEPS:
        text = _dump(head | _cut(result | {"findings": findings}, items, characters))
        if len(text.encode()) <= _ROOM_BYTES:
            break
    return text


def _dump(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _cut(value: Any, items: int, characters: int) -> Any:
    if isinstance(value, str):
        return shorten(value, characters)
    if isinstance(value, list):
        return [_cut(item, items, characters) for item in value[:items]]
    if isinstance(value, dict):
        return {key: _cut(item, items, characters) for key, item in value.items()}
    return value
