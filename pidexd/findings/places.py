"""File names and line numbers as reviewers write them."""

import posixpath
import re
import unicodedata
from dataclasses import dataclass
from urllib.parse import unquote

from pidexd.findings.claim import PATH_LIMIT
from pidexd.source.patches import unquote_path

_CONTAINER_ROOT = "/workspace/"
_MOST_FILES_NAMED = 10
_KNOWN_NAME = re.compile(
    r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|java|kts?|rb|php|cc|[ch](?:pp)?|cs|swift|scala|sh|sql|mdx?|rst"
    r"|txt|json|ya?ml|toml|ini|cfg|html|s?css|vue|svelte|tf|xml|lua|exs?|dart|proto)$"
    r"|(?:^|/)(?:Makefile|Dockerfile|Containerfile|Gemfile|\.env|\.gitignore)$"
)
_FILE_LIKE = re.compile(r"\.(?!(?:com|org|net|io)$)[A-Za-z]\w{0,9}$")
_RANGE = r"L?(\d{1,9})(?:[:C]\d{1,4})?(?:(?: ?(?:[-–—]|\.\.) ?| to )L?(\d{1,9}))?(?!\d)"
_LINES_AFTER = re.compile(
    rf"[`*\"']{{0,3}}(?::~? ?|#|\((?=\d{{1,9}}[,)])|[ ,(:—–@-]{{1,4}}"
    rf"(?:(?:at|on|around|near) )?[`*]{{0,2}}(?:[Ll]ines?[:*]{{0,3}} ?~?|(?=L\d))){_RANGE}"
)
_LINES_AT_THE_END = re.compile(rf"(?:{_LINES_AFTER.pattern})\)?$")
# Further lines, and the end of a link.
_REST_OF_A_PLACE = re.compile(rf"^(?:, ?{_RANGE}){{0,10}}`?(?:\](?:\(\S{{1,500}}?\))?)?")
_LINES_ALONE = re.compile(_RANGE)
_LINES_IN_PROSE = re.compile(rf"\b(?:[Ll]ines? ~?|(?=L\d{{2}})){_RANGE}")
_SEGMENT = r"(?:[\w@.+$~%-]|(?<=/)[\[(]{1,2}[\w.-]{1,40}[\])]{1,2})"
# Not possessive: before Python 3.11.5 a possessive group can end in the wrong place.
_PATH = re.compile(rf"(?:[a-z]{{3,5}}://)?(?:{_SEGMENT}|[/\\])+")
_MOST_FULLER_NAMES = 8
_NO_PLACE = ("", "n/a", "na", "none", "null", "unknown", "multiple", "various", "general", "all")


@dataclass(frozen=True)
class Citation:
    file: str | None = None
    line: int | None = None
    end_line: int | None = None


def _place(file: str | None, lines: re.Match[str] | None) -> Citation:
    first = int(lines[1]) if lines else 0
    last = int(lines[2] or 0) if lines else 0
    return Citation(file, first or None, last if last > first > 0 else None)


def read_lines(text: str) -> Citation:
    return _place(None, _LINES_ALONE.search(text[:100]))


def lines_in_prose(text: str) -> Citation:
    return _place(None, _LINES_IN_PROSE.search(text))


def find_place(text: str) -> Citation:
    """The first `path:line` in running text, else the first thing that is surely a file name."""
    bare = None
    for found in _PATH.finditer(text):
        path = found[0].rstrip(".")
        if len(path) > PATH_LIMIT or path.startswith(("http://", "https://")):
            continue
        known = _KNOWN_NAME.search(path)
        if not known and not _FILE_LIKE.search(path):
            continue
        lines = _LINES_AFTER.match(text, found.start() + len(path))
        if lines and (known or lines[0][0] != "("):
            return _place(path, lines)
        if bare is None and (known or "/" in path):
            bare = path
    return Citation(bare)


def may_be_a_symbol(name: str) -> bool:
    """Whether a cited place may as well be a function or a class, as `Cart.total` is."""
    return bool(re.fullmatch(r"[\w$]+(?:\.[\w$]+)*", name)) and not _KNOWN_NAME.search(name)


def files_named(text: str) -> tuple[str, ...]:
    paths = (found[0].rstrip(".") for found in _PATH.finditer(text))
    names = (path for path in paths if len(path) <= PATH_LIMIT and _KNOWN_NAME.search(path))
    return tuple(dict.fromkeys(names))[:_MOST_FILES_NAMED]


def is_only_a_place(text: str) -> bool:
    text = text.strip("`*: ")
    path = _PATH.match(text)
    if not path or find_place(text).file != path[0]:
        return False
    return path.end() == len(text) or bool(_LINES_AFTER.fullmatch(text.rstrip(")"), path.end()))


def without_leading_place(text: str) -> str:
    start = len(text) - len(text.lstrip("`*([ "))
    path = _PATH.match(text, start)
    lines = path and _LINES_AFTER.match(text, path.end())
    if not path or not lines or find_place(text).file != path[0]:
        return text
    return _REST_OF_A_PLACE.sub("", text[lines.end() :]).lstrip("*):—–- ")


def read_place(value: str) -> Citation:
    """A value that is labelled as a place, where any name will do."""
    value = value.strip()[: PATH_LIMIT * 2]
    if value.strip("`*_()[].—–- ").lower() in _NO_PLACE:
        return Citation()
    place = find_place(value)
    if place.file is None:
        word = value.strip("`*\"' ")
        path = _PATH.match(word)
        lines = path and _LINES_AFTER.match(word, path.end())
        if path and (lines or path.end() == len(word)) and not _LINES_ALONE.fullmatch(word):
            return _place(path[0][:PATH_LIMIT], lines)
    if place.line is None:
        lines = _LINES_IN_PROSE.search(value) or _LINES_ALONE.fullmatch(value)
        return _place(place.file, lines)
    return place


def fuller_names(file: str | None, value: str, text: str) -> tuple[str, ...]:
    """What else the `file` field's `value`, or the text, may call the file, longest first.

    A name can hold a space, a bracket or any other sign, so only the files that exist can tell
    where it starts and ends.
    """
    whole = _LINES_AT_THE_END.sub("", value.strip()[:PATH_LIMIT].strip("`*")).strip("`*")
    if whole.count('"') and not whole.endswith('"'):
        # The closing mark of a name that git quoted went with the line number.
        whole += '"'
    written = [unquote_path(whole)] if whole else []
    if file:
        before, found, _ = text.partition(file)
        before = before.rpartition("\n")[2][-PATH_LIMIT // 2 :] if found else ""
        words = (before + file).split(" ")[-_MOST_FULLER_NAMES:]
        for start in range(len(words)):
            name = " ".join(words[start:]).lstrip("`\"'*“‘")
            written += [name, name.lstrip("([`")]
        written.append(file)
    spellings = (
        spelling
        for name in written
        for plain in (name, unquote(name))
        for spelling in (plain, *(unicodedata.normalize(form, plain) for form in ("NFC", "NFD")))
    )
    return tuple(dict.fromkeys(spellings))


def relative_path(cited: str, root: str) -> str | None:
    """The path inside the workspace, or None if it leads outside."""
    if cited.startswith("file:"):
        cited = unquote(re.sub(r"^file:(?://[^/]*)?", "", cited))
    path = posixpath.normpath(cited.replace("\\", "/"))
    if path.startswith("/"):
        prefixes = (root.rstrip("/") + "/", _CONTAINER_ROOT)
        path = next((path[len(p) :] for p in prefixes if path.startswith(p)), "").lstrip("/")
    if path in ("", ".", "..") or path.startswith("../") or "\0" in path:
        return None
    return path
