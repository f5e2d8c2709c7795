"""Turn a table of mounts into a command for the bubblewrap that this machine has."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pidexd.source.base import WorkspaceError

# Where an older bubblewrap's overlays are mounted first. It exists on every system, holds nobody's
# files, and is out of the lane's sight, because the lane gets a /dev of its own.
_STAGING = "/dev/pts"


@dataclass(frozen=True)
class Overlay:
    # The bottom one comes first.
    layers: Sequence[str]
    # The upper folder and its work folder. Without them, writes are kept in memory.
    upper: tuple[str, str] | None = None


# By path: an overlay, or bubblewrap's own options for that path.
Table = Mapping[str, Overlay | list[str]]


class Bubblewrap:
    def __init__(self) -> None:
        program = shutil.which("bwrap")
        if program is None:
            raise WorkspaceError("bubblewrap (bwrap) is not on PATH")
        self._program = program
        self._mount = shlex.quote(shutil.which("mount", path=os.defpath) or "mount")
        try:
            usage = subprocess.run(
                [program, "--help"], capture_output=True, env={}, timeout=30, check=False
            ).stdout
        except (OSError, subprocess.TimeoutExpired) as error:
            raise WorkspaceError(f"cannot run {program}: {error}") from None
        # These came with 0.11 and 0.7. One that prints no usage at all is left to fail its trial.
        self._has_overlays = b"--overlay-src" in usage or b"--bind" not in usage
        self._has_sizes = b"--size" in usage
        # How many generations of processes it makes, down to the command's own.
        self.generations = 1 if self._has_overlays else 2

    def empty_folder(self, path: str) -> list[str]:
        size = ["--size", str(1 << 20)] if self._has_sizes else []
        return [*size, "--tmpfs", path]

    def command(self, table: Table, options: Sequence[str], argv: Sequence[str]) -> list[str]:
        mounts: list[str] = []
        staged: list[Overlay] = []
        # Sorted, so that a mount comes after those of the folders above it.
        for path, mount in sorted(table.items()):
            if not isinstance(mount, Overlay):
                mounts += mount
            elif self._has_overlays:
                mounts += [word for layer in mount.layers for word in ("--overlay-src", layer)]
                mounts += ["--overlay", *mount.upper] if mount.upper else ["--tmp-overlay"]
                mounts.append(path)
            else:
                mounts += ["--bind", f"{_STAGING}/{len(staged)}", path]
                staged.append(mount)
        inner = [self._program, *mounts, *options, "--die-with-parent", "--cap-drop", "ALL"]
        if self._has_overlays:
            return [*inner, "--", *argv]
        if os.getuid():
            inner += ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
        return [*self._staging(staged), *inner, "--", *argv]

    def _staging(self, overlays: Sequence[Overlay]) -> list[str]:
        """An outer bubblewrap in which `mount` has the right to make the overlays.

        `unshare` could do the same, but then AppArmor would have to trust that program too.
        """
        words = [self._program, "--dev-bind", "/", "/", "--tmpfs", _STAGING]
        script = ["set -e"]
        for number, overlay in enumerate(overlays):
            # The options name links, because a path may hold the commas and colons that part them.
            lowers = [f"{number}.{depth}" for depth in range(len(overlay.layers))]
            links = dict(zip(lowers, overlay.layers, strict=True))
            upper, work = f"{number}.upper", f"{number}.work"
            folders = [str(number)]
            if overlay.upper:
                links[upper], links[work] = overlay.upper
            else:
                folders += [upper, work]
            for name in folders:
                words += ["--dir", f"{_STAGING}/{name}"]
            for name, target in links.items():
                words += ["--symlink", target, f"{_STAGING}/{name}"]
            layers = f"lowerdir={':'.join(reversed(lowers))},upperdir={upper},workdir={work}"
            script.append(f"{self._mount} -n -i -t overlay -o userxattr,{layers} overlay {number}")
        if os.getuid():
            words += ["--unshare-user", "--uid", "0", "--gid", "0"]
        words += ["--cap-add", "ALL", "--die-with-parent", "--chdir", _STAGING]
        return [*words, "--", "/bin/sh", "-c", "\n".join([*script, 'exec "$@"']), "sh"]
