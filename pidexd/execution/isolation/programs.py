"""Which of this machine's paths an isolated job may read: the system, and the programs it runs."""

import contextlib
import functools
import os
import re
import shutil
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from pidexd.core.redact import redact
from pidexd.source import files
from pidexd.source.base import is_within
from pidexd.source.work_tree import work_tree

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc"),
    *("/sys/devices/system/cpu", "/nix/store", "/gnu/store"),
)
# These are readable by all, and yet people keep projects or credentials in them.
_PRIVATE_IN_THE_SYSTEM = ("/usr/src", "/usr/local/src", "/etc/environment", "/etc/apt/auth.conf.d")
SYSTEM_SETTINGS = (
    *("/etc/gitconfig", "/etc/pip.conf", "/etc/uv/uv.toml"),
    *("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"),
)
# Where version managers keep interpreters and packages in the home folder, and no credentials.
_TOOLCHAINS = (
    *(".local/share/uv/python", ".local/share/mise", ".local/share/pnpm", ".local/share/fnm"),
    *(".pyenv", ".rbenv", ".asdf", ".volta", ".nvm/versions", ".nvm/alias", ".nvm/nvm.sh"),
    *(".bun/install/global", ".rustup", ".sdkman/candidates", ".cache/node/corepack", "sdk"),
    *(".local/share/uv/tools", ".local/share/pipx/venvs", ".local/pipx/venvs", ".virtualenvs"),
    *(".cache/pypoetry/virtualenvs", ".local/share/virtualenvs", ".cache/ms-playwright"),
)
# Build tools take locks in these, or unpack what they hold. Each lies below the folder that its
# variable names, or else below the usual one.
_PACKAGE_CACHES = (
    ("CARGO_HOME", ".cargo", ("registry", "git"), "config.toml"),
    ("GOPATH", "go", ("pkg/mod",), None),
    ("GRADLE_USER_HOME", ".gradle", ("caches", "wrapper", "jdks"), None),
    ("MAVEN_USER_HOME", ".m2", ("repository", "wrapper"), "settings.xml"),
)
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg", "ssl")
# With one of these beside `bin`, the whole folder is a JDK, Go, or Homebrew.
_WHOLE_INSTALLATIONS = ("lib/jrt-fs.jar", "pkg/tool", "Cellar")
_MOST_LINKS = 40
_MOST_INTERPRETERS = 4


def real_home() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def top_of_the_change(workspace: str) -> str:
    """The top of its repository. One of dotfiles, around the whole home folder, does not count."""
    top = work_tree(workspace) or workspace
    return workspace if is_within(real_home(), top) else top


def outside_the_change(paths: Iterable[str], workspace: str) -> list[str]:
    """Without those through which a change could supply a program, or a link to a secret."""
    top = top_of_the_change(workspace)
    return [
        path
        for path in paths
        if os.path.isabs(path)
        and not any(
            is_within(os.path.realpath(step), top) for step in (Path(path), *Path(path).parents)
        )
    ]


class VisiblePaths:
    """Real files and folders, and the links that lead to them."""

    def __init__(self, home: str, search_path: str) -> None:
        self._home = home
        self._search_path = search_path
        self._real: set[str] = set()
        self._links: dict[str, str] = {}
        # Those of the folders in which a job should be able to write, without effect.
        self.caches: list[str] = []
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
        """A project may use any of the languages that are installed in the home folder."""
        self.add(*(f"{self._home}/{name}" for name in _TOOLCHAINS))
        for folder in self._search_path.split(os.pathsep):
            self.add_program_folder(folder)
        # PATH may hold only a link to one of these, which needs the rest of its installation.
        for name in ("go", "java"):
            self.add_program(name)
        for variable, usual, names, settings in _PACKAGE_CACHES:
            folder = os.environ.get(variable) or f"{self._home}/{usual}"
            caches = [f"{folder}/{name}" for name in names if os.path.isdir(f"{folder}/{name}")]
            self.add(*caches)
            self.caches += map(os.path.realpath, caches)
            # A cache is sorted by the mirror that the settings name.
            if settings and not may_hold_a_login(f"{folder}/{settings}"):
                self.add(f"{folder}/{settings}")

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
                if any(os.path.exists(f"{prefix}/{sign}") for sign in _WHOLE_INSTALLATIONS):
                    self.add(prefix)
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


def may_hold_a_login(settings_file: str) -> bool:
    try:
        text = files.read_regular(os.path.realpath(settings_file), 1024 * 1024).decode("latin-1")
    except (OSError, files.NotRegularError):
        return False
    return (
        bool(
            re.search(
                r"(?i)password|(?:token|_auth) *=|extraheader|\[include|https?://[^/\s]*@", text
            )
        )
        or redact(text) != text
    )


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
