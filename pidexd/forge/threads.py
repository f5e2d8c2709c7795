"""The thread of each finding: where it goes, what it says, and when it is edited."""

import re
from collections.abc import Mapping, Sequence

from pidexd.core.text import printable, shorten
from pidexd.findings.check.texts import Text
from pidexd.findings.check.verify import find_hits
from pidexd.findings.export import markdown
from pidexd.findings.export.replacements import as_one_replacement
from pidexd.findings.export.table import describe_state, fence_for
from pidexd.forge.base import Comment, Forge, NewThread, ThreadEdit
from pidexd.forge.memory import MARKER
from pidexd.records.finding import Finding
from pidexd.records.run import Run
from pidexd.source.patches import FileChange, parse_diff

_THREAD = f"{MARKER}thread "
_LONGEST_CARD = 45_000
_LONGEST_SUGGESTION = 10_000
# A line that a forge or a bot could take as an order, or a secret that was masked in the patch.
_UNFIT_TO_SUGGEST = r"(?m)^\s*/\w|\[redacted\]|\[private key\]|…"


def match_threads(findings: Sequence[Finding], ours: Sequence[Comment]) -> dict[str, Comment]:
    """The thread that each finding has, by its fingerprint. That changes when its code does."""
    named = {
        comment.body.removeprefix(_THREAD).partition(" ")[0]: comment
        for comment in reversed(ours)
        if comment.thread and comment.body.startswith(_THREAD)
    }
    matched = {f.fingerprint: named.pop(f.fingerprint) for f in findings if f.fingerprint in named}
    for finding in findings:
        if finding.fingerprint not in matched and finding.repeats in named:
            matched[finding.fingerprint] = named.pop(finding.repeats)
    return matched


def stopping_fingerprints(ours: Sequence[Comment]) -> set[str]:
    """Those of the findings whose threads say that they stop the pull request."""
    threads = (c.body for c in ours if c.thread and c.body.startswith(_THREAD))
    markers = (body.removeprefix(_THREAD).partition(" -->")[0].split(" ") for body in threads)
    return {facts[0] for facts in markers if facts[-1] == "true"}


def edit_of(run: Run, finding: Finding, comment: Comment) -> ThreadEdit | None:
    """A thread is left alone until something in its marker changes."""
    if comment.body.startswith(_marker(finding)):
        return None
    # The code may have moved since the thread was placed, so an edit makes no suggestion.
    return ThreadEdit(comment, _body(run, finding), resolved=not finding.is_open)


def new_thread(
    run: Run, finding: Finding, changes: Mapping[str, FileChange], forge: Forge
) -> NewThread | None:
    """None if the forge's diff shows none of the finding's lines."""
    change = changes.get(finding.file or "")
    if not (change and finding.line):
        return None
    if finding.removal_line:
        shown = _removed_lines(finding, change)
    else:
        last = finding.end_line or finding.line
        shown = [number for number in change.new.lines if finding.line <= number <= last]
    if not shown:
        return None
    if suggestion := _suggestion(finding, change, forge):
        first, last, block = suggestion
        return NewThread(change, first, last, _body(run, finding, block))
    if shown[-1] - shown[0] >= len(shown):
        # A thread cannot span two hunks.
        del shown[1:]
    return NewThread(change, shown[0], shown[-1], _body(run, finding), bool(finding.removal_line))


def _removed_lines(finding: Finding, change: FileChange) -> list[int]:
    """They are found by the quote, since the forge's diff may start at another commit."""
    old = Text(change.path, "old", change.old.lines, change.old.changed)
    quoted = (
        [number for number in range(match.first, match.last + 1) if number in old.removed]
        for _, match in find_hits(finding.evidence or "", [old], finding.line)
    )
    return min(filter(None, quoted), key=lambda n: abs(n[0] - (finding.line or 0)), default=[])


def _suggestion(finding: Finding, change: FileChange, forge: Forge) -> tuple[int, int, str] | None:
    """The lines that the proven patch replaces, and its block, if a click applies just that."""
    replacement = as_one_replacement(finding)
    if not (replacement and finding.proof and finding.file):
        return None
    text, numbers = replacement.text, range(replacement.first, replacement.stop)
    patched = parse_diff(finding.proof.patch or "")[finding.file]
    tag = forge.suggestion_tag(len(numbers))
    if not tag or any(change.new.lines.get(n) != patched.old.lines[n] for n in numbers):
        return None
    if re.search(_UNFIT_TO_SUGGEST, text) or text != printable(text)[:_LONGEST_SUGGESTION]:
        return None
    fence = fence_for(text)
    return numbers[0], numbers[-1], f"{fence}{tag}\n{text}{fence}"


def _marker(finding: Finding) -> str:
    facts = [finding.fingerprint, finding.state]
    if finding.is_open:
        facts += [finding.severity, finding.proof_status, str(finding.blocking).lower()]
    return f"{_THREAD}{' '.join(facts)} -->"


def _body(run: Run, finding: Finding, suggestion: str = "") -> str:
    card = shorten(markdown.card(run, finding), _LONGEST_CARD)
    if finding.is_open:
        hint = f"<sub>If it is wrong, say `/pidexd dismiss {finding.fingerprint} REASON`.</sub>"
        parts = [card, suggestion, hint]
    else:
        state = f"**Closed:** {markdown.escape(describe_state(finding))}"
        parts = [state, markdown.folded("What was found", card)]
    return f"{_marker(finding)}\n" + "\n\n".join(filter(None, parts))
