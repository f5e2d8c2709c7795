"""Everything that a quote may stand in: files, both sides of the diff, and input documents."""

import contextlib
import json
import re
from array import array
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from pidexd.findings.check.names import FileNames
from pidexd.findings.check.quotes import TokenIndex
from pidexd.findings.check.scopes import enclosing_function
from pidexd.findings.places import relative_path
from pidexd.source.patches import FileChange, as_text, parse_diff

LONGEST_FILE = 16 * 1024 * 1024
_PROSE_FILE = re.compile(r"\.(?:mdx?|markdown|txt|rst|adoc)$", re.IGNORECASE)
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


@dataclass(frozen=True)
class Sources:
    root: str
    files: Mapping[str, str]
    diff: str
    documents: Mapping[str, str]
    # The names of all the subject's files, whether or not they are in `files`.
    paths: Collection[str] = ()
    # For each file that could not be read whole, why.
    unread: Mapping[str, str] = field(default_factory=dict)
    # The project's path in its repository: "" or "services/billing/".
    prefix: str = ""


def readable_files(
    found: Mapping[str, bytes], wanted: Collection[str], paths: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """`files` and `unread` for `Sources`. Each file was read up to one byte past `LONGEST_FILE`."""
    files, unread = {}, {}
    for path, data in found.items():
        if (text := as_text(data)) is not None:
            files[path] = text
        if text is None:
            unread[path] = "the file is not text"
        elif len(data) > LONGEST_FILE:
            unread[path] = f"only the file's first {LONGEST_FILE >> 20} MiB were searched"
    if absent := set(wanted) - found.keys():
        folders = {path.rpartition("/")[0] for path in paths}
        for path in absent & (folders | set(paths)):
            unread[path] = "the path is a folder, a link or a submodule"
    return files, unread


@dataclass(eq=False)
class Text:
    path: str
    kind: Literal["file", "new", "old", "document"]
    lines: Mapping[int, str]
    removed: Collection[int] = ()

    def is_removed(self, first: int, last: int) -> bool:
        return any(number in self.removed for number in range(first, last + 1))

    @cached_property
    def is_prose(self) -> bool:
        return bool(_PROSE_FILE.search(self.path))

    @cached_property
    def is_garbled(self) -> bool:
        """Whether it is in an encoding such as Latin-1 or GBK, and was read as UTF-8."""
        return any("\ufffd" in line for line in self.lines.values())

    @cached_property
    def indexes(self) -> list[TokenIndex]:
        """The text as it is stored, and as an editor shows it where that differs."""
        indexes = [TokenIndex(self.lines, prose=self.is_prose)]
        if self.path.endswith(".ipynb"):
            cells = {n: _JSON_STRING.sub(_unescaped, line) for n, line in self.lines.items()}
            indexes.append(TokenIndex(cells))
        if self.is_garbled:
            indexes.append(TokenIndex(self.lines, prose=self.is_prose, ascii_only=True))
        return indexes


def _unescaped(string: re.Match[str]) -> str:
    with contextlib.suppress(ValueError):
        return str(json.loads(string[0]))
    return string[0]


class NumberedLines(Mapping[int, str]):
    """A text's lines, from 1. A dict of them would take 100 bytes more for each line."""

    def __init__(self, text: str) -> None:
        self._text = text if text.endswith("\n") else f"{text}\n"
        self._starts = array("I", [0])
        self._starts.extend(found.end() for found in re.finditer("\n", self._text))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __iter__(self) -> Iterator[int]:
        return iter(range(1, len(self._starts)))

    def __getitem__(self, number: int) -> str:
        if not (isinstance(number, int) and 0 < number < len(self._starts)):
            raise KeyError(number)
        return self._text[self._starts[number - 1] : self._starts[number] - 1]


class Texts:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.changes: dict[str, FileChange] = {}
        # A sandbox's evidence may be a patch.
        for path, text in sources.documents.items():
            if path.endswith((".patch", ".diff")):
                self.changes |= parse_diff(text)
        self.changes |= parse_diff(sources.diff)
        self.names = FileNames(sources.root, self.changes, sources.paths)
        self.documents = [
            Text(relative_path(path, sources.root) or path, "document", NumberedLines(text))
            for path, text in sources.documents.items()
        ]
        self._by_path = {p: [Text(p, "file", NumberedLines(t))] for p, t in sources.files.items()}
        self._unapplied: set[str] = set()
        for path, change in self.changes.items():
            texts = self._by_path.setdefault(path, [])
            lines = texts[0].lines if texts else {}
            if lines and change.old.agrees_with(lines) and not change.new.agrees_with(lines):
                self._unapplied.add(path)
            texts.append(Text(path, "new", change.new.lines))
            texts.append(Text(path, "old", change.old.lines, change.old.changed))

    def at(self, paths: Collection[str]) -> list[Text]:
        return [text for path in paths for text in self._by_path.get(path, [])]

    def cited_as(self, file: str) -> list[Text]:
        paths = self.names.meant_by(file)
        endings = tuple(f"/{name}".lower() for name in (file, *paths))
        documents = [doc for doc in self.documents if f"/{doc.path}".lower().endswith(endings)]
        return self.at(paths or [file]) + documents

    def why_unread(self, file: str) -> str | None:
        unread, paths = self.sources.unread, self.names.meant_by(file) or [file]
        return next((unread[path] for path in paths if path in unread), None)

    def removal_line(self, text: Text, line: int) -> int | None:
        """Where a line stood in the new file, if the text is a diff's old side."""
        return self.changes[text.path].new_number(line) if text.kind == "old" else None

    def in_change(self, text: Text, first: int | None, last: int | None) -> bool | None:
        change = self.changes.get(text.path)
        if change is None:
            return None if text.kind == "document" or not self.changes else False
        if first is None:
            return None
        last = last or first
        if text.kind == "old" or (text.kind == "file" and text.path in self._unapplied):
            return change.old.touches(first, last)
        # A guard that was deleted further up in the function left no line to quote.
        function = enclosing_function(text.lines, first)
        start = function.line if function else first
        return change.new.touches(first, last) or any(
            start < line <= last for line in change.new.after_gap
        )
