"""Turn what a changing task did in its private view into a patch.

The old and new files are loaded, byte for byte, into a throw-away repository, and git compares
them there. So none of the user's attributes, filters or diff programs comes into play.
"""

import contextlib
import os
import stat
from collections.abc import Sequence

import anyio.to_thread

from pidexd.execution.fence.base import FenceSpec
from pidexd.execution.fence.overlay.view import Layers
from pidexd.execution.fence.policy import Change, list_paths
from pidexd.source import files
from pidexd.source.base import WorkspaceError
from pidexd.source.git import Git
from pidexd.source.git_process import WITHOUT_CONFIG
from pidexd.source.host import HostWorkspace

# Of the changed files, old and new together, and of the patch itself.
MAX_PATCH_BYTES = 64 * 1024 * 1024
_LINK, _PROGRAM, _FILE = b"120000", b"100755", b"100644"


class PatchExportError(WorkspaceError):
    code = "patch-failed"


async def write_patch(spec: FenceSpec, changes: Sequence[Change]) -> list[str]:
    """Leave the patch at `spec.patch`, unless it would be empty, and return any warnings."""
    trees = await anyio.to_thread.run_sync(_Trees, spec)
    stream = await anyio.to_thread.run_sync(trees.describe, changes)
    hash_name, prefix = await _place_in_repository(spec.workspace)
    await _git(spec, "init", "--quiet", "--bare", "--template=", f"--object-format={hash_name}")
    await _git(spec, "fast-import", "--quiet", stdin=stream)
    patch = await _git(
        spec,
        *("diff-tree", "-r", "--patch", "--binary", "--full-index", "--no-renames"),
        *(f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}", "old", "new"),
    )
    if patch:
        await anyio.Path(spec.patch).write_bytes(patch)
    return trees.warnings()


async def _place_in_repository(workspace: str) -> tuple[str, str]:
    """The repository's hash function, and the workspace's path below its top.

    `git apply` checks a binary file by its hash. It reads paths from the top, and in a subfolder
    it passes over, in silence, those that then lie elsewhere.
    """
    asked = await Git(HostWorkspace(workspace)).run(
        "rev-parse", "--show-object-format", "--show-prefix", accept=(0, 128)
    )
    hash_name, _, prefix = os.fsdecode(asked.stdout).removesuffix("\n").partition("\n")
    return ("sha256" if hash_name == "sha256" else "sha1"), prefix


async def _git(spec: FenceSpec, *arguments: str, stdin: bytes = b"") -> bytes:
    variables = {**WITHOUT_CONFIG, "GIT_DIR": str(spec.scratch / "patch.git")}
    settings = {
        "core.ignoreCase": "false",
        "core.attributesFile": os.devnull,
        "core.quotePath": "true",
    }
    git = Git(HostWorkspace(str(spec.scratch)), environment=variables, settings=settings)
    try:
        done = await git.run(*arguments, stdin=stdin, limit=MAX_PATCH_BYTES)
    except WorkspaceError as error:
        raise PatchExportError(f"the patch could not be made: {error}") from None
    if done.truncated:
        raise _too_large()
    return done.stdout


def _too_large() -> PatchExportError:
    return PatchExportError(
        f"the change is too large for a patch: over {MAX_PATCH_BYTES >> 20} MiB"
    )


class _Trees:
    """The changed paths as they are in the workspace, and as the task left them."""

    def __init__(self, spec: FenceSpec) -> None:
        self._upper = spec.written_root
        self._lower = Layers(spec.workspace, spec.mounts)
        self._began = os.stat(spec.scratch).st_mtime_ns
        self._room = MAX_PATCH_BYTES
        self._edited_meanwhile: list[Change] = []
        self._beyond_git: list[Change] = []

    def describe(self, changes: Sequence[Change]) -> bytes:
        """Input for `git fast-import`, which makes the branches `old` and `new`."""
        old, new = [_commit(b"old")], [_commit(b"new")]
        for change in changes:
            if change.kind != "created":
                source = self._lower.find(change.path) or ""
                before = os.lstat(source)
                if change.kind == "mode-changed" and not self._git_sees_mode(change, before):
                    self._beyond_git.append(change)
                    continue
                if before.st_ctime_ns > self._began:
                    self._edited_meanwhile.append(change)
                old += self._entry(*os.path.split(source), change)
            if change.kind != "deleted":
                self._make_readable(change)
                new += self._entry(self._upper, change.path, change)
        return b"".join([*old, *new])

    def warnings(self) -> list[str]:
        reasons = {
            "the patch undoes edits that were made while the task ran, to": self._edited_meanwhile,
            "a patch holds no mode but a file's executable bit; left out:": self._beyond_git,
        }
        return [f"{reason} {list_paths(paths)}" for reason, paths in reasons.items() if paths]

    def _git_sees_mode(self, change: Change, before: os.stat_result) -> bool:
        flipped = before.st_mode ^ os.lstat(f"{self._upper}/{change.path}").st_mode
        return stat.S_ISREG(before.st_mode) and bool(flipped & stat.S_IXUSR)

    def _make_readable(self, change: Change) -> None:
        path = f"{self._upper}/{change.path}"
        mode = os.lstat(path).st_mode
        if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
            with contextlib.suppress(OSError):
                os.chmod(path, mode | stat.S_IRUSR)

    def _entry(self, root: str, path: str, change: Change) -> list[bytes]:
        parent, _, name = path.rpartition("/")
        try:
            with files.open_folder(root, parent) as folder:
                info = os.stat(name, dir_fd=folder, follow_symlinks=False)
                self._room -= info.st_size + len(change.path)
                if self._room < 0:
                    raise _too_large()
                if stat.S_ISLNK(info.st_mode):
                    mode, data = _LINK, os.readlink(os.fsencode(name), dir_fd=folder)
                else:
                    mode = _PROGRAM if info.st_mode & stat.S_IXUSR else _FILE
                    data = files.read_regular(name, info.st_size, folder=folder)
        except (files.NotRegularError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else f"it is {error}"
            raise PatchExportError(f"a patch cannot hold {list_paths([change])}: {cause}") from None
        quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(change.path))
        return [b'M %s inline "%s"\ndata %d\n' % (mode, quoted, len(data)), data, b"\n"]


def _commit(branch: bytes) -> bytes:
    return b"commit refs/heads/%s\ncommitter pidexd <> 0 +0000\ndata 0\n" % branch
