"""Read the form that lanes are asked for. It knows that form's marks, and no words."""

import re
import textwrap
from dataclasses import dataclass, field
from typing import Literal, cast

from pidexd.core.text import one_line
from pidexd.findings.read.blocks import Block, read_blocks
from pidexd.findings.read.draft import Draft
from pidexd.findings.read.proofs import LabelledCode
from pidexd.records.finding import SEVERITIES, Severity
from pidexd.records.reading import Statement

_NO_FINDINGS = "NO_FINDINGS"
_REQUIRED = ("file", "evidence")
# In Markdown, a line that starts with one of these does not go on with the paragraph above it.
_BLOCK_MARKS = ("#", "- ", "* ", "+ ", "1. ", "1) ", ">", "---")
_FINDING = re.compile(rf"### \[({'|'.join(SEVERITIES)})\] +(\S.*)", re.IGNORECASE)
_FIELD = re.compile(r"- (file|line|risk|evidence|fix|proof|patch):(.*)")
# A word that clears must stand alone, unlike that of "fixed only in part".
_ANSWER = re.compile(
    r"- `?([0-9a-f]{12})`?: (open\b|(?:fixed|withdrawn)(?= ?(?:[:.(—–-]|$)))[:.]?(.*)"
)


@dataclass
class Sections:
    """An answer, cut into the parts of the asked form and what is left over."""

    drafts: list[Draft] = field(default_factory=list)
    answers: dict[str, Statement] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    declares_none: bool = False
    has_stray_answer: bool = False
    # The lines that are no part of the form.
    rest: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def read_sections(text: str) -> Sections:
    """Cut an answer, less its ROUTING block, into findings, answers, notes and the rest."""
    reader = _Reader()
    for block in read_blocks(text):
        reader.take(block)
    found = reader.found
    for draft in found.drafts:
        _complete(draft, found.faults)
    if found.drafts and found.declares_none:
        found.faults.append(f"it has both findings and {_NO_FINDINGS}")
    if not (found.drafts or found.declares_none or found.answers):
        found.faults.append(f"it has neither a `### [severity] title` line nor {_NO_FINDINGS}")
        # A review in another form may well have its findings under such a heading.
        found.rest, found.notes = text.split("\n"), []
    return found


class _Reader:
    def __init__(self) -> None:
        self.found = Sections()
        self._section: Literal["top", "finding", "answers", "notes"] = "top"
        # The field, or the fingerprint of the answer, that a following line would continue.
        self._open: str | None = None
        self._in_paragraph = False

    def take(self, block: Block) -> None:
        line = block.raw
        # A finding with an unknown rating ends the notes, as one with a known rating does.
        ends_notes = ("# ", "## ") if self.found.declares_none else ("# ", "## ", "### [")
        if self._opens_section(line):
            self._open = None
        elif self._section == "notes" and not line.startswith(ends_notes):
            self.found.notes.append(line)
        elif not line:
            self.found.rest.append(line)
        elif self._section == "finding" and self._takes_field(block):
            pass
        elif self._section == "answers":
            self._take_answer(line)
        else:
            self._section = "top"
            self.found.declares_none |= line.lstrip("*`").startswith(_NO_FINDINGS)
            self.found.rest.append(line)
        self._in_paragraph = bool(line) and block.code is None

    def _opens_section(self, line: str) -> bool:
        # Notes that follow NO_FINDINGS may describe what was suspected, in any layout.
        # So may any notes, in an indented line.
        is_remark = self._section == "notes" and (self.found.declares_none or line[:1].isspace())
        if (heading := _FINDING.fullmatch(line.lstrip())) and not is_remark:
            severity = cast(Severity, heading[1].lower())
            self.found.drafts.append(Draft(title=heading[2], stated=severity))
            self._section = "finding"
        elif line == "## Answers":
            self._section = "answers"
        elif line == "## Notes":
            self._section = "notes"
        elif line == "## Findings":
            self._section = "top"
        else:
            return False
        return True

    def _continues(self, line: str) -> bool:
        """Whether the line is indented under the open field, or is its text wrapped."""
        if line.startswith((" ", "\t")):
            return True
        if self._open in ("file", "line") and self.found.drafts[-1].get(self._open):
            return False
        return self._in_paragraph and not line.startswith(_BLOCK_MARKS)

    def _takes_field(self, block: Block) -> bool:
        draft = self.found.drafts[-1]
        if block.code is not None and self._open == "evidence":
            draft.add_block(textwrap.dedent(block.code), "source")
        elif block.code is not None and self._open in ("proof", "patch", "fix"):
            draft.listings.append(LabelledCode(self._open, block.code, block.info.lower()))
        elif block.code is not None:
            draft.add("risk", block.code)
        elif labelled := _FIELD.fullmatch(block.raw):
            self._open = labelled[1]
            draft.add(labelled[1], labelled[2].strip())
        elif self._open and self._continues(block.raw):
            draft.add(self._open, block.raw.strip())
        else:
            # What a finding says in other ways is its own, up to the next heading.
            is_own = not block.raw.startswith("#")
            if is_own:
                self.found.faults.append(f'"{one_line(block.raw, 60)}" is no field of a finding')
                draft.add("body", block.raw)
                self.found.rest.append(block.raw)
            self._open = None
            return is_own
        return True

    def _take_answer(self, line: str) -> None:
        answers = self.found.answers
        if answer := _ANSWER.fullmatch(line):
            word = cast(Literal["open", "fixed", "withdrawn"], answer[2])
            self._open = answer[1]
            if answers.get(answer[1]) != Statement("open"):
                answers[answer[1]] = Statement(word, answer[3].strip() * (word != "open"))
        elif self._open and self._continues(line):
            said = answers[self._open]
            if said.word != "open":
                answers[self._open] = Statement(said.word, f"{said.reason} {line.strip()}".strip())
        else:
            self.found.faults.append(f'"{one_line(line, 60)}" is no answer in the asked form')
            self.found.has_stray_answer = True
            self.found.rest.append(line)


def _complete(draft: Draft, faults: list[str]) -> None:
    """Take a lone code span as the quote, and note the fields that the finding lacks."""
    value = draft.get("evidence")
    marks = "`" * (len(value) - len(value.lstrip("`")))
    quote = value.removeprefix(marks).removesuffix(marks)
    if marks and value.endswith(marks) and marks not in quote:
        draft.add_block(quote.strip(), "source")
        del draft.fields["evidence"]
    for name in _REQUIRED:
        if not draft.get(name) and not (name == "evidence" and draft.blocks):
            faults.append(f'"{one_line(draft.title, 60)}" has no `- {name}:` field')
