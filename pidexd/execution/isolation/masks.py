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

from pidexd.execution.fence.overlay.view import View, is_file_mount
from pidexd.records.job import Mount
from pidexd.source import files
from pidexd.source.base import is_within

# By absolute path: the new content, or None to hide it.
Masks = dict[str, bytes | None]

# Besides each agent program's own files. The last two tell search tools what to pass over.
CONFIGURING_FILES = (".pidexd.toml", ".gitattributes", ".ignore", ".rgignore")
# Only untracked files are hidden for having one of these names.
SECRET_FILES = (
    *(".env", ".env.*", "*.env", ".envrc", ".dev.vars", ".npmrc", ".yarnrc.yml", ".pypirc"),
    *(".netrc", ".git-credentials", ".aws", ".ssh", ".kube", "id_rsa*", "id_ecdsa*", "id_ed25519*"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.tfvars", "*.tfstate*", "settings.local.json"),
)
_LIKELY_SECRET = (*SECRET_FILES, "*secret*", "*credential*", "auth.json")
# Inside an ignored folder, a name such as secrets.js is more likely built code.
_SECRET_DATA = (
    *SECRET_FILES,
    "auth.json",
    *(
        f"*{word}{ending}"
        for word in ("secret", "secrets", "credentials")
        for ending in (".json", ".toml", ".yaml", ".yml", ".ini", ".txt")
    ),
)
_PACKAGE_FOLDERS = ("node_modules", "site-packages", "vendor", "__pycache__", "agents.output")
# Every run of a script pays for this search.
_MOST_SEARCHED = 2000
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
    view = View(workspace, mounts)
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


def git_masks(view: View, git_folder: str) -> Masks:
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


def _plain_git_config(path: str) -> bytes:
    text = b""
    with contextlib.suppress(OSError, files.NotRegularError):
        text = files.read_regular(os.path.realpath(path), _LARGEST_GIT_CONFIG)
    lines = []
    for section, keys in _GIT_SECTIONS.items():
        lines.append(f"[{section}]".encode())
        lines += re.findall(rf"(?im)^[ \t]*(?:{keys})[ \t]*=[^\n#;]*".encode(), text)
    return b"\n".join(lines) + b"\n"


def find_secrets(untracked: Sequence[str]) -> Iterator[str]:
    """Those that are named like secrets, and such files in the other folders, shallowest first."""
    pending: collections.deque[tuple[str, tuple[str, ...]]] = collections.deque()
    pending.extend((path, _LIKELY_SECRET) for path in untracked)
    room = _MOST_SEARCHED
    while pending:
        path, patterns = pending.popleft()
        name = os.path.basename(path)
        # Packages bring certificates that they need, and some people call their environment .env.
        if name in _PACKAGE_FOLDERS or os.path.exists(f"{path}/pyvenv.cfg"):
            continue
        if _name_pattern(patterns).match(name):
            yield path
        elif room > 0 and not os.path.islink(path):
            with contextlib.suppress(OSError), os.scandir(path) as entries:
                for entry in itertools.islice(entries, _MOST_SEARCHED // 4):
                    room -= 1
                    if entry.is_dir() or _name_pattern(_SECRET_DATA).match(entry.name):
                        pending.append((entry.path, _SECRET_DATA))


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
    may_match = _name_pattern((*patterns, ".git")).match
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


@functools.cache
def _name_pattern(patterns: tuple[str, ...]) -> re.Pattern[str]:
    names = (pattern.rstrip("/").rpartition("/")[2] for pattern in patterns)
    return re.compile("|".join(map(fnmatch.translate, names)), re.IGNORECASE)
