"""A private CODEX_HOME: how to reach the user's models, and nothing else of theirs."""

import contextlib
import json
import os
import shutil
import tomllib
from pathlib import Path
from typing import Any

from pidexd.core.documents import read_document
from pidexd.core.errors import ConfigError
from pidexd.core.redact import remember_secret
from pidexd.runners.base import as_table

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
_LINKED = ("auth.json", ".env")
_DECIDES_WHAT_RUNS = (
    *("config.toml", "hooks.json", ".env", "AGENTS.md", "AGENTS.override.md"),
    *("rules", "skills", "prompts", "agents"),
)


def user_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser().resolve()


def deciding_files() -> tuple[str, ...]:
    real = user_folder()
    return tuple(map(str, (*(real / name for name in _DECIDES_WHAT_RUNS), *_profiles(real))))


def fill(folder: Path) -> dict[str, str]:
    """Returns the variables that make Codex use the folder."""
    real = user_folder()
    folder.mkdir(mode=0o700)
    (folder / "lane-tmp").mkdir()
    for path in (real / "config.toml", *_profiles(real)):
        try:
            settings = kept_settings(path)
        except ConfigError:
            # A broken profile matters only to a lane that asks for it, and Codex then says so.
            if path.name == "config.toml":
                raise
            continue
        for secret in _secrets_in(settings):
            remember_secret(secret)
        lines = (f"{key} = {toml_value(value)}\n" for key, value in settings.items())
        (folder / path.name).write_text("".join(lines), encoding="utf-8")
    for name in _LINKED:
        if (real / name).exists():
            (folder / name).symlink_to(real / name)
    with contextlib.suppress(OSError):
        shutil.copyfile(real / "models_cache.json", folder / "models_cache.json")
    # Codex sets up no helper programs in a home that lies inside TMPDIR.
    return {"CODEX_HOME": str(folder), "TMPDIR": str(folder / "lane-tmp")}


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


def _secrets_in(settings: dict[str, Any]) -> list[str]:
    found: list[object] = []
    for provider in map(as_table, as_table(settings.get("model_providers")).values()):
        variables = (provider.get("env_key"), *as_table(provider.get("env_http_headers")).values())
        found += [os.environ.get(name) for name in variables if isinstance(name, str)]
        found.append(provider.get("experimental_bearer_token"))
    return [secret for secret in found if isinstance(secret, str)]
