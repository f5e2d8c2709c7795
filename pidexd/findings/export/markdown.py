"""A run as a pull-request comment, in which no text of a lane's can act as markup."""

import re
import textwrap

from pidexd.core.text import count, one_line, printable
from pidexd.findings.export import summary
from pidexd.records.finding import Finding, Proof
from pidexd.records.run import Run

# GitHub refuses a comment of more than 65,536 characters.
_ROOM_FOR_FINDINGS = 40_000
_ROOM_FOR_A_LIST = 6_000
_MOST_LINES = 30
_OUTPUT_LINES = 8
_LONGEST_LINE = 200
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


def code_block(text: str, language: str = "") -> str:
    """Inside a block quote, so that no line starts with what a bot takes as an order."""
    lines = [line[:_LONGEST_LINE] for line in textwrap.dedent(printable(text)).splitlines()]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = ["…"]
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "\n".join(lines)))])
    return "\n".join(f"> {line}" for line in (fence + language, *lines, fence))


def to_markdown(run: Run) -> str:
    label, _, reason = summary.headline(run).partition(": ")
    parts = [f"## pidexd: {label}", f"**Why:** {escape(reason)}"]
    if subject := summary.reviewed_subject(run):
        parts.append(f"**Subject:** {escape(subject)}")
    if caveats := summary.caveats(run):
        items = [f"- **Warning:** {escape(caveat)}" for caveat in caveats]
        parts.append("\n".join(_fitting(items, _ROOM_FOR_A_LIST, "warning")))
    cards = [_card(run, finding) for finding in summary.open_findings(run)]
    parts += _fitting(cards, _ROOM_FOR_FINDINGS, "finding")
    set_aside = [
        f"- **{finding.severity}** {escape(finding.title)}: {escape(reason)}"
        for finding in run.findings
        if (reason := summary.why_set_aside(finding) or "")
    ]
    gone = [f"- **{old.severity}** {escape(old.title)}" for old in run.gone_findings]
    for title, items in (("set aside", set_aside), ("gone since the last round", gone)):
        if items:
            listed = "\n".join(_fitting(items, _ROOM_FOR_A_LIST, "finding"))
            parts.append(_folded(f"{count(len(items), 'finding')} {title}", listed))
    parts.append(f"<sub>Run {run.run_id}</sub>")
    return "\n\n".join(parts) + "\n"


def _card(run: Run, finding: Finding) -> str:
    facts = [f"**{label}:** {escape(text)}" for label, text in summary.in_full(finding)]
    if cited := summary.cited_location(run, finding):
        place = f"{cited.path}:{cited.line}" if finding.line else cited.path
        facts.insert(0, "**Where:** " + escape(f"`{place.replace('`', '´')}`"))
    facts.append(f"**Id:** `{finding.fingerprint}`")
    parts = [f"### {finding.severity.capitalize()}: {escape(finding.title)}"]
    if finding.evidence:
        parts.append(code_block(finding.evidence))
    parts.append("\n".join(f"- {fact}" for fact in facts))
    if finding.proof and finding.proof_status == "proven":
        parts.append(_folded("Proof and patch", proof_blocks(finding.proof)))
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


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _fitting(items: list[str], room: int, noun: str) -> list[str]:
    for index, item in enumerate(items):
        room -= len(item) + 2
        if room < 0:
            return [*items[:index], f"- And {count(len(items) - index, f'more {noun}')}."]
    return items
