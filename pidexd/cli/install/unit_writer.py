"""Write the units, and tell pidexd's own from those that the user has edited."""

import hashlib
import os
from pathlib import Path

from pidexd.core.errors import PidexdError
from pidexd.core.files import write_atomically

_SEAL = "# Written by pidexd, which replaces it only while this digest fits the lines below: "


def sealed(body: bytes) -> bytes:
    return f"{_SEAL}{hashlib.sha256(body).hexdigest()[:12]}\n".encode() + body


def _is_the_users(path: Path) -> bool:
    # A link is a mask, or leads into a dotfile manager's folder or a checkout.
    if path.is_symlink():
        return True
    if not path.exists():
        return False
    content = path.read_bytes()
    return content != sealed(content.partition(b"\n")[2])


def install_units(folder: Path, units: dict[str, str], *, force: bool) -> list[str]:
    """Writes all or none. Returns a line on what became of each."""
    theirs = [folder / name for name in units if _is_the_users(folder / name)]
    if theirs and not force:
        raise PidexdError(
            f"{' and '.join(map(str, theirs))}: edited, or not written by pidexd, so nothing was "
            "changed. Move your edits to a drop-in with `systemctl --user edit`, then pass "
            "--force, which keeps a copy. --dry-run prints the new units",
            code="unit-edited",
        )
    report = []
    for name, text in units.items():
        path, content = folder / name, sealed(text.encode())
        if path in theirs:
            report.append(f"Kept your {name} as {_move_aside(path)}")
        if path.exists() and path.read_bytes() == content:
            report.append(f"{path} is up to date")
        else:
            write_atomically(path, content)
            report.append(f"Wrote {path}")
    return report


def _move_aside(path: Path) -> Path:
    number = 1
    while os.path.lexists(aside := path.with_name(f"{path.name}.{number}.bak")):
        number += 1
    return path.rename(aside)
