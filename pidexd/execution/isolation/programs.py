"""Which of this machine's paths an isolated job may read: the system, and the programs it runs."""

import contextlib
import functools
import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from pidexd.source import files
from pidexd.source.base import is_within

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc"),
    *("/sys/devices/system/cpu", "/nix/store", "/gnu/store"),
)
# These are readable by all, and yet people keep projects or credentials in them.
_PRIVATE_IN_THE_SYSTEM = (
    *("/usr/src", "/usr/local/src", "/etc/environment", "/etc/gitconfig", "/etc/pip.conf"),
    *("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/etc/uv", "/etc/apt/auth.conf.d"),
)
# Where version managers keep interpreters and packages in the home folder, and no credentials.
_TOOLCHAINS = (
    *(".local/share/uv/python", ".local/share/mise", ".local/share/pnpm", ".local/share/fnm"),
    *(".pyenv", ".rbenv", ".asdf", ".volta", ".nvm/versions", ".bun/install/global"),
    *(".rustup", ".cargo/registry", "go/pkg/mod", ".sdkman/candidates"),
)
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg", "ssl")
_ENVIRONMENTS = (".venv", "venv", "env", ".env")
_MOST_LINKS = 40
_MOST_INTERPRETERS = 4


def outside_the_change(paths: Iterable[str], workspace: str) -> list[str]:
    """Without those through which a change could supply a program, or a link to a secret."""
    home = os.path.realpath(os.path.expanduser("~"))
    tops = (str(folder) for folder in Path(workspace).parents if (folder / ".git").exists())
    # A repository of dotfiles at the top of the home folder is not the change's.
    top = next((top for top in tops if not is_within(home, top)), workspace)
    return [
        path
        for path in paths
        if os.path.isabs(path)
        and not any(
            is_within(os.path.realpath(step), top) for step in (Path(path), *Path(path).parents)
        )
    ]


def with_project_tools(search_path: str, workspace: str, ignored: Sequence[str]) -> str:
    """As if the project's virtual environment were active, which it seldom is for a daemon."""
    environments = [
        f"{folder}/bin"
        for folder in (f"{workspace}/{name}" for name in _ENVIRONMENTS)
        if folder in ignored and os.access(f"{folder}/bin/python", os.X_OK)
    ]
    modules = f"{workspace}/node_modules"
    last = [f"{modules}/.bin"] if modules in ignored else []
    return os.pathsep.join([*environments[:1], search_path, *last])


class VisiblePaths:
    """Real files and folders, and the links that lead to them."""

    def __init__(self, home: str, search_path: str) -> None:
        self._home = home
        self._search_path = search_path
        self._real: set[str] = set()
        self._links: dict[str, str] = {}
        self.add(*_SYSTEM)
        for folder in search_path.split(os.pathsep):
            if not is_within(os.path.realpath(folder), home):
                self.add_program_folder(folder)

    def add(self, *paths: str) -> None:
        for path in paths:
            if os.path.isabs(path) and os.path.exists(path):
                real = self._follow(path)
                # A PATH entry or a stray argument must not open the whole home folder, or /tmp.
                if not is_within(self._home, real) and not os.stat(real).st_mode & stat.S_ISVTX:
                    self._real.add(real)

    def add_toolchains(self) -> None:
        """A proof may use any language, so it gets those that are installed in the home folder."""
        self.add(*(f"{self._home}/{name}" for name in _TOOLCHAINS))
        for folder in self._search_path.split(os.pathsep):
            self.add_program_folder(folder)

    def add_program_folder(self, folder: str) -> None:
        prefix, name = os.path.split(folder.rstrip("/"))
        self.add(folder)
        if name == ".bin" and prefix.endswith("/node_modules"):
            self.add(prefix)
        elif name in ("bin", "sbin"):
            self.add(*(f"{prefix}/{sibling}" for sibling in _BESIDE_BIN))
            # In ~/.local, `share` holds the user's data and other programs' logins.
            if prefix not in (self._home, f"{self._home}/.local"):
                self.add(f"{prefix}/share")
            self.add_base_python(prefix)

    def add_base_python(self, environment: str) -> None:
        """The interpreter that a virtual environment, if this is one, was made from."""
        python = f"{environment}/bin/python"
        if os.path.isfile(f"{environment}/pyvenv.cfg") and os.path.islink(python):
            folder = os.path.dirname(self._follow(python))
            is_python = os.path.basename(os.path.realpath(python)).startswith(("python", "pypy"))
            if is_python and folder.endswith("/bin") and os.access(python, os.X_OK):
                self.add(python, *(f"{folder[:-4]}/{sibling}" for sibling in _BESIDE_BIN))

    def add_program(self, name: str) -> str | None:
        """Its installation and its interpreter's. Returns its path, if it is installed."""
        first = program = shutil.which(name, path=self._search_path)
        for _ in range(_MOST_INTERPRETERS):
            if not program or not os.path.isabs(program):
                break
            self._add_installation(program)
            interpreter = _interpreter(program)
            program = interpreter and shutil.which(interpreter, path=self._search_path)
        return first

    def _add_installation(self, program: str) -> None:
        self.add(program)
        for path in {program, os.path.realpath(program)}:
            folder = os.path.dirname(path)
            prefix = os.path.dirname(folder)
            roots = (f"{self._home}/{name}" for name in _TOOLCHAINS)
            self.add(*(root for root in roots if is_within(path, root)))
            if "/node_modules/" in path:
                self.add(path.partition("/node_modules/")[0] + "/node_modules")
            elif folder.endswith("/bin") and prefix not in (self._home, f"{self._home}/.local"):
                self.add_program_folder(folder)

    def mounts(self) -> tuple[list[str], dict[str, str]]:
        """The paths to bind and the links to make, less those that a bound folder holds."""
        bound: list[str] = []
        for path in sorted(self._real):
            if not _inside_any(path, bound):
                bound.append(path)
        return bound, {at: to for at, to in self._links.items() if not _inside_any(at, bound)}

    def _follow(self, path: str) -> str:
        """The real path. Each link on the way is noted, so that the job can take the same way."""
        real, names = "/", path.split("/")[::-1]
        for _ in range(_MOST_LINKS):
            while names and not os.path.islink(step := os.path.join(real, names[-1])):
                real = os.path.normpath(step)
                names.pop()
            if not names:
                break
            self._links[step] = target = os.readlink(step)
            names[-1:] = target.split("/")[::-1]
            if os.path.isabs(target):
                real = "/"
        return real


def _inside_any(path: str, folders: Iterable[str]) -> bool:
    return any(is_within(path, folder) for folder in folders)


def _interpreter(program: str) -> str | None:
    try:
        start = files.read_regular(os.path.realpath(program), 256)
    except (OSError, files.NotRegularError):
        return None
    if not start.startswith(b"#!"):
        return None
    words = os.fsdecode(start[2:].partition(b"\n")[0]).split()
    named = (w for w in words if not (w.endswith("/env") or w.startswith("-") or "=" in w))
    return next(named, None)


@functools.cache
def private_system_paths() -> Sequence[str]:
    """With whatever in /etc this user may read and others may not, as root may /etc/shadow."""
    found = [os.path.realpath(path) for path in _PRIVATE_IN_THE_SYSTEM]
    pending = ["/etc"]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_symlink() or entry.path in found:
                    continue
                if not entry.stat().st_mode & stat.S_IROTH:
                    found += [entry.path] if os.access(entry.path, os.R_OK) else []
                elif entry.is_dir():
                    pending.append(entry.path)
    return found
