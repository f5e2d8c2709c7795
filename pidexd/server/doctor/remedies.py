"""Why the overlay fence fails on this machine, and the commands that mend it."""

import contextlib
import os
import re
import shlex
import shutil
from pathlib import Path

from pidexd.execution.fence import overlay

APPARMOR_PROFILE = Path(overlay.__file__).with_name("bwrap.apparmor")
_SYSCTL = Path("/proc/sys")
_CONTAINER_SIGNS = ("/.dockerenv", "/run/.containerenv")
_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}


def overlay_remedy(reason: str) -> str:
    """Every obstacle that can be seen is named, so that one round of commands is enough."""
    steps = []
    program = shutil.which("bwrap")
    if program is None or "older than" in reason:
        steps.append("Install bubblewrap 0.6 or later, as with `sudo apt install bubblewrap`.")
    if os.getuid() and _sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
        steps.append(_apparmor_remedy(program))
    for name, value in _SWITCHES.items():
        if _sysctl(name) == "0":
            steps.append(f"User namespaces are off: run `sudo sysctl -w {name}={value}`.")
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 11):
        steps.append("Use Linux 5.11 or later, which lets an ordinary user mount an overlay.")
    if steps:
        return " ".join(steps)
    if "scratch" in reason:
        return "Set scratch_dir to a folder on ext4, XFS or Btrfs."
    if any(map(os.path.exists, _CONTAINER_SIGNS)):
        return "Start this container with --privileged, or run pidexd outside it."
    return "Let bubblewrap make namespaces: `bwrap --unshare-all --ro-bind / / true` must succeed."


def _apparmor_remedy(program: str | None) -> str:
    target = "/etc/apparmor.d/pidexd-bwrap"
    remedy = (
        "AppArmor refuses user namespaces to programs without a profile. Load pidexd's: "
        f"`sudo install -m 644 {shlex.quote(str(APPARMOR_PROFILE))} {target} && "
        f"sudo apparmor_parser -r {target}`."
    )
    if program and os.path.realpath(program) not in ("/usr/bin/bwrap", "/usr/local/bin/bwrap"):
        remedy += f" First put your bubblewrap's path, {os.path.realpath(program)}, in it."
    return remedy


def _sysctl(name: str) -> str | None:
    with contextlib.suppress(OSError):
        return (_SYSCTL / name.replace(".", "/")).read_text().strip()
    return None
