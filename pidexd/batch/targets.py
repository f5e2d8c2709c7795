"""Where a task's workspace and target paths really are."""

import os

# Stands in for the base where none is known, so that relative roots can still be compared.
_SOMEWHERE = "/nonexistent/current/folder"


def needs_base(root: str) -> bool:
    return not os.path.isabs(_expanded(root))


def resolve_workspace(root: str, base: str | None) -> str:
    return os.path.realpath(os.path.join(base or _SOMEWHERE, _expanded(root)))


def resolve_target(workspace: str, target: str) -> str | None:
    """The path that a write to the target would reach, relative to the workspace, if inside it."""
    return _inside(workspace, os.path.realpath(_joined(workspace, target)))


def paths_of_target(workspace: str, target: str) -> list[str]:
    """A target that is a link stands for itself as well as for what it leads to."""
    parent, name = os.path.split(_joined(workspace, target).rstrip("/"))
    itself = _inside(workspace, os.path.join(os.path.realpath(parent), name))
    return [path for path in (resolve_target(workspace, target), itself) if path]


def _joined(workspace: str, target: str) -> str:
    # A folder stands for all that is in it, which is what `folder/**` means elsewhere.
    return os.path.join(workspace, _expanded(target)).removesuffix("/**")


def _inside(workspace: str, path: str) -> str | None:
    relative = os.path.relpath(path or "/", workspace)
    return None if relative.split("/")[0] == ".." else relative


def _expanded(path: str) -> str:
    """`~draft` is a file's name, not a user's."""
    path = path.strip()
    return os.path.expanduser(path) if path.split("/")[0] == "~" else path
