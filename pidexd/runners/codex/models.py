"""Codex's models and login. Its real folder is only read, so no token is ever refreshed."""

import contextlib
import json
import os
import re
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from pidexd.core.documents import read_document, read_json
from pidexd.core.errors import ConfigError
from pidexd.runners.codex import login as codex_login
from pidexd.runners.codex.home import user_folder
from pidexd.runners.listing import Listing, Provider, cached, fingerprint
from pidexd.runners.programs import ProgramError, locate, output_of

_KEY_VARIABLE = "CODEX_API_KEY"
_DECIDING_FILES = ("auth.json", ".env", "config.toml", "models_cache.json")


async def list_codex_models(command: list[str], cache: Path, *, refresh: bool) -> Listing:
    command = [locate(command[0]), *command[1:]]
    files = [user_folder() / name for name in _DECIDING_FILES]
    return await cached(cache, fingerprint(command, files), lambda: _ask(command), refresh=refresh)


async def _ask(command: list[str]) -> Listing:
    path, warnings = user_folder() / "config.toml", []
    config: dict[str, Any] = {}
    try:
        config = tomllib.loads(read_document(path))
    except FileNotFoundError:
        pass
    except ConfigError as error:
        warnings.append(error.message)
    except tomllib.TOMLDecodeError as error:
        warnings.append(f"{path}: invalid TOML: {error}")
    # Older versions keep profiles in this file, and the chosen one may name the provider.
    with contextlib.suppress(LookupError, TypeError, ValueError):
        config |= config["profiles"][config["profile"]]
    provider = _login(config)
    chosen = [config["model"]] if isinstance(config.get("model"), str) else []
    # Codex's catalogue is OpenAI's. What another server offers, only that server knows.
    is_openai = config.get("model_provider", "openai") == "openai"
    offered = await _catalogue(command[0]) if is_openai else []
    provider.models = list(dict.fromkeys([*chosen, *offered]))
    return Listing(providers={"codex": provider}, warnings=warnings)


async def _catalogue(program: str) -> list[str]:
    try:
        with tempfile.TemporaryDirectory(prefix="pidexd-models-") as folder:
            argv = [program, "debug", "models", "--bundled"]
            bundled = await output_of(argv, cwd=folder, variables={"CODEX_HOME": folder})
        names = _slugs(json.loads(bundled))
    except (OSError, ValueError) as error:
        raise ProgramError(f"{program} gave no list of models: {error}") from None
    with contextlib.suppress(FileNotFoundError, ConfigError):
        names += _slugs(read_json(user_folder() / "models_cache.json"))
    return names


def _slugs(catalogue: Any) -> list[str]:
    models = catalogue.get("models") if isinstance(catalogue, dict) else None
    return [
        model["slug"]
        for model in (models if isinstance(models, list) else [])
        if isinstance(model, dict) and isinstance(model.get("slug"), str)
        if model.get("visibility") != "hide"
    ]


def _login(config: dict[str, Any]) -> Provider:
    name = str(config.get("model_provider", "openai"))
    servers = config.get("model_providers")
    server = servers.get(name) if isinstance(servers, dict) else None
    server = server if isinstance(server, dict) else {}
    if isinstance(variable := server.get("env_key"), str):
        if os.environ.get(variable) or _is_in_dotenv(variable):
            return Provider(authenticated=True, reason=f"{variable} is set")
        return Provider(authenticated=False, reason=f"{variable} is not set", variables=[variable])
    if name != "openai" and not server.get("requires_openai_auth"):
        return Provider(authenticated=True, reason=f"Codex's provider {name} needs no login")
    if os.environ.get(_KEY_VARIABLE):
        return Provider(authenticated=True, reason=f"{_KEY_VARIABLE} is set")
    login = codex_login.stored()
    if login.get("OPENAI_API_KEY") or login.get("tokens"):
        return Provider(authenticated=True, reason="logged in to Codex")
    reason = f"Codex's auth.json holds no login, and {_KEY_VARIABLE} is not set"
    return Provider(authenticated=False, reason=reason, variables=[_KEY_VARIABLE])


def _is_in_dotenv(variable: str) -> bool:
    """Codex adds its folder's .env to its environment."""
    try:
        text = read_document(user_folder() / ".env")
    except (FileNotFoundError, ConfigError):
        return False
    return bool(re.search(rf"(?m)^\s*(export\s+)?{re.escape(variable)} *= *\S", text))
