"""A private folder for Pi, with the user's models and login and none of their code."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from pidexd.core.redact import remember_secret
from pidexd.runners.base import Home, Login, as_table, digest_of_login, read_table

# No code, context or prompts from the workspace or from the user's folder.
ISOLATION = ("--offline", "--no-session", "-na", "-nc", "-ne", "-ns", "-np")
_LINKED = ("models.json", "bin")
_DECIDES_WHAT_RUNS = (
    *("extensions", "skills", "prompts", "bin", "settings.json", "models.json", "mcp.json"),
    *("trust.json", "AGENTS.md", "SYSTEM.md", "APPEND_SYSTEM.md"),
)
_CREDENTIAL_FILES = ("auth.json", "models.json")
_SECRET_FIELDS = ("key", "apiKey", "access", "refresh")
# Pi runs a key that starts with `!`.
KEY_COMMAND = rb'"(?:!|\\u0021)(?:[^"\\]|\\.)*'
_VARIABLE = re.compile(r"(?<!\$)\$\{?([A-Za-z_]\w*)")


def agent_folder() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser().resolve()


def by_provider(name: str) -> dict[str, Any]:
    """auth.json's or models.json's entries."""
    document = read_table(agent_folder() / name)
    if name == "models.json":
        document = as_table(document.get("providers"))
    return {key: entry for key, entry in document.items() if isinstance(entry, dict)}


def _secrets_in(entry: dict[str, Any]) -> list[str]:
    """A value is the secret itself, a text with `$VARIABLES` in it, or a `!command`."""
    variables = {**os.environ, **_texts(entry.get("env"))}
    secrets = []
    for value in _texts({field: entry.get(field) for field in _SECRET_FIELDS}).values():
        if not value.startswith("!"):
            secrets += [variables.get(name, "") for name in _VARIABLE.findall(value)] or [value]
    for value in _texts(entry.get("headers")).values():
        secrets += [variables.get(name, "") for name in _VARIABLE.findall(value)]
    return secrets


def _texts(table: object) -> dict[str, str]:
    return {name: value for name, value in as_table(table).items() if isinstance(value, str)}


def remember_credentials() -> None:
    for name in _CREDENTIAL_FILES:
        for entry in by_provider(name).values():
            for secret in _secrets_in(entry):
                remember_secret(secret)


def _copy_settings(real: Path, private: Path) -> None:
    """The lane's umask marks its lock, but the model's commands must run with the usual one."""
    settings = read_table(real)
    status = Path("/proc/self/status").read_bytes()
    umask = status.partition(b"\nUmask:")[2].split()[0].decode()
    settings["shellCommandPrefix"] = f"umask {umask}\n{settings.get('shellCommandPrefix') or ''}"
    private.write_text(json.dumps(settings))


def _compile_cache() -> dict[str, str]:
    """Node keeps Pi's compiled code under TMPDIR. In a lane's new one, Pi would start cold."""
    usual = os.path.join(tempfile.gettempdir(), "node-compile-cache")
    folder = os.environ.get("NODE_COMPILE_CACHE") or usual
    is_ours = os.path.isdir(folder) and os.stat(folder).st_uid == os.getuid()
    return {"NODE_COMPILE_CACHE": folder} if is_ours else {}


def make(folder: Path) -> Home:
    real = agent_folder()
    remember_credentials()
    folder.mkdir(mode=0o700)
    # These two are copied, since Pi locks or rewrites them; the others are only read.
    _copy_settings(real / "settings.json", folder / "settings.json")
    with contextlib.suppress(FileNotFoundError):
        shutil.copyfile(real / "models-store.json", folder / "models-store.json")
    for name in _LINKED:
        if (real / name).exists():
            (folder / name).symlink_to(real / name)
    login = None
    if (real / "auth.json").is_file():
        # Pi locks the file that a link leads to, so the lock is shared along with it.
        login = Login(
            os.path.realpath(real / "auth.json"), locked=True, command_pattern=KEY_COMMAND
        )
        (folder / "auth.json").symlink_to(login.file)
    # With no login to share, the lane's Pi makes an empty one in its own folder.
    watched = _DECIDES_WHAT_RUNS if login else (*_DECIDES_WHAT_RUNS, "auth.json")
    return Home(
        environment={"PI_CODING_AGENT_DIR": str(folder), **_compile_cache()},
        login=login,
        program_files=tuple(str(real / name) for name in watched),
    )


def login_digest(model: str) -> str:
    provider = model.partition("/")[0]
    stored, custom = (by_provider(name).get(provider, {}) for name in _CREDENTIAL_FILES)
    return digest_of_login(stored, custom.get("apiKey"), _secrets_in(stored), _secrets_in(custom))
