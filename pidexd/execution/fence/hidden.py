"""What a lane must not reach: the daemon's socket and secrets, and ways to run code outside."""

import os

from pidexd.config.places import Places
from pidexd.source.base import is_within

_SYSTEM_SOCKETS = (
    "/run/docker.sock",
    "/run/docker",
    "/run/containerd",
    "/run/podman",
    "/run/crio",
    "/run/buildkit",
    "/run/dbus",
    "/run/systemd/private",
    "/run/credentials",
    "/var/snap/lxd/common/lxd/unix.socket",
    "/var/lib/incus/unix.socket",
    "~/.docker/run",
    "~/.docker/desktop",
)
_VARIABLES = (
    "XDG_RUNTIME_DIR",
    "CREDENTIALS_DIRECTORY",
    "NOTIFY_SOCKET",
    "DOCKER_HOST",
    "CONTAINER_HOST",
)


def hidden_paths(places: Places, workspace: str, *more: str) -> tuple[str, ...]:
    """Those that exist, with links resolved, and none that another already hides."""
    uid = os.getuid()
    candidates = [
        *more,
        places.private,
        places.socket,
        places.environment_file,
        places.telegram_token_file,
        f"/run/user/{uid}",
        # tmux runs any command for whoever reaches its socket.
        f"{os.environ.get('TMUX_TMPDIR') or '/tmp'}/tmux-{uid}",
        os.environ.get("TMUX", "").partition(",")[0],
        *(os.environ.get(name, "").removeprefix("unix://") for name in _VARIABLES),
        *map(os.path.expanduser, _SYSTEM_SOCKETS),
    ]
    hidden: list[str] = []
    existing = (path for path in candidates if path.startswith("/") and os.path.exists(path))
    for path in sorted(map(os.path.realpath, existing)):
        # The workspace stays in view even inside a hidden folder, and with it all that it holds.
        covers = (o for o in hidden if not (is_within(workspace, o) and is_within(path, workspace)))
        if path not in ("/", workspace) and not any(is_within(path, outer) for outer in covers):
            hidden.append(path)
    return tuple(hidden)


def visible_search_path(search_path: str, hidden: tuple[str, ...]) -> str:
    """Node version managers put a link on PATH that lies in the hidden runtime folder."""
    return os.pathsep.join(
        os.path.realpath(folder) if any(is_within(folder, path) for path in hidden) else folder
        for folder in search_path.split(os.pathsep)
    )
