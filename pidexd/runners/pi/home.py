"""A private folder for Pi, with the user's models and login and none of their code."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from pidexd.records.job import LaneJob
from pidexd.runners.base import Home, Login
from pidexd.runners.logins.copy import LoginCopy, TokenFields
from pidexd.runners.logins.stores import (
    as_table,
    digest_of_login,
    read_table,
    remember_secrets,
    secrets_in,
    user_path,
)
from pidexd.runners.providers import hosts_of, known_provider, unknown_provider

# No code, context or prompts from the workspace or from the user's folder.
ISOLATION = ("--offline", "--no-session", "-na", "-nc", "-ne", "-ns", "-np")
_DECIDES_WHAT_RUNS = (
    *("extensions", "skills", "prompts", "bin", "settings.json", "models.json", "mcp.json"),
    *("trust.json", "AGENTS.md", "SYSTEM.md", "APPEND_SYSTEM.md"),
)
_CREDENTIAL_FILES = ("auth.json", "models.json")
_TOKENS = TokenFields("access", "refresh", "expires")
# Pi runs a key that starts with `!`.
KEY_COMMAND = rb'"(?:!|\\u0021)(?:[^"\\]|\\.)*'
_BASE_URL = r'"baseUrl": "([^"]+)"'
_VARIABLE = re.compile(r"(?<!\$)\$\{?([A-Za-z_]\w*)")


def agent_folder() -> Path:
    return user_path("PI_CODING_AGENT_DIR", "~/.pi/agent")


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
    for value in secrets_in(entry):
        if not value.startswith("!"):
            secrets += [variables.get(name, "") for name in _VARIABLE.findall(value)] or [value]
    return secrets


def _texts(table: object) -> dict[str, str]:
    return {name: value for name, value in as_table(table).items() if isinstance(value, str)}


def remember_credentials() -> None:
    for name in _CREDENTIAL_FILES:
        for entry in by_provider(name).values():
            remember_secrets(_secrets_in(entry))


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


def make(folder: Path, job: LaneJob) -> Home:
    real = agent_folder()
    remember_credentials()
    folder.mkdir(mode=0o700)
    # These two are copied, since Pi locks or rewrites them; the others are only read.
    _copy_settings(real / "settings.json", folder / "settings.json")
    with contextlib.suppress(FileNotFoundError):
        shutil.copyfile(real / "models-store.json", folder / "models-store.json")
    for name in ("bin",) if job.untrusted else ("bin", "models.json"):
        if (real / name).exists():
            (folder / name).symlink_to(real / name)
    environment = {"PI_CODING_AGENT_DIR": str(folder), **_compile_cache()}
    if job.untrusted:
        return _for_one_provider(folder, job, environment)
    login = None
    if (real / "auth.json").is_file():
        # Pi locks the file that a link leads to, so the lock is shared along with it.
        login = Login(
            os.path.realpath(real / "auth.json"), locked=True, command_pattern=KEY_COMMAND
        )
        (folder / "auth.json").symlink_to(login.file)
    # With no login to share, the lane's Pi makes an empty one in its own folder.
    watched = _DECIDES_WHAT_RUNS if login else (*_DECIDES_WHAT_RUNS, "auth.json")
    return Home(environment, login, tuple(str(real / name) for name in watched))


def _provider_of(job: LaneJob) -> str:
    provider, slash, _ = job.model.partition("/")
    if not slash:
        provider = read_table(agent_folder() / "settings.json").get("defaultProvider", "")
    if not provider:
        raise unknown_provider("PROVIDER/MODEL")
    return str(provider)


def _for_one_provider(folder: Path, job: LaneJob, environment: dict[str, str]) -> Home:
    """Both of Pi's files hold the keys of every provider, so an untrusted lane gets extracts."""
    provider = _provider_of(job)
    stored, custom = (by_provider(name).get(provider, {}) for name in _CREDENTIAL_FILES)
    extract = {"providers": {provider: custom} if custom else {}}
    (folder / "models.json").write_text(json.dumps(extract))
    known = known_provider(provider)
    addresses = re.findall(_BASE_URL, json.dumps(custom))
    if not custom.get("baseUrl"):
        addresses += [known.address, *_built_in_addresses(job.command[0], provider)]
    if stored.get("type") == "oauth":
        addresses += known.login_addresses
    variables = _VARIABLE.findall(json.dumps([stored, custom]))
    if not stored and not custom.get("apiKey"):
        variables += known.key_variables
    return Home(
        environment,
        login_copy=LoginCopy(
            agent_folder() / "auth.json",
            folder / "auth.json",
            home=folder,
            entries=[provider],
            fields=_TOKENS,
            refreshes_early_seconds=300,
        ),
        hosts=hosts_of(*addresses),
        variables=tuple(variables),
        readable=(str(agent_folder() / "bin"),),
        secrets=(*_secrets_in(stored), *_secrets_in(custom)),
    )


def _built_in_addresses(program: str, provider: str) -> list[str]:
    """Pi's catalogue is in a package that npm puts either beside Pi's own or inside it."""
    name = f"node_modules/@earendil-works/pi-ai/dist/providers/data/{provider}.json"
    folders = Path(shutil.which(program) or "/").resolve().parents
    return re.findall(_BASE_URL, json.dumps([read_table(folder / name) for folder in folders]))


def login_digest(model: str, command: list[str]) -> str:
    provider = model.partition("/")[0]
    stored, custom = (by_provider(name).get(provider, {}) for name in _CREDENTIAL_FILES)
    return digest_of_login(stored, custom.get("apiKey"), _secrets_in(stored), _secrets_in(custom))
