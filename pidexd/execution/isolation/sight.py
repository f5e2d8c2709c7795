"""Work out which files an isolated job sees: the subject, its programs, and no secret."""

import dataclasses
import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass

from pidexd.execution.fence.base import FenceSpec, Isolation
from pidexd.execution.fence.overlay.view import Layers
from pidexd.execution.host.home import link_into_home
from pidexd.execution.isolation import masks, variables
from pidexd.execution.isolation.programs import (
    SYSTEM_SETTINGS,
    VisiblePaths,
    may_hold_a_login,
    outside_the_change,
    private_system_paths,
    real_home,
    top_of_the_change,
)
from pidexd.execution.isolation.sandbox import Sandbox
from pidexd.records.job import LaneJob, Mount
from pidexd.runners.registry import agent_programs
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.git_folder import git_folders
from pidexd.source.kinds import is_dependency_folder
from pidexd.source.pin.secrets import SECRET_FILES

_LONGEST_PATH = 1024
# The user's own list of safe folders is out of sight, with the rest of their config.
_TRUSTING_GIT = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
}


@dataclass(frozen=True)
class Sight:
    job: LaneJob
    sandbox: Sandbox
    # The user's PATH.
    search_path: str
    # The program that the job starts with, which may be a shell around its own.
    program: str
    # What the user and the job's runner want it to read.
    readable: Sequence[str]
    # The ignored files and folders in its view. None outside a repository.
    ignored: Sequence[str] | None

    def restrict(self, spec: FenceSpec) -> FenceSpec:
        """For a fence with a private view: the spec, cut down to what the job may see."""
        mounts = {mount.path: mount for mount in spec.mounts}
        repositories = set(_git_folder(spec.workspace))
        for folder in repositories:
            if not Layers(spec.workspace, spec.mounts).covers(folder):
                mounts[folder] = Mount(path=folder, layers=[folder])
        shown = tuple(mounts[path] for path in sorted(mounts))

        if self.sandbox.runs_the_project:
            masked = self._secrets()
            repositories |= {f"{mount.path}/.git" for mount in shown}
        else:
            masked, nested = self._all_but_the_subject(shown, repositories)
            repositories |= nested
        layers = Layers(spec.workspace, shown)
        for folder in repositories:
            masked |= masks.git_masks(layers, folder)
        visible = self._visible()
        readable, links = visible.mounts()
        if self.job.origin not in (None, self.job.workspace):
            # PATH may lead into the project of which this is a copy, and so to other code.
            readable = outside_the_change(readable, self.job.origin)
        # Only the home folder is known to lie where an overlay can be mounted.
        caches = [
            path for path in visible.caches if spec.real_home and is_within(path, spec.real_home)
        ]
        return dataclasses.replace(
            spec,
            mounts=masks.lay_over(spec.workspace, shown, masked | self._own_files(), spec.layers),
            hidden=(*spec.hidden, *private_system_paths(), *map(os.path.realpath, SYSTEM_SETTINGS)),
            home=self._empty_home(),
            real_home=None,
            isolation=Isolation(readable, links, caches, _TRUSTING_GIT),
        )

    def restrict_in_place(self, spec: FenceSpec) -> FenceSpec:
        """The same for a fence that shows the real files, and can only deny reading one."""
        job, visible = self.job, self._visible()
        visible.add(top_of_the_change(job.workspace))
        # A private checkout borrows the project's history.
        visible.add(*(f"{folder}/objects" for folder in _git_folder(job.origin or job.workspace)))
        hidden = [*spec.hidden, *private_system_paths(), *self._secrets()]
        # A tool stops at settings that it cannot read, where it would pass over missing ones.
        hidden += map(os.path.realpath, filter(may_hold_a_login, SYSTEM_SETTINGS))
        told = {**_TRUSTING_GIT, "GIT_CONFIG_NOSYSTEM": "1"}
        for folder in _git_folder(job.workspace):
            visible.add(folder)
            configs = [f"{folder}/config", *glob.glob(f"{glob.escape(folder)}/modules/*/config")]
            hidden += [f"{folder}/hooks", *filter(may_hold_a_login, configs)]
            # Git stops at a config that it cannot read.
            if configs[0] in hidden:
                told["GIT_COMMON_DIR"] = masks.imitate_git_folder(folder, spec.tmp / ".git-common")
        readable, links = visible.mounts()
        return dataclasses.replace(
            spec,
            hidden=tuple(filter(os.path.lexists, hidden)),
            home=link_into_home(real_home(), spec.tmp / ".home", [*readable, *links]),
            isolation=Isolation(readable, links, variables=told),
        )

    def _empty_home(self) -> str:
        """It is at the usual path, so that what is installed below it is still found."""
        home = real_home()
        shown = (self.job.workspace, *(mount.path for mount in self.job.view))
        if home == "/" or any(is_within(home, path) for path in shown):
            return "/tmp/home"
        return home

    def _visible(self) -> VisiblePaths:
        job = self.job
        searched = outside_the_change(self.search_path.split(os.pathsep), job.workspace)
        visible = VisiblePaths(real_home(), os.pathsep.join(searched))
        visible.add(*self.readable)
        visible.add(*(os.environ.get(name, "") for name in variables.CERTIFICATE_VARIABLES))
        visible.add_program(self.program)
        if self.sandbox.calls_a_model:
            visible.add_program(job.command[0])
            # A command names its script or its settings, perhaps as --option=PATH.
            named = [w.rpartition("=")[2] for w in job.command[1:] if len(w) < _LONGEST_PATH]
            visible.add(*outside_the_change(map(os.path.expanduser, named), job.workspace))
        if self.sandbox.runs_the_project:
            visible.add_toolchains()
            visible.add(*(os.environ.get(name, "") for name in variables.TOOLCHAIN_FOLDERS))
            visible.add(*outside_the_change(self._named_files(), job.workspace))
            # The user may keep these elsewhere, behind a link.
            visible.add(*filter(os.path.islink, filter(is_dependency_folder, self.ignored or ())))
            for path in (*(self.ignored or ()), os.environ.get("VIRTUAL_ENV", "")):
                visible.add_base_python(path)
        return visible

    def _named_files(self) -> list[str]:
        """What the request gives the job to read or to change."""
        named = (*self.job.inputs, *self.job.target_paths)
        return [os.path.normpath(os.path.join(self.job.workspace, path)) for path in named]

    def _secrets(self) -> masks.Masks:
        root, ignored = self.job.workspace, self.ignored
        if ignored is None:
            ignored = [f"{root}/{name}" for name in os.listdir(root)]
        top = top_of_the_change(root)
        # A repository of dotfiles ignores the rest of the home folder.
        masked: masks.Masks = {path: None for path in ignored if not is_within(path, top)}
        masked |= masks.secret_masks([path for path in ignored if is_within(path, top)])
        named = self._named_files()
        return {path: content for path, content in masked.items() if path not in named}

    def _all_but_the_subject(
        self, shown: Sequence[Mount], repositories: set[str]
    ) -> tuple[masks.Masks, set[str]]:
        """Masks for ignored files and for the change's agent settings, and the git folders met."""
        job = self.job
        needed = [os.path.join(job.workspace, path) for path in (job.artifact, *job.inputs)]
        hidden = []
        if self.ignored:
            hidden = masks.all_but(self.ignored, [*needed, *masks.pinned_files(shown)])
        of_runners = {
            name for agent in agent_programs().values() for name in agent.configuring_files
        }
        patterns = (*masks.CONFIGURING_FILES, *sorted(of_runners))
        if not repositories:
            patterns += SECRET_FILES
        trees = [m for m in shown if not any(is_within(m.path, g) for g in repositories)]
        found = masks.find_named(trees, patterns, skipped=set(hidden))
        nested = {path for path in found if path.endswith("/.git")}
        return dict.fromkeys([*hidden, *(found - nested)]), nested

    def _own_files(self) -> masks.Masks:
        """What a script lays over the subject, such as a patched file."""
        own = self.job.script.files if self.job.script else {}
        for path in own:
            if {"", ".", ".."} & set(path.split("/")):
                raise WorkspaceError(f"{path} does not lie inside the project")
        return {f"{self.job.workspace}/{path}": content for path, content in own.items()}


def _git_folder(project: str) -> list[str]:
    """The one that the project's work trees share, unless it is in no repository."""
    folders = git_folders(project)
    return [folders[1]] if folders and os.path.isdir(folders[1]) else []
