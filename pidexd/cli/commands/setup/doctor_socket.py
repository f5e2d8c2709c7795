"""The checks that only a caller can make: is there a daemon, and does its socket work?"""

import os
import shlex
import stat

from pidexd import __version__
from pidexd.cli.client import Client, NoDaemonError
from pidexd.cli.install.unit_files import SERVICE, unit_folder
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError, StorageError
from pidexd.engine.store.database import Database
from pidexd.records.check import Check, passed, problem
from pidexd.server.listener import running_daemon

# Long enough for systemd to start a daemon on a busy machine.
_PATIENCE_SECONDS = 15
_RESTART = "Restart it; for the service: systemctl --user restart pidexd"


def check_daemon(places: Places, patience: float = _PATIENCE_SECONDS) -> tuple[bool, list[Check]]:
    """Whether a daemon answers, and the checks."""
    path = places.socket
    try:
        # A socket that systemd holds accepts a caller even if the daemon hangs or cannot start.
        health = Client(path, timeout=patience).get("/v1/health")
        version, pid = health["version"], health["pid"]
    except NoDaemonError:
        return False, [_no_daemon(places), *_check_database(places)]
    except (PidexdError, KeyError, TypeError) as error:
        said = error.message if isinstance(error, PidexdError) else f"{path} is not pidexd's"
        fix = f"See why in `pidexd logs` or `journalctl --user -u pidexd`. {_RESTART}"
        return False, [problem("socket", said, fix)]
    checks = [passed("socket", f"pidexd {version} (pid {pid}) answers on {path}")]
    if version != __version__:
        message = f"the daemon is version {version}, and this command is {__version__}"
        checks.append(problem("socket", message, _RESTART))
    if os.stat(path).st_mode & 0o077:
        fix = f"chmod 600 {shlex.quote(path)}"
        checks.append(problem("socket", f"{path} is open to other users", fix))
    return True, checks


def _no_daemon(places: Places) -> Check:
    path = places.socket
    if os.path.exists(path) and not stat.S_ISSOCK(os.stat(path).st_mode):
        fix = "Move it away, or set PIDEXD_SOCKET."
        return problem("socket", f"{path} is no socket, so the daemon cannot start", fix)
    if (pid := running_daemon(places)) is not None:
        message = f"a daemon (pid {pid}) runs on this state, but does not listen on {path}"
        fix = f"Give this shell the daemon's PIDEXD_SOCKET and XDG_RUNTIME_DIR. Else: {_RESTART}"
        return problem("socket", message, fix)
    fix = "Run `pidexd serve`, or `pidexd install-service`."
    if (unit_folder() / SERVICE).exists():
        fix = "systemctl --user reset-failed 'pidexd.*'; systemctl --user start pidexd"
    message = f"no daemon on {path}: commands work, but event files start no runs"
    return problem("socket", message, fix, fatal=False)


def _check_database(places: Places) -> list[Check]:
    """A daemon that answers has opened it already."""
    try:
        if os.path.exists(places.database):
            Database(places.database).close()
    except StorageError as error:
        fix = f"Use the pidexd that wrote it. Or move {places.database} aside, losing past runs."
        return [problem("state", error.message, fix)]
    return []
