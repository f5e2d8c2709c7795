"""Which mounts a lane gets: the system, its view of the workspace, and its home."""

import os
from collections.abc import Iterator

from pidexd.execution.fence.base import FenceSpec
from pidexd.execution.fence.overlay.bubblewrap import Bubblewrap, Overlay
from pidexd.execution.fence.overlay.view import Layers, is_file_mount
from pidexd.records.job import Mount
from pidexd.source.base import is_within

Table = dict[str, Overlay | list[str]]


def writable_mounts(spec: FenceSpec) -> Iterator[tuple[Mount, str, str]]:
    """The folders mounted at or in the workspace, each with its upper and work folder."""
    for number, mount in enumerate(spec.mounts):
        if mount.path == spec.workspace:
            yield mount, spec.written_root, f"{spec.layers}/{number}-work"
        elif is_within(mount.path, spec.workspace) and not is_file_mount(mount):
            yield mount, f"{spec.layers}/{number}-upper", f"{spec.layers}/{number}-work"


def mount_table(spec: FenceSpec, bubblewrap: Bubblewrap) -> tuple[Table, list[str]]:
    """Also gives the paths to make read-only, once every mount point in them has been made."""
    tmp = str(spec.tmp)
    view = Layers(spec.workspace, spec.mounts)
    table: Table = {
        **_system(spec, view),
        "/dev": ["--dev", "/dev"],
        "/dev/shm": ["--bind", tmp, "/dev/shm"],
        "/proc": ["--proc", "/proc"],
    }
    # Left writable, /dev would be memory that no limit counts.
    read_only = ["/dev"]

    for mount in spec.mounts:
        if is_file_mount(mount):
            table[mount.path] = ["--ro-bind", mount.layers[-1], mount.path]
        elif not is_within(mount.path, spec.workspace) and mount.path != spec.home:
            table[mount.path] = Overlay(mount.layers)
            read_only.append(mount.path)
    for mount, upper, work in writable_mounts(spec):
        table[mount.path] = Overlay(mount.layers, (upper, work))
    if spec.scratch_copy:
        table |= _copy_of_workspace(spec)
    if spec.home and spec.real_home:
        table[spec.home] = Overlay([spec.real_home])

    for path in spec.hidden:
        for place in _places_of(path, spec, view):
            if os.path.isdir(path):
                table[place] = bubblewrap.empty_folder(place)
            elif os.path.exists(path):
                table[place] = ["--ro-bind", _cover(spec), place]
    table[tmp] = ["--bind", tmp, tmp]
    return table, read_only


def _system(spec: FenceSpec, view: Layers) -> Table:
    if not spec.isolation:
        return {"/": ["--ro-bind", "/", "/"]}
    # The root is then an empty folder in memory, in which these two are the job's to write to.
    table: Table = {path: ["--dir", path] for path in ("/tmp", spec.home or "/tmp")}
    for path in spec.isolation.readable:
        # In the workspace only a missing folder is added, since an empty mount point is no change.
        if not view.covers(path) or (os.path.isdir(path) and view.has_room_for(path)):
            table[path] = ["--ro-bind-try", path, path]
    table |= {path: Overlay([path]) for path in spec.isolation.caches if path in table}
    for path, target in spec.isolation.links.items():
        if not view.covers(path):
            table[path] = ["--symlink", target, path]
    return table


def _cover(spec: FenceSpec) -> str:
    """A bound /dev/null cannot be opened, and git stops if its system config cannot be."""
    if not spec.isolation:
        return "/dev/null"
    (spec.layers / "empty").touch()
    return str(spec.layers / "empty")


def _places_of(path: str, spec: FenceSpec, view: Layers) -> list[str]:
    """Wherever the lane would see this real path."""
    places = []
    # A mount point that the view lacks would be made in it, and blamed on the lane.
    readable = spec.isolation.readable if spec.isolation else ["/"]
    is_readable = any(is_within(path, folder) for folder in readable)
    if view.find(path) or (is_readable and not view.covers(path)):
        places.append(path)
    if spec.scratch_copy and view.find(path):
        places += _moved(path, spec.workspace, str(spec.copy))
    return places


def _moved(path: str, old: str, new: str) -> list[str]:
    return [new + path[len(old) :]] if is_within(path, old) else []


def _copy_of_workspace(spec: FenceSpec) -> Table:
    table: Table = {}
    for mount in spec.mounts:
        for path in _moved(mount.path, spec.workspace, str(spec.copy)):
            if is_file_mount(mount):
                table[path] = ["--ro-bind", mount.layers[-1], path]
            else:
                table[path] = Overlay(mount.layers)
    return table
