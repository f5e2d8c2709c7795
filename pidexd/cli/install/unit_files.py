"""The packaged systemd units, with this installation's paths put in."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from pidexd.config.lane_file import CONFIG_VARIABLE
from pidexd.config.places import Places, xdg_folder
from pidexd.core.errors import PidexdError
from pidexd.core.text import display_path
from pidexd.runners.registry import agent_programs
from pidexd.source.base import is_within

SERVICE, SOCKET = "pidexd.service", "pidexd.socket"
_AGENTS = agent_programs().values()
PROGRAMS = ("node", "bwrap", "git", "docker", "podman", *(agent.program for agent in _AGENTS))

_PACKAGED = Path(__file__).with_name("units")
_LONGEST_ADDRESS = 107
_SYSTEM_FOLDERS = ("/usr/local/bin", "/usr/bin", "/bin")
# Each names a file or folder, and so holds no secret.
_PATH_VARIABLES = (CONFIG_VARIABLE, *(agent.folder_variable for agent in _AGENTS))


def unit_folder() -> Path:
    return Path(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "systemd/user")


def render_units(places: Places, python: str = sys.executable) -> dict[str, str]:
    return {SERVICE: _service(places, python), SOCKET: _socket(places)}


def _service(places: Places, python: str) -> str:
    variables = {"PATH": service_path(), **_variables(places)}
    assignments = (_word(f"{name}={value}") for name, value in variables.items())
    # systemd reads this path as a pattern.
    pattern = re.sub(r"([\\*?\[\]{}])", r"\\\1", places.environment_file)
    off = "" if os.path.exists(places.telegram_token_file) else "#"
    token_file = _literal(places.telegram_token_file)
    return _replace_lines(
        SERVICE,
        {
            "ExecStart": f"ExecStart={_command(places, python)}",
            "Environment": "\n".join(f"Environment={word}" for word in assignments),
            "EnvironmentFile": f"EnvironmentFile=-{_literal(pattern)}",
            "#LoadCredential": f"{off}LoadCredential=telegram-bot-token:{token_file}",
            "#SetCredential": rf"{off}SetCredential=telegram-bot-token:\n",
        },
    )


def _socket(places: Places) -> str:
    is_by_default = not places.root and not os.environ.get("PIDEXD_SOCKET")
    if is_by_default and is_within(places.socket, places.state):
        # This shell has no runtime folder, but a login will.
        address = "%t/pidexd/pidexd.sock"
    elif len(os.fsencode(places.socket)) > _LONGEST_ADDRESS:
        address = f"%t/pidexd/{hashlib.sha256(os.fsencode(places.socket)).hexdigest()[:12]}.sock"
    else:
        return _replace_lines(SOCKET, {"ListenStream": f"ListenStream={_literal(places.socket)}"})
    lines = f"ListenStream={address}\nSymlinks={_word(places.socket)}"
    return _replace_lines(SOCKET, {"ListenStream": lines})


def _replace_lines(unit: str, by_key: dict[str, str]) -> str:
    lines = (_PACKAGED / unit).read_text().splitlines()
    return "".join(by_key.get(line.partition("=")[0], line) + "\n" for line in lines)


def _command(places: Places, python: str) -> str:
    # -P, since a service starts in the home folder, whose files must not be imported.
    words = [python, "-P", "-m", "pidexd", "serve"]
    words += ["--root", places.root] if places.root else []
    if re.search(r"""["'\\$]""", python):
        # systemd takes these in an argument, but not in a program's path.
        words.insert(0, "/usr/bin/env")
    return " ".join(_word(word.replace("$", "$$")) for word in words)


def _variables(places: Places) -> dict[str, str]:
    """What the service needs to find the same files as this shell does."""
    environ = os.environ
    variables = {
        name: os.path.abspath(os.path.expanduser(environ[name]))
        for name in _PATH_VARIABLES
        if environ.get(name)
    }
    for name in () if places.root else ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        if os.path.isabs(environ.get(name, "")):
            variables[name] = environ[name]
    if environ.get("PIDEX_STATE_DIR") or environ.get("RUNNING_PI_STATE_DIR"):
        variables["PIDEX_STATE_DIR"] = places.state
    if environ.get("PIDEXD_SOCKET"):
        variables["PIDEXD_SOCKET"] = places.socket
    return variables


def service_path() -> str:
    """This shell's PATH, since lanes run a project's tools too, less what depends on the shell."""
    folders = []
    for entry in filter(None, os.environ.get("PATH", "").split(os.pathsep)):
        if os.path.isabs(entry) or any(shutil.which(name, path=entry) for name in PROGRAMS):
            folders.append(_lasting(os.path.abspath(entry)))
    usable = (folder for folder in [*folders, *_SYSTEM_FOLDERS] if os.path.isdir(folder))
    return os.pathsep.join(dict.fromkeys(usable))


def _lasting(folder: str) -> str:
    """Node version managers give each shell a link of its own, which does not outlive it."""
    fleeting = (xdg_folder("XDG_RUNTIME_DIR", "/run/user"), tempfile.gettempdir())
    if "fnm_multishells" in folder or any(is_within(folder, outer) for outer in fleeting):
        return os.path.realpath(folder)
    return folder


def _literal(text: str) -> str:
    """For a setting that takes the rest of its line, where quotes would be part of the value."""
    if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", text):
        raise PidexdError(
            f"a systemd unit cannot hold {display_path(text)}, which has a control character "
            "or is not UTF-8; rename it"
        )
    return text.replace("%", "%%")


def _word(text: str) -> str:
    """For a setting that takes a list of words."""
    text = _literal(text)
    if not re.search(r"""[\s"'\\;]""", text):
        return text
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
