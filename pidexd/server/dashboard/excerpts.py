"""The lines that findings point to, from the run's pinned subject."""

from typing import Any

import anyio.to_thread

from pidexd.config.places import Places
from pidexd.core.errors import PidexdError
from pidexd.core.redact import PRIVATE_KEY, redact
from pidexd.core.text import decode, printable, shorten
from pidexd.records.finding import Finding
from pidexd.records.run import Run
from pidexd.review.subject.pinning import open_pin

_LARGEST_FILE = 2 * 1024 * 1024
_MOST_FINDINGS = 100
_LINES_AROUND = 2
_MOST_LINES = 30
_LONGEST_LINE = 400


async def read_excerpts(run: Run, places: Places) -> dict[str, dict[str, Any]]:
    """By fingerprint. A finding has none once the subject is pruned, and then shows its quote."""
    placed = [finding for finding in run.findings if finding.file and finding.line]
    placed = placed[:_MOST_FINDINGS]
    if not placed or not (pin := await open_pin(places, run)):
        return {}
    paths = {str(finding.file) for finding in placed}
    try:
        files = await pin.read(paths - await pin.without_content(paths), _LARGEST_FILE)
    except PidexdError:
        return {}
    return await anyio.to_thread.run_sync(_excerpts, placed, files)


def _excerpts(findings: list[Finding], files: dict[str, bytes]) -> dict[str, dict[str, Any]]:
    lines_of = {path: _lines(data) for path, data in files.items()}
    excerpts = {}
    for finding in findings:
        lines, line = lines_of.get(str(finding.file), []), finding.line or 0
        if not 0 < line <= len(lines):
            continue
        first = max(1, line - _LINES_AROUND)
        last = min(max(line, finding.end_line or 0) + _LINES_AROUND, first + _MOST_LINES)
        shown = (
            shorten(redact(printable(text)), _LONGEST_LINE) for text in lines[first - 1 : last]
        )
        excerpts[finding.fingerprint] = {"first": first, "text": "\n".join(shown)}
    return excerpts


def _lines(data: bytes) -> list[str]:
    """A private key is hidden here, since an excerpt may lack the line by which it is known."""
    text = PRIVATE_KEY.sub(lambda key: "[private key]" + "\n" * key[0].count("\n"), decode(data))
    return text.removesuffix("\n").split("\n")
