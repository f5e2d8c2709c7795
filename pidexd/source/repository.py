"""Where a project's repository is, and the parts of its config that a pin depends on."""

import os
import posixpath
import re
from dataclasses import dataclass, field

from pidexd.records.subject import EMPTY_TREES
from pidexd.source.base import Workspace, WorkspaceError
from pidexd.source.git import Git, filter_drivers, filters_off, path_list

_CONFIG_KEYS = r"^(filter\.|index\.sparse$|core\.(autocrlf|eol|filemode|symlinks)$)"
_FALSE = ("false", "no", "off", "0")


@dataclass(frozen=True)
class Repository:
    top: str
    # The project's path below the top: empty, or ending in a slash.
    prefix: str = ""
    # Empty for a folder that is in no repository.
    git_dir: str = ""
    common_dir: str = ""
    object_format: str = "sha1"
    is_shallow: bool = False
    has_sparse_index: bool = False
    # The commit that is being merged into HEAD, until the merge is committed.
    merging: str | None = None
    # The names of the filter drivers that are set up here.
    filters: list[str] = field(default_factory=list)
    # The settings that say how a file on disk becomes an entry of a tree.
    conversions: dict[str, str] = field(default_factory=dict)
    # A folder that adds commits to the repository without changing it; see `source.fetch`.
    fetched: str = ""

    @property
    def empty_tree(self) -> str:
        return EMPTY_TREES[self.object_format]

    @property
    def ls_files(self) -> tuple[str, ...]:
        """To list a sparse index in full, git would write trees into the repository."""
        return ("ls-files", "-z", "--sparse") if self.has_sparse_index else ("ls-files", "-z")

    def git(self, workspace: Workspace, index_file: str | None = None) -> Git:
        """Git at the top of the work tree, with every filter switched off."""
        environment = {"GIT_INDEX_FILE": index_file} if index_file else {}
        if self.fetched:
            environment["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = path_list(f"{self.fetched}/objects")
            environment["GIT_SHALLOW_FILE"] = f"{self.fetched}/shallow"
        return Git(workspace, self.top, environment, filters_off(self.filters))


async def find_repository(git: Git) -> Repository:
    """Raises NotARepositoryError for a folder that is in none."""
    await git.check_version()
    # The prefix is the only line that may be empty, and MERGE_HEAD the only one that may be absent.
    asked = await git.run(
        *("rev-parse", "--show-object-format", "--is-shallow-repository", "--show-toplevel"),
        *("--absolute-git-dir", "--git-common-dir", "--show-prefix"),
        *("--revs-only", "MERGE_HEAD"),
    )
    lines = os.fsdecode(asked.stdout).split("\n")[:-1]
    merging = lines.pop() if lines and re.fullmatch("[0-9a-f]{40,64}", lines[-1]) else None
    if len(lines) != 6:
        raise WorkspaceError(f"the path of {git.directory} holds a line break")
    object_format, shallow, top, git_dir, common_dir, prefix = lines
    listed = await git.run("config", "-z", "--get-regexp", _CONFIG_KEYS, accept=(0, 1))
    config = dict(item.partition("\n")[::2] for item in os.fsdecode(listed.stdout).split("\0")[:-1])
    return Repository(
        top=top,
        prefix=prefix,
        git_dir=git_dir,
        common_dir=posixpath.normpath(posixpath.join(top, prefix, common_dir)),
        object_format=object_format,
        is_shallow=shallow == "true",
        has_sparse_index=config.get("index.sparse", "false").lower() not in _FALSE,
        merging=merging,
        filters=filter_drivers(config),
        conversions={k: v or "true" for k, v in config.items() if k.startswith("core.")},
    )
