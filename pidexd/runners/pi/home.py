"""A private folder for Pi, with the user's models and login and none of their code."""

import contextlib
import dataclasses
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from pidexd.records.job import LaneJob
from pidexd.runners.base import Home
from pidexd.runners.logins.copy import LoginCopy, TokenFields
from pidexd.runners.logins.stores import (
    as_table,
    digest_of_login,
    read_table,
    remember_secrets,
    secrets_in,
    user_path,
)
from pidexd.runners.providers import (
    cloud_needs,
    command_needs,
    gateways,
    hosts_of,
    known_provider,
    login_addresses,
    unknown_provider,
)

# No code, context or prompts from the workspace or from the user's folder.
ISOLATION = ("--offline", "--no-session", "-na", "-nc", "-ne", "-ns", "-np")
_DECIDES_WHAT_RUNS = (
    *("extensions", "skills", "prompts", "bin", "settings.json", "models.json", "mcp.json"),
    *("trust.json", "AGENTS.md", "SYSTEM.md", "APPEND_SYSTEM.md"),
)
_CREDENTIAL_FILES = ("auth.json", "models.json")
_TOKENS = TokenFields("access", "refresh", "expires")
# By the first word of a provider's name, where Pi's variables do not follow that name.
_OTHER_KEYS = {
    "anthropic": ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN"),
    "cloudflare": ("CLOUDFLARE_API_KEY", "CLOUDFLARE_ACCOUNT_ID", "CLOUDFLARE_GATEWAY_ID"),
    "huggingface": ("HF_TOKEN",),
    "kimi": ("KIMI_API_KEY",),
    "moonshotai": ("MOONSHOT_API_KEY",),
    "opencode": ("OPENCODE_API_KEY",),
    "qwen": ("QWEN_TOKEN_PLAN_*",),
    "vercel": ("AI_GATEWAY_API_KEY",),
}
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


def _compile_cache() -> dict[str, str]:
    """Node keeps Pi's compiled code under TMPDIR. In a lane's new one, Pi would start cold."""
    usual = os.path.join(tempfile.gettempdir(), "node-compile-cache")
    folder = os.environ.get("NODE_COMPILE_CACHE") or usual
    is_ours = os.path.isdir(folder) and os.stat(folder).st_uid == os.getuid()
    return {"NODE_COMPILE_CACHE": folder} if is_ours else {}


def _shared_cache(job: LaneJob, environment: dict[str, str]) -> list[str]:
    """A cache that the user has chosen holds the compiled code of all their projects."""
    if job.untrusted or "NODE_COMPILE_CACHE" in os.environ:
        return []
    return [environment.get("NODE_COMPILE_CACHE", "")]


def make(folder: Path, job: LaneJob) -> Home:
    """Both of Pi's files hold the keys of every provider, so a lane gets extracts of them."""
    real, provider = agent_folder(), _provider_of(job)
    remember_credentials()
    logins, customs = map(by_provider, _CREDENTIAL_FILES)
    if provider:
        customs = {name: entry for name, entry in customs.items() if name == provider}
    folder.mkdir(mode=0o700)
    (folder / "models.json").write_text(json.dumps({"providers": customs}))
    # These two are copied, since Pi locks or rewrites them.
    (folder / "settings.json").write_text(json.dumps(read_table(real / "settings.json")))
    with contextlib.suppress(FileNotFoundError):
        shutil.copyfile(real / "models-store.json", folder / "models-store.json")
    if (real / "bin").exists():
        (folder / "bin").symlink_to(real / "bin")
    environment = {"PI_CODING_AGENT_DIR": str(folder), **_compile_cache()}
    return dataclasses.replace(
        _provider_needs(provider, logins.get(provider, {}), customs.get(provider, {}), job),
        environment=environment,
        program_files=tuple(str(real / name) for name in _DECIDES_WHAT_RUNS),
        login_copy=LoginCopy(
            real / "auth.json",
            folder / "auth.json",
            home=folder,
            entries=[provider] if provider else list(logins),
            fields=_TOKENS,
            refreshes_early_seconds=300 if provider else None,
            locked_for_seconds=job.timeout_seconds,
        ),
        readable=(str(real / "bin"), *_shared_cache(job, environment)),
    )


def _provider_of(job: LaneJob) -> str:
    """It is empty if Pi is left to choose one."""
    provider, slash, _ = job.model.partition("/")
    if slash:
        return provider
    if not job.isolated:
        return ""
    if default := read_table(agent_folder() / "settings.json").get("defaultProvider"):
        return str(default)
    raise unknown_provider("PROVIDER/MODEL")


def _provider_needs(
    provider: str, stored: dict[str, Any], custom: dict[str, Any], job: LaneJob
) -> Home:
    """What an isolated lane needs, given its provider's entries in auth.json and models.json."""
    known = known_provider(provider)
    addresses = re.findall(_BASE_URL, json.dumps(custom))
    if not custom.get("baseUrl"):
        addresses += [known.address, *_built_in_addresses(job.command[0], provider)]
    variables = _VARIABLE.findall(json.dumps([stored, custom]))
    if not stored and not custom.get("apiKey"):
        variables += [*known.key_variables, *_OTHER_KEYS.get(provider.partition("-")[0], ())]
    settings = {**os.environ, **_texts(stored.get("env"))}
    if provider.startswith("azure"):
        variables.append("AZURE_OPENAI_*")
        addresses += gateways("AZURE", settings).values()
    commands = (value[1:] for value in secrets_in([stored, custom]) if value.startswith("!"))
    needs = command_needs(*commands)
    if not custom.get("baseUrl"):
        needs += cloud_needs(provider, settings)
    return Home(
        hosts=hosts_of(*addresses, *login_addresses(provider, stored)),
        needs=needs,
        variables=tuple(variables),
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
