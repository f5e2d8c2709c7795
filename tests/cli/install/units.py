"""Have systemd itself read units, without a manager that would run them."""

import os
import subprocess
import tempfile

from tests.support.needs import need_program


def verify(*units, home, debug=False):
    need_program("systemd-analyze")
    # Short, since %t must fit in a socket's address.
    with tempfile.TemporaryDirectory(prefix="run-") as runtime:
        environment = {"PATH": os.environ["PATH"], "HOME": str(home), "XDG_RUNTIME_DIR": runtime}
        environment |= {"SYSTEMD_LOG_LEVEL": "debug"} if debug else {}
        command = ["systemd-analyze", "--user", "--man=no", "verify", *map(str, units)]
        return subprocess.run(command, env=environment, capture_output=True, text=True)


def as_systemd_reads(*units, home):
    """The values of each setting, once the units have passed without a complaint."""
    done = verify(*units, home=home)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    settings = {}
    for line in verify(*units, home=home, debug=True).stdout.splitlines():
        key, _, value = line.lstrip().partition(": ")
        settings.setdefault(key, []).append(value)
    return settings
