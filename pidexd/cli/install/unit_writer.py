"""Write the units, and tell pidexd's own from those that the user has edited."""

import hashlib
import os
from pathlib import Path

from pidexd.core.errors import PidexdError
from pidexd.core.formats.user_files import write_user_file

_HEADER = "# Written by pidexd, which replaces it only while this digest fits the lines below: "


def with_digest(body: bytes) -> bytes:
    return f"{_HEADER}{hashlib.sha256(body).hexdigest()[:12]}\n".encode() + body


def _is_user_edited(path: Path) -> bool:
    # A link is the user's: it masks the unit, or points to a dotfile manager's copy.
    if path.is_symlink():
        return True
    if not path.exists():
        return False
    content = path.read_bytes()
    return content != with_digest(content.partition(b"\n")[2])


def install_units(folder: Path, units: dict[str, str], *, force: bool) -> list[str]:
    """Writes all or none. Returns a line on what became of each."""
    edited = [folder / name for name in units if _is_user_edited(folder / name)]
    if edited and not force:
        raise PidexdError(
            f"{' and '.join(map(str, edited))}: edited, or not written by pidexd, so nothing was "
            "changed. Move your edits to a drop-in with `systemctl --user edit`, then pass "
            "--force, which keeps a copy. --dry-run prints the new units",
            code="unit-edited",
        )
    report = []
    for name, text in units.items():
        path, content = folder / name, with_digest(text.encode())
        if path in edited:
            report.append(f"Kept your {name} as {_move_aside(path)}")
        if path.exists() and path.read_bytes() == content:
            report.append(f"{path} is up to date")
        else:
            write_user_file(path, content)
            report.append(f"Wrote {path}")
    return report


def _move_aside(path: Path) -> Path:
    number = 1
    while os.path.lexists(aside := path.with_name(f"{path.name}.{number}.bak")):
        number += 1
    return path.rename(aside)
