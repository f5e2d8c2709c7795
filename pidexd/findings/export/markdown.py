"""A run as a pull-request comment, in which no text of a lane's can act as markup."""

import re
from collections.abc import Collection

from pidexd.core.text import count, one_line
from pidexd.findings.export import summary
from pidexd.findings.export.table import WORKED_BEFORE, code_block, describe_state, is_regression
from pidexd.records.finding import Finding, Proof
from pidexd.records.run import Run

# GitHub refuses a comment of more than 65,536 characters.
_ROOM_FOR_FINDINGS = 40_000
_ROOM_FOR_A_LIST = 6_000
_OUTPUT_LINES = 8
_CODE_SPAN = re.compile(r"`([^`]+)`")
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$!#{}]")
# Code hosts find mentions, references and addresses after they have undone the escapes.
_REFERENCE = re.compile(r"[@#!%&~$^:](?=\S)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)
_WORD_JOINER = "\u2060"


def escape(text: str) -> str:
    """One line of plain text. Code spans stay, since nothing inside one has a meaning."""
    parts = _CODE_SPAN.split(one_line(text, 2000))
    for index in range(0, len(parts), 2):
        broken = _REFERENCE.sub(rf"\g<0>{_WORD_JOINER}", parts[index])
        # Two spans that touched would read as a longer run of backticks.
        parts[index] = _MARKUP.sub(r"\\\g<0>", broken).replace("\\`", "'") or _WORD_JOINER
    return "`".join(parts).strip(_WORD_JOINER)


def to_markdown(run: Run, commit: str | None = None, in_threads: Collection[str] = ()) -> str:
    """The findings whose fingerprints are `in_threads` are shown there, and take one line here."""
    label, _, reason = summary.headline(run).partition(": ")
    title = f"{label} at {commit[:10]}" if commit else label
    parts = [f"## pidexd: {title}", f"**Why:** {escape(reason)}"]
    if subject := summary.reviewed_subject(run):
        parts.append(f"**Subject:** {escape(subject)}")
    if caveats := summary.caveats(run):
        items = [f"- **Warning:** {escape(caveat)}" for caveat in caveats]
        parts.append("\n".join(_fitting(items, _ROOM_FOR_A_LIST, "warning")))
    findings = summary.open_findings(run)
    brief = [_in_brief(run, finding) for finding in findings if finding.fingerprint in in_threads]
    listed = "\n".join(_fitting(brief, _ROOM_FOR_FINDINGS // 2, "finding"))
    cards = [card(run, finding) for finding in findings if finding.fingerprint not in in_threads]
    parts += filter(None, [listed, *_fitting(cards, _ROOM_FOR_FINDINGS - len(listed), "finding")])
    others = [
        f"- **{finding.severity}** {escape(finding.title)}: {escape(describe_state(finding))}"
        for finding in summary.other_findings(run)
    ]
    if others:
        listed = "\n".join(_fitting(others, _ROOM_FOR_A_LIST, "finding"))
        parts.append(folded(f"{count(len(others), 'finding')} cleared, or elsewhere", listed))
    if notes := [f"- **{escape(name)}:** {escape(text)}" for name, text in summary.notes(run)]:
        parts.append(folded("Notes", "\n".join(_fitting(notes, _ROOM_FOR_A_LIST, "note"))))
    parts.append(f"<sub>Run {run.run_id}</sub>")
    return "\n\n".join(parts) + "\n"


def _where(run: Run, finding: Finding) -> str:
    cited = summary.cited_location(run, finding)
    if cited is None:
        return ""
    place = f"{cited.path}:{cited.line}" if finding.line else cited.path
    return escape(f"`{place.replace('`', '´')}`")


def _in_brief(run: Run, finding: Finding) -> str:
    facts = [_where(run, finding), describe_state(finding), f"`{finding.fingerprint}`"]
    if finding.proof_status == "proven":
        facts.insert(1, "proven")
    return f"- **{finding.severity}** {escape(finding.title)} · {' · '.join(filter(None, facts))}"


def card(run: Run, finding: Finding) -> str:
    facts = [f"**{label}:** {escape(text)}" for label, text in summary.in_full(finding)]
    if where := _where(run, finding):
        facts.insert(0, f"**Where:** {where}")
    facts.append(f"**Id:** `{finding.fingerprint}`")
    parts = [f"### {finding.severity.capitalize()}: {escape(finding.title)}"]
    if is_regression(finding):
        parts.append(f"**{WORKED_BEFORE.capitalize()}.**")
    if finding.evidence:
        parts.append(code_block(finding.evidence))
    parts.append("\n".join(f"- {fact}" for fact in facts))
    if finding.proof and finding.proof_status == "proven":
        parts.append(folded("Proof and patch", proof_blocks(finding.proof)))
    return "\n\n".join(parts)


def proof_blocks(proof: Proof) -> str:
    blocks = (
        ("This fails:", proof.script, "sh"),
        ("It prints:", "\n".join((proof.before or "").splitlines()[-_OUTPUT_LINES:]), ""),
        ("It passes with:", proof.patch, "diff"),
    )
    return "\n\n".join(
        f"{title}\n\n{code_block(text, language)}" for title, text, language in blocks if text
    )


def folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _fitting(items: list[str], room: int, noun: str) -> list[str]:
    for index, item in enumerate(items):
        room -= len(item) + 2
        if room < 0:
            return [*items[:index], f"- And {count(len(items) - index, f'more {noun}')}."]
    return items
