"""The rules by which a review is not worth its price."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from pidexd.source.patches import parse_diff
from pidexd.source.pin.changes import ChangedFile
from pidexd.source.pin.objects import ABSENT, FILE

_SHEBANG = re.compile(r"^@@ -\d+(?:,\d+)? \+1(?:,\d+)? @@.*\n(?:-.*\n)?[ +]#!", re.MULTILINE)
_ASKS_FOR_LESS = re.compile(
    r"(?<![\w/.-])(?:minimal|mvp|small|simple|cheap|quick|single[- ]lane)(?![\w/]|\.\w)", re.I
)
_ASKS_FOR_MORE = re.compile(r"(?<!\w)(?:hardened|high[- ]assurance)(?!\w)", re.I)
_CLAUSE_END = re.compile(r"[.,;:!?\n()—–]| - |\b(?:but|just|only|instead|so)\b", re.I)
_NEGATION = re.compile(
    r"\b(?:not|no|never|non|nothing|neither|nor|without|avoid|cannot|hardly|dont|isnt|wont)\b"
    r"|n['’]t\b|\b(?:rather|more) than\b|\b(?:far|away) from\b",
    re.I,
)
_NEGATION_AT_THE_END = re.compile(
    r"\b(?:anything but|instead of|not (?:just|only|so))(?: an?)? $", re.I
)
_NEGATION_REACH = 7

_DOC_ENDINGS = (".md", ".markdown", ".mdx", ".rst", ".adoc", ".asciidoc")
_DOC_FOLDERS = frozenset({"doc", "docs", "wiki", "documentation", "changelog.d", ".changeset"})
_DOC_FOLDER_ENDINGS = (".txt", ".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".pdf")
_DOC_NAME = re.compile(
    r"(?:readme|changelog|changes|history|news|release[-_]notes|licen[cs]e|copying|notice"
    r"|authors|contributing|version)(?:\.txt)?",
    re.I,
)
_VERSION_FILE = re.compile(
    r"package(?:-lock)?\.json|pyproject\.toml|cargo\.(?:toml|lock)|setup\.(?:py|cfg)|uv\.lock"
    r"|(?:composer|manifest)\.json|(?:chart|pubspec)\.yaml|gradle\.properties"
    r"|(?:__init__|_{0,2}version_{0,2}|__about__)\.\w+",
    re.I,
)
_VERSION_LINE = re.compile(
    r"""\s*(?:export |const ){0,2}["']?(?:__version__|version)["']?(?:: str)?\s*[:=]\s*"""
    r"""["']?v?\d[\w.+-]*["']?[,;]?\s*""",
    re.I,
)


def _asking_word(words: re.Pattern[str], task: str) -> str | None:
    for found in words.finditer(task):
        before = task[max(0, found.start() - 200) : found.start()]
        clause = _CLAUSE_END.split(before)[-1].split()[-_NEGATION_REACH:]
        if not _NEGATION.search(" ".join(clause)) and not _NEGATION_AT_THE_END.search(before):
            return found[0]
    return None


def asks_for_minimal_run(task: str) -> str | None:
    """The word that does."""
    return None if _asking_word(_ASKS_FOR_MORE, task) else _asking_word(_ASKS_FOR_LESS, task)


def is_docs_only(files: Mapping[str, Sequence[str]]) -> bool:
    """`files` holds each changed file's hunk lines."""
    return all(_is_doc(path) or _is_version_bump(path, lines) for path, lines in files.items())


def hides_no_code(files: Sequence[ChangedFile]) -> bool:
    """Whether the change is docs-only. A program or a link is code, whatever it is called."""
    hunks: dict[str, Sequence[str]] = {}
    for file in files:
        modes = {file.old_mode, file.new_mode} - {ABSENT}
        if modes - {FILE} or file.omitted == "unreadable" or _SHEBANG.search(file.patch):
            return False
        lines = []
        if not file.omitted and _VERSION_FILE.fullmatch(posixpath.basename(file.path)):
            lines = [line for change in parse_diff(file.patch).values() for line in change.hunks]
        hunks |= {file.old_path: [], file.path: lines}
    return is_docs_only(hunks)


def _is_doc(path: str) -> bool:
    *folders, name = path.lower().split("/")
    if name.endswith(_DOC_ENDINGS) or _DOC_NAME.fullmatch(name):
        return True
    # Code, and a list of packages, is code even under docs/.
    in_docs = not _DOC_FOLDERS.isdisjoint(folders)
    is_build_file = name.startswith(("requirements", "constraints", "cmakelists"))
    return in_docs and name.endswith(_DOC_FOLDER_ENDINGS) and not is_build_file


def _is_version_bump(path: str, lines: Sequence[str]) -> bool:
    if not _VERSION_FILE.fullmatch(posixpath.basename(path)):
        return False
    section, changed = "", False
    for line in lines:
        if line.startswith(("+", "-")):
            if not _VERSION_LINE.fullmatch(line[1:]) or "dependenc" in section:
                return False
            changed = True
        elif line.startswith((" [", "@@")):
            section = line if line.startswith(" [") else ""
    return changed
