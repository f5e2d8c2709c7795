"""The interface that every fence backend gives."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import anyio.to_thread

from pidexd.core.files import remove_tree
from pidexd.execution.fence.overlay.mounts import HeldMounts
from pidexd.execution.fence.policy import (
    Change,
    GitFacts,
    Judgement,
    Rules,
    in_question,
    is_cache,
    is_nested_cache,
    judge,
)
from pidexd.records.job import Mount
from pidexd.records.run import FenceReport, Restriction
from pidexd.source.base import Workspace
from pidexd.source.git import Git


@dataclass(frozen=True)
class Isolation:
    """All that an isolated job sees of this machine."""

    readable: Sequence[str]
    # By path, the target of each link that leads to those.
    links: Mapping[str, str]
    # Those of the readable folders that it should be able to write to, without effect.
    caches: Sequence[str] = ()
    # What programs must be told, so that they do not stumble over what is out of sight.
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class FenceSpec:
    """What a fence needs to know about one lane."""

    workspace: str
    rules: Rules
    # The lane's own folder. It may write to `scratch/tmp`; the rest is the fence's.
    scratch: Path
    # The daemon's socket and secrets, and other ways out.
    hidden: tuple[str, ...]
    # pidexd's own state, which keeps changing, should it lie in the workspace.
    unwatched: tuple[str, ...]
    max_manifest_files: int
    # Outside the workspace, for a fence that can only watch: what decides what the user's next
    # session of the agent program runs, and the lane's inputs.
    program_files: tuple[str, ...] = ()
    # The next four are for a fence with a private view. First, what the workspace is mounted from.
    mounts: tuple[Mount, ...] = ()
    # The home folder, and where its throw-away overlay goes. None if it cannot have one.
    real_home: str | None = None
    home: str | None = None
    # Whether a second, unjudged view of the workspace is mounted at `copy`.
    scratch_copy: bool = False
    # The rest is for any fence that can restrict it.
    isolation: Isolation | None = None
    own_network: bool = False
    # Where its proxy listens. Without a network of its own, it may connect to no other port.
    proxy_port: int | None = None

    @property
    def tmp(self) -> Path:
        return self.scratch / "tmp"

    @property
    def copy(self) -> Path:
        return self.tmp / "project"

    @property
    def layers(self) -> Path:
        """For an overlay's other folders. Making them in `scratch` would change its time."""
        return self.scratch / "layers"

    @property
    def written_root(self) -> str:
        """The folder below which the lane's writes, and so its artifact, are found."""
        return f"{self.scratch}/upper" if self.rules.discards else self.workspace

    @property
    def patch(self) -> Path:
        """Where a fence with a private view leaves a changing task's patch."""
        return self.scratch / "patch"


class Fence(Protocol):
    """What a fence can do is declared here. Its name is for settings and reports alone."""

    name: str
    # What it does for the user, in the words of `doctor`.
    meaning: str
    # Whether it stops writes, rather than only noticing them. If not, lanes run one at a time.
    prevents: bool
    # Whether the lane writes to a private view of the workspace.
    private_view: bool
    # Whether it can hold a job to one port, where it cannot give it a network of its own.
    limits_ports: bool
    # How many generations of the fence's own processes stand below the one that is started.
    wrapper_generations: int

    async def check(self, workspace: str) -> None:
        """Raise a WorkspaceError if the fence, which works elsewhere, cannot guard this folder."""

    async def restrictions(self) -> frozenset[Restriction]:
        """What it can cut down to a job's needs on this machine."""

    async def before(self, spec: FenceSpec) -> None:
        """Take the first snapshot, and keep it in the spec's scratch folder."""

    def wrap(self, spec: FenceSpec, argv: Sequence[str]) -> list[str]:
        """The command that runs `argv` inside the fence.

        Once the fence is set up it prints an empty line, and waits for one on stdin. That proves
        that the daemon was alive after the wrapper arranged to die with it. When the wrapper
        exits, none of the lane's processes is left.
        """

    async def after(self, spec: FenceSpec, *, interrupted: bool = False) -> FenceReport:
        """Take the second snapshot and judge the difference.

        `interrupted` says that others may have run since the lane did.
        """


async def judge_with_git(
    workspace: Workspace, changes: Sequence[Change], rules: Rules
) -> tuple[Judgement, GitFacts]:
    """For fences under which a lane cannot have changed git's answers."""
    if not changes:
        return Judgement(), GitFacts()
    # In threads, since a build leaves many thousands of changes.
    questioned, unsure = await anyio.to_thread.run_sync(_questions, changes, rules)
    git = Git(workspace)
    facts = GitFacts(
        tracked=await git.tracked([change.path for change in questioned]),
        ignored=await git.ignored(unsure),
    )
    return await anyio.to_thread.run_sync(judge, questioned, rules, facts), facts


def _questions(changes: Sequence[Change], rules: Rules) -> tuple[list[Change], list[str]]:
    """The changes to judge, and the paths of which it matters whether they are ignored."""
    questioned = in_question(changes, rules)
    if not rules.discards:
        return questioned, []
    caches = rules.cache_paths
    paths = [c.path for c in questioned if c.may_be_new or is_nested_cache(c.path, caches)]
    return questioned, [path for path in paths if rules.targets or not is_cache(path, caches)]


def remove_scratch(folder: Path, mounts: HeldMounts | None = None) -> None:
    # An overlay leaves these with mode 000, which would send every lane down the slow path.
    with contextlib.suppress(OSError):
        for work in folder.glob("layers/*-work"):
            os.chmod(work / "work", 0o700)
    remove_tree(folder)
    if mounts:
        mounts.unmount_in_background()
