"""Find the changed files in which only the project's own version number changed."""

import json
import posixpath
import re
import tomllib
from collections.abc import Sequence
from typing import Any

from anyio.to_thread import run_sync

from pidexd.source.patches import parse_diff
from pidexd.source.pin.changes import ChangedFile
from pidexd.source.pin.pin import Pin

_OTHERS_FOLDERS = frozenset(
    {"vendor", "vendored", "_vendor", "third_party", "third-party", "thirdparty"}
    | {"node_modules", "deps", "external", "extern"}
)
_VERSION_LINE = re.compile(
    r"""\s*(?:export |const ){0,2}["']?(?:__version__|version)["']?(?:: str)?\s*[:=]\s*"""
    r"""["']?v?\d+\.\d[\w.+-]*["']?[,;]?\s*""",
    re.IGNORECASE,
)
# In these files, a version that is not indented is the project's own.
_FLAT_VERSION_FILE = re.compile(
    r"(?:chart|pubspec)\.yaml|gradle\.properties|setup\.cfg|(?:_{0,2}version_{0,2}|__about__)\.\w+"
)
_MANIFESTS = frozenset(
    {"package.json", "package-lock.json", "composer.json", "manifest.json"}
    | {"pyproject.toml", "uv.lock", "cargo.toml", "cargo.lock"}
)
_OTHER_VERSION_FILES = ("version", "version.txt", "__init__.py", "setup.py")
_LONGEST_MANIFEST = 8 * 1024 * 1024


async def find_version_bumps(files: Sequence[ChangedFile], pin: Pin) -> set[str]:
    """A manifest is compared whole, since a hunk may not show whose version a line holds."""
    paths = await run_sync(lambda: {file.path for file in files if _changes_only_a_version(file)})
    manifests = [path for path in paths if _name_of(path) in _MANIFESTS]
    before = await pin.read_base(manifests, _LONGEST_MANIFEST)
    after = await pin.read(manifests, _LONGEST_MANIFEST)
    for path in manifests:
        texts = before.get(path, b""), after.get(path, b"")
        if not await run_sync(_differs_in_own_version, _name_of(path), *texts):
            paths.remove(path)
    return paths


def _changes_only_a_version(file: ChangedFile) -> bool:
    name = _name_of(file.path)
    is_others = _OTHERS_FOLDERS.intersection(file.path.lower().split("/"))
    is_known = name in (*_MANIFESTS, *_OTHER_VERSION_FILES) or _FLAT_VERSION_FILE.fullmatch(name)
    if not is_known or file.omitted or is_others or file.path != file.old_path:
        return False
    hunks = [line for change in parse_diff(file.patch).values() for line in change.hunks]
    removed = [line[1:] for line in hunks if line.startswith("-")]
    added = [line[1:] for line in hunks if line.startswith("+")]
    if not added or len(added) != len(removed):
        return False
    lines = [*removed, *added]
    if file.path.lower() in ("version", "version.txt"):
        return all(_VERSION_LINE.fullmatch(f"version={line}") for line in lines)
    if not all(map(_VERSION_LINE.fullmatch, lines)):
        return False
    if name in ("__init__.py", "setup.py"):
        is_argument = name == "setup.py" and len(added) == 1 and "setup(" in file.patch
        return is_argument or all(line.startswith("__version__") for line in lines)
    if _FLAT_VERSION_FILE.fullmatch(name):
        return not any(line[0].isspace() for line in lines)
    return name in _MANIFESTS


def _differs_in_own_version(name: str, before: bytes, after: bytes) -> bool:
    """Whether two versions of a manifest differ in the project's own version, and nowhere else."""
    parse = json.loads if name.endswith(".json") else tomllib.loads
    try:
        old, new = (parse(text.decode("utf-8-sig")) for text in (before, after))
        for table in (*_own_tables(name, old), *_own_tables(name, new)):
            table.pop("version", None)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return False
    return bool(old == new)


def _own_tables(name: str, manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """The tables of a manifest that describe the project's own packages."""
    if name == "pyproject.toml":
        return [manifest.get("project", {}), manifest.get("tool", {}).get("poetry", {})]
    if name == "cargo.toml":
        return [manifest.get("package", {}), manifest.get("workspace", {}).get("package", {})]
    if name == "cargo.lock":
        return [package for package in manifest.get("package", []) if "source" not in package]
    if name == "uv.lock":
        packages = manifest.get("package", [])
        return [each for each in packages if {"editable", "virtual"} & set(each.get("source", ()))]
    if name == "package-lock.json":
        packages = manifest.get("packages", {})
        return [manifest, *(packages[path] for path in packages if "node_modules" not in path)]
    return [manifest]


def _name_of(path: str) -> str:
    return posixpath.basename(path).lower()
