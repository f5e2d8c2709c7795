"""A private CODEX_HOME: how to reach the user's models, and nothing else of theirs."""

import contextlib
import json
import os
import re
import shutil
import tomllib
from pathlib import Path
from typing import Any

from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import read_document
from pidexd.records.job import LaneJob
from pidexd.runners.base import Home
from pidexd.runners.logins.stores import (
    as_table,
    read_dotenv,
    read_table,
    remember_secrets,
    secrets_in,
    user_path,
)
from pidexd.runners.providers import KNOWN, cloud_needs, command_needs, hosts_of

# For every start of Codex. Each of these loads code or calls a server, and delays the start.
NO_EXTRAS = (
    *("--disable", "plugins", "--disable", "apps"),
    *("-c", "skills.bundled.enabled=false", "-c", "analytics.enabled=false"),
)
# A list of what to keep, since a newer Codex may bring new ways to run a program.
_KEPT_SETTINGS = (
    *("model", "model_provider", "model_providers", "model_catalog_json", "model_verbosity"),
    *("model_context_window", "model_auto_compact_token_limit", "model_reasoning_summary"),
    *("openai_base_url", "chatgpt_base_url", "oss_provider", "service_tier", "web_search"),
    *("forced_login_method", "forced_chatgpt_workspace_id", "shell_environment_policy"),
)
_DECIDES_WHAT_RUNS = (
    *("config.toml", "hooks.json", ".env", "AGENTS.md", "AGENTS.override.md"),
    *("rules", "skills", "prompts", "agents"),
)


def user_folder() -> Path:
    return user_path("CODEX_HOME", "~/.codex")


def deciding_files() -> tuple[str, ...]:
    real = user_folder()
    return tuple(map(str, (*(real / name for name in _DECIDES_WHAT_RUNS), *_profiles(real))))


def fill(folder: Path, job: LaneJob) -> dict[str, str]:
    """Returns the variables that make Codex use the folder."""
    real = user_folder()
    folder.mkdir(mode=0o700)
    (folder / "lane-tmp").mkdir()
    in_use = {str(active_settings(job.command).get("model_provider"))}
    for path in (real / "config.toml", *_profiles(real)):
        try:
            settings = kept_settings(path)
        except ConfigError:
            # A broken profile matters only to a lane that asks for it, and Codex then says so.
            if path.name == "config.toml":
                raise
            continue
        remember_secrets(_secrets_in(settings))
        if job.isolated:
            servers = as_table(settings.get("model_providers"))
            settings["model_providers"] = {name: servers[name] for name in in_use & {*servers}}
        lines = (f"{key} = {toml_value(value)}\n" for key, value in settings.items())
        (folder / path.name).write_text("".join(lines), encoding="utf-8")
    for name in ("auth.json",) if job.isolated else ("auth.json", ".env"):
        if (real / name).exists():
            (folder / name).symlink_to(real / name)
    with contextlib.suppress(OSError):
        shutil.copyfile(real / "models_cache.json", folder / "models_cache.json")
    # Codex sets up no helper programs in a home that lies inside TMPDIR.
    variables = {"CODEX_HOME": str(folder), "TMPDIR": str(folder / "lane-tmp")}
    dotenv = read_dotenv(real / ".env")
    remember_secrets(secrets_in(dotenv))
    if job.isolated:
        variables |= {
            name: dotenv[name] for name in provider_needs(job).variables if name in dotenv
        }
    return variables


def active_settings(command: list[str]) -> dict[str, Any]:
    """config.toml's settings, under those of the profile that `codex.args` chooses."""
    settings = kept_settings(user_folder() / "config.toml")
    if chosen := re.search(r"\0(?:--profile[=\0]|-p\0)([^\0]+)", "\0".join(command)):
        profile = kept_settings(user_folder() / f"{chosen[1]}.config.toml")
        servers = as_table(settings.get("model_providers")) | as_table(
            profile.get("model_providers")
        )
        settings |= profile | {"model_providers": servers}
    return settings


def provider_needs(job: LaneJob) -> Home:
    """What an isolated lane needs for its one provider."""
    settings = active_settings(job.command)
    name = settings.get("model_provider", "openai")
    server = as_table(as_table(settings.get("model_providers")).get(str(name)))
    addresses, variables = [server.get("base_url")], _key_variables(server)
    readable = [str(settings.get("model_catalog_json", ""))]
    secrets = _secrets_in({"model_providers": {name: server}})
    if name == "openai" or server.get("requires_openai_auth"):
        addresses.append(settings.get("chatgpt_base_url") or "https://chatgpt.com")
        if not server.get("base_url"):
            addresses.append(settings.get("openai_base_url") or KNOWN["openai"].address)
        variables.append("CODEX_API_KEY")
        readable.append(str(user_folder() / "auth.json"))
        secrets += secrets_in(read_table(user_folder() / "auth.json"))
    # `codex.args` may set an address too, as in -c openai_base_url=...
    addresses += re.findall(r"https?://[^\s\"',}]+", " ".join(job.command))
    fetch = as_table(server.get("auth"))
    needs = command_needs(" ".join(map(str, [fetch.get("command", ""), *fetch.get("args", ())])))
    if not server.get("base_url"):
        needs += cloud_needs(str(name), os.environ)
    return Home(
        hosts=hosts_of(*addresses),
        needs=needs,
        variables=tuple(variables),
        readable=tuple(readable),
        secrets=tuple(secrets),
    )


def provider_secrets() -> list[str]:
    try:
        return _secrets_in(kept_settings(user_folder() / "config.toml"))
    except ConfigError:
        return []


def toml_value(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{toml_value(key)}={toml_value(item)}" for key, item in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


def _profiles(real: Path) -> list[Path]:
    return sorted(real.glob("*.config.toml"))


def kept_settings(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(read_document(path))
    except FileNotFoundError:
        return {}
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: invalid TOML: {error}") from None
    # Older versions keep profiles in this file, and the chosen one may name the provider.
    settings |= as_table(as_table(settings.get("profiles")).get(str(settings.get("profile"))))
    if isinstance(catalog := settings.get("model_catalog_json"), str):
        settings["model_catalog_json"] = str(path.parent / os.path.expanduser(catalog))
    return {key: settings[key] for key in _KEPT_SETTINGS if key in settings}


def _key_variables(server: dict[str, Any]) -> list[str]:
    names = (server.get("env_key"), *as_table(server.get("env_http_headers")).values())
    return [name for name in names if isinstance(name, str)]


def _secrets_in(settings: dict[str, Any]) -> list[str]:
    variables = {**read_dotenv(user_folder() / ".env"), **os.environ}
    found = []
    for server in map(as_table, as_table(settings.get("model_providers")).values()):
        found += [variables[name] for name in _key_variables(server) if name in variables]
        found += secrets_in({key: server[key] for key in server if not key.startswith("env_")})
    return found
