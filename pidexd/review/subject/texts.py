"""The text of a subject. It is kept on disk, since a queued run must cost little memory."""

import json
import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pidexd.config.project_file import ProjectFile
from pidexd.core.formats.templates import Allowance, quoted
from pidexd.records.subject import Subject
from pidexd.review.project_rules import ProjectRules
from pidexd.review.subject.coverage import list_files
from pidexd.source.kinds import Kind
from pidexd.source.pin.changes import ChangedFile

_FILE = "texts.json"


@dataclass
class SubjectTexts:
    files: list[ChangedFile] = field(default_factory=list)
    # For each prompt, how many characters it quotes of each file's patch.
    parts: list[dict[str, int]] = field(default_factory=lambda: [{}])
    commit_messages: str = ""
    # The inputs that are text and no patch, by path.
    documents: dict[str, str] = field(default_factory=dict)
    # A patch among the inputs, if it fits in one prompt as it was written.
    given_patch: str = ""
    rules: ProjectRules = field(default_factory=ProjectRules)
    # Sections about the fix that a mended subject holds.
    remarks: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, folder: Path) -> "SubjectTexts":
        fields = json.loads((folder / _FILE).read_bytes())
        fields["files"] = [ChangedFile(**f | {"kind": Kind(f["kind"])}) for f in fields["files"]]
        rules = fields["rules"]
        fields["rules"] = ProjectRules(ProjectFile(**rules["file"]), rules["guidelines"])
        return cls(**fields)

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self), default=ProjectFile.model_dump))

    @property
    def diff(self) -> str:
        """For checking quotes. It names every changed file, and holds more than the prompts do."""
        return self.given_patch or "".join(
            file.patch or f"diff --git a/{file.path} b/{file.path}\n" for file in self.files
        )

    def describe(self, subject: Subject, allowance: Allowance, part: int | None) -> list[str]:
        """The sections of one part's prompt. With no part, of all of them, for the adjudicator."""
        sections = []
        if subject.kind in ("diff", "patch"):
            sections += self._describe_change(subject, allowance, part)
        elif subject.kind == "workspace":
            sections.append("There is no diff. Review the source in the working directory.")
        elif not subject.inputs:
            sections.append(
                "No plan was named. Find the newest plan under `agents.output/`, outside "
                "`parallel-agents/`. If there is none, say so, with the verdict BLOCKED."
            )
        sections += [
            allowance.quote(f"Input: {path}", text, rest="Read the rest from that file.")
            for path, text in self.documents.items()
        ]
        if others := [path for path in subject.inputs if path not in self.documents]:
            sections.append(quoted("Other inputs, all read-only", "\n".join(others)))
        return sections + self.remarks

    def _describe_change(
        self, subject: Subject, allowance: Allowance, part: int | None
    ) -> list[str]:
        sections, parts = [], self.parts
        if part is None:
            part, parts = 0, [sum(map(Counter, parts), Counter[str]())]
        if len(parts) > 1:
            sections.append(
                f"This is part {part + 1} of {len(parts)} of a large change. Review the files that "
                "are quoted here. The other parts are reviewed separately."
            )
        if self.commit_messages:
            sections.append(quoted("The commit messages, newest first", self.commit_messages))
        sections.append(quoted("Every changed file", list_files(self.files, parts, part)))
        shown = sorted((f for f in self.files if f.path in parts[part]), key=lambda f: f.kind)
        title, rest = _title_and_rest(subject)
        diffs = {title: ""}
        for file in shown:
            start = sum(earlier.get(file.path, 0) for earlier in parts[:part])
            piece = file.patch[start : start + parts[part][file.path]]
            if start:
                diffs[_title_of_sequel(file, start)] = piece
            elif not file.omitted and piece != file.patch:
                diffs[f"The start of the change to {file.path}; a later part has the rest"] = piece
            else:
                diffs[title] += piece
        if self.given_patch:
            diffs = {title: self.given_patch}
        for heading, diff in diffs.items():
            sections.append(allowance.quote(heading, diff, language="diff", rest=rest))
        reasons = {file.omitted for file in self.files}
        if not reasons.isdisjoint(("too-large", "deleted")):
            sections.append(f"What is marked too-large or (deleted) did not fit here. {rest}")
        if not reasons.isdisjoint(("excluded", "filtered", "secret")):
            sections.append("Do not open or review what is marked excluded, filtered or secret.")
        return sections


def _title_of_sequel(file: ChangedFile, start: int) -> str:
    """Say where a patch goes on, since a piece from the middle of a hunk has no header."""
    header, _, hunk = file.patch[: start - 1].rpartition("\n@@ ")[2].partition("\n")
    first = re.search(r"\+(\d+)", header)
    lines = f"\n{hunk}"
    last = (int(first[1]) if first else 1) - 1 + lines.count("\n+") + lines.count("\n ")
    return f"The change to {file.path}, continued from an earlier part after line {last}"


def _title_and_rest(subject: Subject) -> tuple[str, str]:
    """What the quoted diff is, and how a reviewer can read more of it."""
    base = subject.base
    if subject.kind == "patch":
        title = "The change, as a patch that is NOT applied to the files. Do not apply it"
        return title, "Read the rest from the patch among the inputs."
    if subject.source == "staged":
        return f"The staged change since {base}", f"Get it all with `git diff --cached {base}`."
    if subject.source in ("commit", "range"):
        title = f"The change from {base} to {subject.head}"
        return title, f"Get it all with `git diff {base} {subject.head}`."
    rest = f"Get it all with `git diff {base}` and `git status --short`."
    return f"The change since {base}, new files included", rest
