"""Follow an earlier finding's quoted code into a later subject."""

import posixpath
from collections.abc import Mapping, Sequence

from pidexd.core.redact import redact
from pidexd.findings.check.texts import NumberedLines, Text, Texts
from pidexd.findings.check.verify import Hit, find_hits, has_evidence
from pidexd.findings.merge.fingerprints import HALF, digest, place_half
from pidexd.records.finding import Finding
from pidexd.source.patches import as_text

_ONLY_IN_REMOVED_LINES = digest(0, True)
_MOST_TWINS = 50


def code_digest(finding: Finding, texts: Texts) -> str:
    """What `relocated` will compare in a later round."""
    cited = texts.cited_as(finding.file) if finding.file else []
    return _digest_of_hits(find_hits(finding.evidence or "", cited, None))


def content_of(finding: Finding, texts: Texts) -> str | None:
    """The text of the finding's file or plan, if the subject has it."""
    path = finding.file or ""
    return texts.sources.files.get(path, texts.sources.documents.get(path))


def is_file_as_seen(finding: Finding, files: Mapping[str, bytes]) -> bool:
    """Whether its file is just what it was when a reviewer last said that the finding holds."""
    data = files.get(finding.file or "")
    if data is None or finding.sighting is None:
        return False
    return digest(as_text(data)) == finding.sighting.file_digest


def find_in_place(
    finding: Finding, files: Mapping[str, bytes], names: Sequence[str | None] = ()
) -> Hit | None:
    """Its quote in its file, at the place for which its fingerprint stands.

    `names` are the paths by which the file may have been known when the fingerprint was made.
    """
    path = finding.file or ""
    text = Text(path, "file", NumberedLines(as_text(files.get(path, b"")) or ""))
    for hit in find_hits(finding.evidence or "", [text], None):
        places = (place_half(name, text.lines, hit.match.first) for name in names or [path])
        if finding.fingerprint[:HALF] in places:
            return hit
    return None


def is_outside(path: str | None) -> bool:
    """Whether it lies beyond the project, where the project's lanes do not look."""
    return f"{path}/".startswith("../")


def path_in(folder: str, path: str, start: str) -> str:
    """A path that begins at one folder of the repository, as another folder names it."""
    if start == folder or posixpath.isabs(path):
        return path
    return posixpath.relpath(f"/{start}{path}", f"/{folder}")


def was_read(finding: Finding) -> bool:
    """Whether its file was once read from a pin. A lane may cite any path."""
    return has_evidence(finding) or bool(finding.sighting and finding.sighting.file_digest)


def holds_quote(finding: Finding, content: str | None) -> bool:
    """Whether a text has the finding's quote, which is stored with its secrets masked."""
    if not (finding.evidence and content):
        return False
    # Earlier releases stored a quote without the text that only looks like a secret.
    for look_alikes in (False, True):
        dense, quote = (_dense(text, look_alikes) for text in (content, finding.evidence))
        if all(piece in dense for piece in quote.split("[redacted]")):
            return True
    return False


def relocated(old: Finding, texts: Texts) -> Finding | None:
    """An earlier finding at its present place, or None if its quoted code is gone.

    One whose quote was never found follows its file. One whose file cannot be read stays.
    """
    if not old.file or texts.why_unread(old.file):
        return old
    if not (old.evidence and has_evidence(old)):
        renamed = (item.path for item in texts.changes.values() if item.renamed_from == old.file)
        return old.model_copy(update={"file": next(renamed, old.file)})
    cited = texts.cited_as(old.file)
    if not any(text.kind in ("file", "document") for text in cited):
        # Its file may have been renamed.
        cited = [*cited, *texts.at(texts.changes)]
    line = old.line or 0
    hits = find_hits(old.evidence, cited, line)
    present = [hit for hit in hits if hit.text.kind != "old"]
    if old.code_digest == _ONLY_IN_REMOVED_LINES and present:
        # It was about removed lines, so it is mended when they are back.
        return None
    removed = [hit for hit in hits if hit.text.kind == "old" and hit.text.path == old.file]
    if old.removal_line and removed:
        return _moved(old, _nearest(removed, line), texts)
    if old.code_digest == _ONLY_IN_REMOVED_LINES:
        return old
    if not present:
        return old if holds_quote(old, content_of(old, texts)) else _in_another_file(old, texts)
    same = [hit for hit in present if _is_in_its_function(old, hit, texts)]
    if not same and not _has_lost_a_twin(old, cited):
        same = present
    if not same:
        return None
    return _moved(old, _nearest(same, line), texts)


def _in_another_file(old: Finding, texts: Texts) -> Finding | None:
    """The finding in the file to which the change has moved its function, if there is one."""
    for hit in find_hits(old.evidence or "", texts.at(texts.changes), None):
        is_added = hit.text.kind != "old" and texts.in_change(hit.text, hit.match.first, None)
        if is_added and _is_in_its_function(old, hit, texts):
            return _moved(old, hit, texts)
    return None


def _is_in_its_function(old: Finding, hit: Hit, texts: Texts) -> bool:
    """Each of its names counts, since one that it got after its code had moved holds no place."""
    here, lines, line = texts.sources.prefix, hit.text.lines, hit.match.first
    return any(
        place_half(path_in(folder, old.file or "", here), lines, line) == name[:HALF]
        for folder, name in old.names(here)
    )


def _nearest(hits: Sequence[Hit], line: int) -> Hit:
    return min(hits, key=lambda hit: abs(hit.match.first - line))


def _has_lost_a_twin(old: Finding, cited: Sequence[Text]) -> bool:
    """Whether the quote stood in more places before, so that those left are not the finding's."""
    hits = find_hits(old.evidence or "", cited, None)
    present = sum(hit.text.kind != "old" for hit in hits)
    return old.code_digest in [digest(present + more, False) for more in range(1, _MOST_TWINS)]


def _digest_of_hits(hits: Sequence[Hit]) -> str:
    """The count tells a quote that moved from one that was mended while its twin stayed."""
    present = sum(hit.text.kind != "old" for hit in hits)
    return digest(present, not present and bool(hits))


def _dense(text: str, look_alikes: bool = False) -> str:
    return "".join(redact(text, look_alikes=look_alikes).split())


def _moved(old: Finding, hit: Hit, texts: Texts) -> Finding:
    """The finding at the hit. It keeps its lines if they still hold the quote."""
    text, line = hit.text, hit.match.first
    moved = old.model_copy(update={"removal_line": texts.removal_line(text, line)})
    if text.path != old.file or hit.match.distance(old.line or 0, old.end_line or old.line or 0):
        moved.file, moved.line = text.path, line
        moved.end_line = line + old.end_line - old.line if old.line and old.end_line else None
    return moved
