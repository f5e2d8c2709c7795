"""Keep `wiki/tbr/`, the deferred findings that PIDEX writes straight into the archive."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from pidexd.core.errors import StorageError

_FOLDER = "wiki/tbr"
_INDEX = f"{_FOLDER}/index.md"
_ITEM = re.compile(rf"{_FOLDER}/items/TBR-[^/]*\.md")
_INDEX_HEAD = (
    "# TBR Archive\n\n"
    "| ID | Status | Title | Class | Severity | Plan | Gate |\n"
    "|---|---|---|---|---|---|---|\n"
)
_COLUMNS = (
    *("stableTbrId", "status", "title", "findingClass"),
    *("proposedSeverity", "originPlan", "originGate"),
)


def kept_files(archive: Path, incoming: Mapping[str, bytes]) -> dict[str, bytes]:
    """What the next archive must hold besides, or in place of, the container's files."""
    kept = {
        path: data
        for path, data in _archived(archive).items()
        # PIDEX updates an item on the host, so the container's copy may be the older one.
        if path not in incoming or path == _INDEX or _ITEM.fullmatch(path)
    }
    items = {path: data for path, data in {**incoming, **kept}.items() if _ITEM.fullmatch(path)}
    # PIDEX stops at an index that does not list exactly the items.
    if kept and items.keys() - kept.keys() and (index := _index(items)):
        kept[_INDEX] = index
    return kept


def _archived(archive: Path) -> dict[str, bytes]:
    top = Path(os.path.realpath(archive))
    try:
        return {
            str(path.relative_to(top)): path.read_bytes()
            for path in sorted((top / _FOLDER).rglob("*"))
            if path.is_file() and path.resolve() == path
        }
    except OSError as error:
        # Going on would delete what could not be read.
        raise StorageError(f"cannot read {error.filename}: {error.strerror}") from None


def _index(items: Mapping[str, bytes]) -> bytes | None:
    """None if an item is not in PIDEX's form."""
    rows = []
    for _, data in sorted(items.items()):
        front_matter = data.decode("utf-8", "replace").partition("\n---\n")[0]
        fields = dict(re.findall(r"^(\w+): (.*)$", front_matter, re.MULTILINE))
        if not fields.keys() >= set(_COLUMNS):
            return None
        rows.append(f"| {' | '.join(fields[name] for name in _COLUMNS)} |\n")
    return (_INDEX_HEAD + "".join(rows)).encode()
