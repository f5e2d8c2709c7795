"""The lines that findings point to, from the run's pinned subject."""

from typing import Any

import anyio.to_thread

from pidexd.config.places import Places
from pidexd.core.errors import PidexdError
from pidexd.core.redact import PRIVATE_KEY, redact_code
from pidexd.core.text import decode, printable, shorten
from pidexd.findings.check.texts import NumberedLines, Text
from pidexd.findings.check.verify import find_hits, has_evidence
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
        paths -= await pin.without_content(paths)
        files = await pin.read(paths, _LARGEST_FILE)
        old_files = await pin.read_base(paths, _LARGEST_FILE)
    except PidexdError:
        return {}
    return await anyio.to_thread.run_sync(_excerpts, placed, files, old_files)


def _excerpts(
    findings: list[Finding], files: dict[str, bytes], old_files: dict[str, bytes]
) -> dict[str, dict[str, Any]]:
    texts = [Text(path, "file", _lines(data)) for path, data in files.items()]
    texts += [Text(path, "old", _lines(data)) for path, data in old_files.items()]
    excerpts = {}
    for finding in findings:
        if text := next((text for text in texts if _is_cited(text, finding)), None):
            line = finding.line or 0
            first = max(1, line - _LINES_AROUND)
            last = min(max(line, finding.end_line or 0) + _LINES_AROUND, first + _MOST_LINES)
            lines = (text.lines[n] for n in range(first, last + 1) if n in text.lines)
            shown = (shorten(redact_code(printable(line)), _LONGEST_LINE) for line in lines)
            excerpts[finding.fingerprint] = {
                "first": first,
                "text": "\n".join(shown),
                "removed": text.kind == "old",
            }
    return excerpts


def _is_cited(text: Text, finding: Finding) -> bool:
    """Whether the finding's line numbers are of this side of its file.

    They are of the old side if it quotes removed lines, and of neither if it is from an earlier
    round and its code is gone.
    """
    line = finding.line or 0
    if text.path != finding.file or line not in text.lines:
        return False
    if not (finding.evidence and has_evidence(finding)):
        return text.kind == "file" and not any(report.earlier for report in finding.reports)
    hits = find_hits(finding.evidence, [text], line)
    return any(hit.match.distance(line, finding.end_line or line) == 0 for hit in hits)


def _lines(data: bytes) -> NumberedLines:
    """A private key is hidden here, since an excerpt may lack the line by which it is known."""
    text = PRIVATE_KEY.sub(lambda key: "[private key]" + "\n" * key[0].count("\n"), decode(data))
    return NumberedLines(text)
