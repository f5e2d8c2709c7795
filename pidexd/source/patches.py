"""Take a unified diff apart by file, and write one for a file that git does not track."""

import codecs
import re

from pidexd.core.text import decode, display_path, sniff_encoding

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_PATCH_START = re.compile(r"\A(?:diff --git |From [0-9a-f]{40} |--- .*\n\+\+\+ .*\n@@ )")


def is_patch(name: str, text: str) -> bool:
    return name.lower().endswith((".patch", ".diff")) or bool(_PATCH_START.match(text.lstrip()))


def as_text(data: bytes) -> str | None:
    """None for a binary file."""
    return None if b"\0" in data[:8000] and sniff_encoding(data) == "utf-8" else decode(data)


def new_file_patch(path: str, data: bytes | None) -> str:
    """`data` is None for something that is not shown, such as a link."""
    name = display_path(path)
    header = f"diff --git a/{name} b/{name}\nnew file mode 100644\n"
    text = None if data is None else as_text(data)
    if text is None:
        return f"{header}Binary files /dev/null and b/{name} differ\n"
    if not text:
        return header
    lines = text.removesuffix("\n").split("\n")
    body = "".join(f"+{line}\n" for line in lines)
    return f"{header}--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{len(lines)} @@\n{body}"


def split_patch(patch: str) -> dict[str, list[str]]:
    """Each file's hunk lines. Both names of a renamed file appear."""
    files: dict[str, list[str]] = {}
    hunks: list[str] = []
    old_name = ""
    old_left = new_left = 0
    for line in patch.split("\n"):
        if (old_left > 0 or new_left > 0) and line[:1] in ("", " ", "+", "-", "\\"):
            old_left -= line[:1] in ("", " ", "-")
            new_left -= line[:1] in ("", " ", "+")
            hunks.append(line)
        elif hunk := _HUNK.match(line):
            old_left, new_left = int(hunk[1] or 1), int(hunk[2] or 1)
            hunks.append(line)
        elif line.startswith("diff --git "):
            old_left = new_left = 0
            names = line.removeprefix("diff --git ")
            half = len(names) // 2
            if _name(names[:half]) == _name(names[half + 1 :]):
                hunks = files.setdefault(_name(names[:half]), [])
        elif line.startswith(("rename from ", "rename to ", "copy to ")):
            hunks = files.setdefault(_unquote(line.split(" ", 2)[2]), [])
        elif line.startswith("--- "):
            old_name = _name(line[4:])
        elif line.startswith("+++ "):
            new_name = _name(line[4:])
            hunks = files.setdefault(old_name if new_name == "/dev/null" else new_name, [])
    return files


def _name(written: str) -> str:
    return re.sub("^[ab]/", "", _unquote(written.partition("\t")[0]))


def _unquote(written: str) -> str:
    if not (len(written) > 1 and written[0] == written[-1] == '"'):
        return written
    raw = codecs.decode(written[1:-1].encode(), "unicode_escape", "replace")
    return display_path(raw.encode("latin-1", "replace").decode("utf-8", "surrogateescape"))
