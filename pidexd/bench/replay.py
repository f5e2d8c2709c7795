"""Show a lane a commit and its past, with today's dependencies and nothing else that came later."""

import importlib.metadata
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from anyio.to_thread import run_sync

from pidexd.core.files import remove_tree
from pidexd.execution.host.attempt import HostAttempt
from pidexd.execution.host.place import HostPlace
from pidexd.execution.isolation.sandbox import sandbox_for
from pidexd.records.job import LaneJob, Mount
from pidexd.records.run import OUTPUT_FOLDER, Run
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.git import Git, path_list, split_names
from pidexd.source.host import HostWorkspace
from pidexd.source.repository import Repository, find_repository

_PACKAGE_FOLDERS = ("node_modules", "vendor", "bower_components")
# Build tools keep today's code in these, among the packages.
_CACHES = (".cache", ".vite")


@dataclass(frozen=True)
class Replay:
    """A repository that holds one commit of the project and its ancestors.

    It has no checkout, since lanes are shown a pin of the commit.
    """

    origin: Repository
    top: Path

    @property
    def project(self) -> str:
        return str(self.top / self.origin.prefix)

    async def make(self, commit: str) -> None:
        """It can be repeated after a restart, while lanes are at work in the repository."""
        if await run_sync(self._is_kept):
            return
        git = Git(HostWorkspace(str(self.top)))
        await git.run("init", "--template=", f"--object-format={self.origin.object_format}")
        if self.origin.is_shallow:
            await run_sync(shutil.copy, f"{self.origin.common_dir}/shallow", self.top / ".git")
        borrowing = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": path_list(self._origins_objects)}
        await Git(git.workspace, environment=borrowing).run(
            *("pack-objects", "--revs", "--quiet", "--window=0", "--compression=1"),
            *("--delta-base-offset", ".git/objects/pack/pack"),
            stdin=f"{commit}\n".encode(),
        )
        await git.run("update-ref", "--no-deref", "HEAD", commit)
        await git.run("read-tree", commit)
        await run_sync(self._add_dependencies, await _dependencies(self.origin))

    def add_the_future(self) -> None:
        """Let it read the project's later commits. No lane may run in it afterwards."""
        self._alternates.write_bytes(os.fsencode(f"{self._origins_objects}\n"))

    def remove(self) -> None:
        """Only the lanes' artifacts stay, for as long as the bench's run."""
        remove_tree(self.top / ".git")

    @property
    def _origins_objects(self) -> str:
        return f"{self.origin.common_dir}/objects"

    @property
    def _alternates(self) -> Path:
        return self.top / ".git/objects/info/alternates"

    def _is_kept(self) -> bool:
        if (self.top / ".git/info/exclude").exists() and not self._alternates.exists():
            return True
        self.remove()
        os.makedirs(self.project, mode=0o700, exist_ok=True)
        return False

    def _add_dependencies(self, dependencies: dict[str, str]) -> None:
        """A virtual environment works only at its own path. Packages are mounted in the replay."""
        for path, real in dependencies.items():
            link = self.top / path
            if not _is_environment(real):
                # This link puts the packages' programs on a job's PATH.
                link, real = link / ".bin", f"{real}/.bin"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(real)
        # This file comes last, because it marks the repository as complete.
        rules = "".join(f"/{path}\n" for path in dependencies) + f"{OUTPUT_FOLDER}\n"
        (self.top / ".git/info").mkdir(exist_ok=True)
        (self.top / ".git/info/exclude").write_bytes(os.fsencode(rules))


class ReplayPlace(HostPlace):
    """This machine, for a run in a `Replay`. Every job loses sight of the project itself."""

    async def prepare(self, run: Run) -> None:
        await super().prepare(run)
        if reason := await self.why_no_isolation():
            raise WorkspaceError(f"later code cannot be hidden from the lanes: {reason}")
        assert run.replay_of
        self._origin = run.replay_of
        git = Git(HostWorkspace(run.replay_of))
        origin = await find_repository(git)
        listing = (await git.answer("worktree", "list", "--porcelain") or "").split("\n")
        checkouts = [line.partition(" ")[2] for line in listing if line.startswith("worktree ")]
        top = f"{run.project}/".removesuffix(origin.prefix)
        dependencies = await _dependencies(origin)
        self._dependencies = {top + path: real for path, real in dependencies.items()}
        await run_sync(self._look_around, {origin.top, origin.common_dir, *checkouts})

    def attempt(self, job: LaneJob) -> HostAttempt:
        # That folder holds the other lanes' reviews of this commit.
        shown = {m.path: m for m in job.view if m.path != f"{job.workspace}/{OUTPUT_FOLDER}"}
        if sandbox_for(job).runs_the_project:
            for path, mounts in self._mounts_for.items():
                if any(path in mount.ignored for mount in job.view):
                    shown |= {mount.path: mount for mount in mounts}
        # With the project as its origin, a job's editable installs resolve to the replay.
        update = {"view": [shown[path] for path in sorted(shown)], "origin": self._origin}
        return super().attempt(job.model_copy(update=update))

    def _look_around(self, checkouts: set[str]) -> None:
        """Work out what to hide, and the mounts that bring each dependency folder in."""
        self._mounts_for: dict[str, list[Mount]] = {}
        environments = list(filter(None, [os.environ.get("VIRTUAL_ENV")]))
        for path, real in self._dependencies.items():
            if _is_environment(real):
                environments.append(real)
                self._mounts_for[path] = [Mount(path=real, layers=[real])]
                continue
            # The folder in the replay has no files, so it serves as an empty one.
            caches = [name for name in _CACHES if os.path.isdir(f"{real}/{name}")]
            covers = [Mount(path=f"{path}/{name}", layers=[path]) for name in caches]
            self._mounts_for[path] = [Mount(path=path, layers=[real]), *covers]
        outermost = {c for c in checkouts if not any(is_within(c, o) for o in checkouts - {c})}
        copies = [path for folder in environments for path in _installed_copies(folder, checkouts)]
        self._hidden = (*self._hidden, *outermost, *copies)


async def _dependencies(origin: Repository) -> dict[str, str]:
    """The real path of each untracked folder with installed packages, by its path from the top."""
    git = origin.git(HostWorkspace(origin.top))
    listing = await git.run("ls-files", "-z", "--others", "--directory")

    def choose() -> dict[str, str]:
        paths = (path.removesuffix("/") for path in split_names(listing.stdout))
        return {
            path: real
            for path in paths
            if os.path.isdir(real := os.path.realpath(f"{origin.top}/{path}"))
            if os.path.basename(path) in _PACKAGE_FOLDERS or _is_environment(real)
        }

    return await run_sync(choose)


def _is_environment(folder: str) -> bool:
    return os.path.exists(f"{folder}/pyvenv.cfg") or os.path.exists(f"{folder}/conda-meta")


def _installed_copies(environment: str, checkouts: set[str]) -> Iterator[str]:
    """What `pip install .` has copied from the project into the environment."""
    for site in Path(os.path.realpath(environment)).glob("lib/*/site-packages"):
        for package in importlib.metadata.distributions(path=[str(site)]):
            source = json.loads(package.read_text("direct_url.json") or "{}")
            folder = unquote(urlsplit(source.get("url", "")).path)
            is_ours = any(is_within(folder, checkout) for checkout in checkouts)
            if is_ours and not source.get("dir_info", {}).get("editable"):
                names = {file.parts[0] for file in package.files or ()} - {".."}
                yield from (str(site / name) for name in names if not name.endswith(".dist-info"))
