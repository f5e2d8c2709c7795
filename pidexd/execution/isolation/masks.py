"""A top layer over an isolated job's view, which takes files out of sight or replaces them."""

import collections
import contextlib
import fnmatch
import functools
import itertools
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from pidexd.core.redact import redact_code
from pidexd.execution.fence.overlay.view import Layers, is_file_mount, lstat
from pidexd.records.job import Mount
from pidexd.source import files
from pidexd.source.base import is_within
from pidexd.source.kinds import has_binary_ending, is_build_folder
from pidexd.source.pin.secrets import SECRET_FILES, name_pattern

# By absolute path: the new content, or None to hide it.
Masks = dict[str, bytes | None]

# Besides each agent program's own files. The last two tell search tools what to pass over.
CONFIGURING_FILES = (".pidexd.toml", ".gitattributes", ".ignore", ".rgignore")
# Inside an ignored folder these do not count, as a name such as secrets.js is likely built code.
_LIKELY_SECRET = (*SECRET_FILES, "*secret*", "*credential*")
_PACKAGE_FOLDERS = ("node_modules", "site-packages", "vendor", "__pycache__", "agents.output")
# Every isolated job pays for this search.
_MOST_SEARCHED = 2000
_MOST_READ = 200
_LARGEST_READ = 64 * 1024
_KEPT_IN_A_GIT_FOLDER = re.compile(
    r"HEAD|index|sharedindex\.\w+|objects|refs|packed-refs|reftable|shallow|commondir|gitdir"
    r"|config|info|modules|worktrees"
)
_GIT_SECTIONS = {
    "core": "repositoryformatversion|filemode|bare|worktree|symlinks|ignorecase|autocrlf|eol",
    "extensions": "objectformat|refstorage|relativeworktrees",
}
_LARGEST_GIT_CONFIG = 1024 * 1024


def lay_over(
    workspace: str, mounts: Sequence[Mount], masks: Mapping[str, bytes | None], folder: Path
) -> tuple[Mount, ...]:
    """The mounts with the masks applied. The new layers are made in `folder`."""
    view = Layers(workspace, mounts)
    kept = {mount.path: mount for mount in mounts}
    new_layers: dict[str, str] = {}
    done: set[str] = set()
    for path, content in sorted(masks.items()):
        old = view.stat(path)
        if (content is None and old is None) or not done.isdisjoint(map(str, Path(path).parents)):
            continue
        done.add(path)
        kept = {at: mount for at, mount in kept.items() if not is_within(at, path)}
        below = [
            at for at, mount in kept.items() if is_within(path, at) and not is_file_mount(mount)
        ]
        if not below:
            continue
        top = max(below)
        layer = new_layers.setdefault(top, f"{folder}/mask-{len(new_layers)}")
        target = layer + path[len(top) :]
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if content is None:
            os.mknod(target, stat.S_IFCHR, 0)
        else:
            _write(target, content, old)
    return tuple(
        Mount(path=at, layers=[*mount.layers, new_layers[at]]) if at in new_layers else mount
        for at, mount in kept.items()
    )


def _write(path: str, content: bytes, old: os.stat_result | None) -> None:
    with open(path, "xb") as file:
        file.write(content)
    if old and stat.S_ISREG(old.st_mode):
        os.chmod(path, old.st_mode & 0o777)
        # Python takes a file of the same size and second for the one that it has compiled.
        modified = max(time.time(), old.st_mtime + 2)
        os.utime(path, (modified, modified))


def git_masks(view: Layers, git_folder: str) -> Masks:
    """Leave the history and the index. The rest can hold credentials, or names programs to run."""
    masks: Masks = {}
    pending = [git_folder]
    while pending:
        folder = pending.pop()
        names = view.names(folder)
        if "HEAD" not in names:
            # A submodule's name may hold slashes, so its git folder can lie further down.
            pending += [f"{folder}/{name}" for name in names]
            continue
        masks |= {f"{folder}/{n}": None for n in names if not _KEPT_IN_A_GIT_FOLDER.fullmatch(n)}
        masks[f"{folder}/refs/stash"] = None
        # Git falls back on the .gitattributes in the index, and this file overrules them all.
        masks[f"{folder}/info/attributes"] = b"* !diff !filter\n"
        if config := view.find(f"{folder}/config"):
            masks[f"{folder}/config"] = _plain_git_config(config)
        pending += [f"{folder}/{name}" for name in ("modules", "worktrees") if name in names]
    return masks


def imitate_git_folder(real: str, folder: Path) -> str:
    """Links to the history, beside a config that holds no credentials."""
    folder.mkdir()
    (folder / "config").write_bytes(_plain_git_config(f"{real}/config"))
    for name in filter(_KEPT_IN_A_GIT_FOLDER.fullmatch, os.listdir(real)):
        if name != "config":
            (folder / name).symlink_to(f"{real}/{name}")
    return str(folder)


def _plain_git_config(path: str) -> bytes:
    text = b""
    with contextlib.suppress(OSError, files.NotRegularError):
        text = files.read_regular(os.path.realpath(path), _LARGEST_GIT_CONFIG)
    lines = []
    for section, keys in _GIT_SECTIONS.items():
        lines.append(f"[{section}]".encode())
        lines += re.findall(rf"(?im)^[ \t]*(?:{keys})[ \t]*=[^\n#;]*".encode(), text)
    return b"\n".join(lines) + b"\n"


def secret_masks(ignored: Sequence[str]) -> Masks:
    """Hide the secrets among these paths and near the top of their folders, shallowest first.

    A settings file that the project needs is shown with its passwords taken out.
    """
    masks: Masks = {}
    pending = collections.deque((path, _LIKELY_SECRET, True) for path in ignored)
    searched = read = 0
    while pending:
        path, patterns, is_written_by_hand = pending.popleft()
        name = os.path.basename(path)
        # Packages bring certificates that they need, and some people call their environment .env.
        if name in _PACKAGE_FOLDERS or os.path.exists(f"{path}/pyvenv.cfg"):
            masks[f"{path}/pip.conf"] = None
        elif name_pattern(patterns).match(name):
            masks[path] = None
        elif not (info := lstat(path)):
            continue
        elif stat.S_ISDIR(info.st_mode) and searched < _MOST_SEARCHED:
            is_written_by_hand &= not (is_build_folder(path) or name.endswith("cache"))
            with contextlib.suppress(OSError), os.scandir(path) as entries:
                for entry in itertools.islice(entries, _MOST_SEARCHED // 4):
                    searched += 1
                    if (
                        is_written_by_hand
                        or entry.is_dir()
                        or name_pattern(SECRET_FILES).match(entry.name)
                    ):
                        pending.append((entry.path, SECRET_FILES, is_written_by_hand))
        elif stat.S_ISREG(info.st_mode) and not has_binary_ending(path) and read < _MOST_READ:
            read += 1
            masks |= _without_secrets(path, info.st_ctime_ns)
    return masks


@functools.lru_cache(maxsize=4096)
def _without_secrets(path: str, changed_at: int) -> Masks:
    with contextlib.suppress(OSError, files.NotRegularError, UnicodeError):
        mode, beside = os.stat(path).st_mode, os.stat(os.path.dirname(path)).st_mode
        # Its owner has closed it to others on purpose.
        if beside & 0o044 and not mode & 0o044:
            return {path: None}
        text = files.read_regular(path, _LARGEST_READ).decode()
        if os.path.getsize(path) < _LARGEST_READ and (cleaned := redact_code(text)) != text:
            return {path: cleaned.encode()}
    return {}


def all_but(paths: Iterable[str], needed: Sequence[str]) -> list[str]:
    """The paths, with each folder that holds a needed one replaced by the rest of its content."""
    found, pending = [], list(paths)
    while pending:
        path = pending.pop()
        if any(is_within(path, one) for one in needed):
            continue
        if any(is_within(one, path) for one in needed) and not os.path.islink(path):
            with contextlib.suppress(OSError):
                pending += [entry.path for entry in os.scandir(path)]
        else:
            found.append(path)
    return found


def pinned_files(mounts: Iterable[Mount]) -> Iterator[str]:
    """Those laid over a live folder, such as a plan. They are the subject, even if ignored."""
    for mount in mounts:
        if mount.layers[0] == mount.path:
            for layer in mount.layers[1:]:
                for folder, _, names in os.walk(layer):
                    yield from (f"{mount.path}{folder[len(layer) :]}/{name}" for name in names)


def find_named(mounts: Iterable[Mount], patterns: tuple[str, ...], skipped: set[str]) -> set[str]:
    """The paths, at any depth, that end in one of the patterns. `.git` is found but not entered."""
    found: set[str] = set()
    for mount in mounts:
        for layer in mount.layers:
            if layer == mount.path:
                paths: Iterable[str] = _walk(layer, patterns, skipped)
            else:
                info = os.stat(layer)
                paths = _walk_frozen(layer, patterns, (info.st_ino, info.st_ctime_ns))
            found.update(mount.path + path[len(layer) :] for path in paths)
    return found


@functools.lru_cache(maxsize=64)
def _walk_frozen(layer: str, patterns: tuple[str, ...], stamp: object) -> list[str]:
    """A pin's layer never changes, and its largest one serves many runs."""
    return list(_walk(layer, patterns, set()))


def _walk(top: str, patterns: tuple[str, ...], skipped: set[str]) -> Iterator[str]:
    may_match = name_pattern((*patterns, ".git")).match
    endings = [f"*/{pattern.removeprefix('**/').strip('/').lower()}" for pattern in patterns]
    pending = [top]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if may_match(entry.name) and (
                    entry.name == ".git"
                    or any(fnmatch.fnmatchcase(entry.path.lower(), end) for end in endings)
                ):
                    yield entry.path
                elif entry.is_dir(follow_symlinks=False) and entry.path not in skipped:
                    pending.append(entry.path)
