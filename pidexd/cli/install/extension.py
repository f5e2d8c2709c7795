"""`pidexd install-extension`: copy the extension into Pi's folder, with where to find pidexd."""

import contextlib
import hashlib
import json
import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pidexd.cli.parser import examples
from pidexd.config.places import Places
from pidexd.core.errors import ConfigError, PidexdError
from pidexd.core.formats.documents import read_json
from pidexd.core.formats.user_files import write_user_file

_SOURCE = Path(__file__).parents[2] / "pidex/extension"
_RECORD = "installation.json"
# Pi loads nothing from the folder until this is there.
_ENTRY_POINT = "index.ts"
_PLACE_VARIABLES = ("PIDEXD_SOCKET", "PIDEX_STATE_DIR", "RUNNING_PI_STATE_DIR")


def add_install_extension(parser: ArgumentParser) -> None:
    parser.epilog = (
        examples("install-extension", "install-extension --root ~/pidex")
        + "\n\nIt goes into $PI_CODING_AGENT_DIR, or ~/.pi/agent, and remembers the root."
    )


def run_install_extension(args: Namespace, places: Places) -> int:
    agent_folder = os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"
    folder = Path(agent_folder).expanduser().absolute() / "extensions/pidexd"
    files = _packaged_files()
    record = {
        "installed_by": "pidexd",
        "python": sys.executable,
        "environment": _places_as_variables(places),
        "files": {name: _digest(data) for name, data in files.items()},
    }
    changed = _install(folder, files, json.dumps(record, indent=2).encode() + b"\n")
    print(f"{'Installed' if changed else 'Already up to date'}: {folder}")
    print(f"It uses the lanes in {places.config} and the state in {places.state}.")
    if "/archive-v0/" in sys.executable:
        print("This pidexd lives in uv's cache. Use `uv tool install` for one that lasts.")
    print("In Pi: /reload, then /pdparallel status")
    return 0


def refuse_if_outdated(folder: str) -> None:
    """Raise unless the extension in this folder was installed from this pidexd's own files."""
    packaged = {name: _digest(data) for name, data in _packaged_files().items()}
    with contextlib.suppress(PidexdError, OSError):
        if _recorded_digests(Path(folder, _RECORD)) == packaged:
            return
    raise PidexdError(
        "the installed extension is from another version of pidexd. "
        "Run `pidexd install-extension` again, then /reload.",
        code="extension-outdated",
    )


def _packaged_files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(_SOURCE.glob("*ts"))}


def _places_as_variables(places: Places) -> dict[str, str]:
    given = {name: os.environ.get(name) for name in _PLACE_VARIABLES} | {"PIDEXD_ROOT": places.root}
    return {name: os.path.abspath(os.path.expanduser(path)) for name, path in given.items() if path}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _install(folder: Path, files: dict[str, bytes], record: bytes) -> bool:
    """Whether anything changed. Every file is checked before the first is written."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise _in_the_way([folder])
    recorded = _recorded_digests(folder / _RECORD)
    present = {
        path.name: _digest(path.read_bytes()) if path.is_file() and not path.is_symlink() else ""
        for path in (folder.iterdir() if folder.is_dir() else ())
    }
    outdated = [name for name, data in files.items() if present.get(name) != _digest(data)]
    # Without a record, whatever else lies here is another extension of the same name.
    claimed = outdated if recorded else present.keys() - (files.keys() - outdated)
    if foreign := [n for n in claimed if n in present and present[n] != recorded.get(n)]:
        raise _in_the_way([folder / name for name in sorted(foreign)])

    for name in sorted(outdated, key=lambda name: name == _ENTRY_POINT):
        write_user_file(folder / name, files[name])
    for name in present.keys() - files.keys():
        if present[name] == recorded.get(name):
            (folder / name).unlink()
    if present.get(_RECORD) == _digest(record):
        return bool(outdated)
    write_user_file(folder / _RECORD, record)
    return True


def _recorded_digests(path: Path) -> dict[str, str]:
    try:
        record = read_json(path)
        if record["installed_by"] == "pidexd":
            return dict(record["files"])
    except FileNotFoundError:
        return {}
    except (ConfigError, KeyError, TypeError, ValueError):
        pass
    raise _in_the_way([path])


def _in_the_way(paths: list[Path]) -> PidexdError:
    return PidexdError(
        f"nothing was changed: {', '.join(map(str, paths))} did not come from pidexd, or has been "
        "edited. Move it away, and run this again."
    )
