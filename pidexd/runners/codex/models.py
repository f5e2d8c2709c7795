"""Codex's models and login. Its real folder is only read, so no token is ever refreshed."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from pidexd.core.errors import ConfigError
from pidexd.runners.codex import login as codex_login
from pidexd.runners.codex.home import kept_settings, user_folder
from pidexd.runners.listing import Listing, Provider
from pidexd.runners.logins.stores import as_table, read_dotenv, read_table
from pidexd.runners.programs import ProgramError, output_of

_KEY_VARIABLE = "CODEX_API_KEY"


def listing_files() -> list[Path]:
    names = ("auth.json", ".env", "config.toml", "models_cache.json")
    return [user_folder() / name for name in names]


def list_models(command: list[str]) -> Listing:
    config, warnings = {}, []
    try:
        config = kept_settings(user_folder() / "config.toml")
    except ConfigError as error:
        warnings.append(error.message)
    provider = _login(config)
    chosen = [config["model"]] if isinstance(config.get("model"), str) else []
    # Codex's catalogue is OpenAI's. What another server offers, only that server knows.
    is_openai = config.get("model_provider", "openai") == "openai"
    offered = _catalogue(command[0]) if is_openai else []
    provider.models = list(dict.fromkeys([*chosen, *offered]))
    return Listing(
        providers={"codex": provider},
        warnings=warnings,
        proposals=["codex"] if provider.authenticated else [],
    )


def _catalogue(program: str) -> list[str]:
    try:
        with tempfile.TemporaryDirectory(prefix="pidexd-models-") as folder:
            argv = [program, "debug", "models", "--bundled"]
            bundled = output_of(argv, cwd=folder, variables={"CODEX_HOME": folder})
        names = _slugs(json.loads(bundled))
    except (OSError, ValueError) as error:
        raise ProgramError(f"{program} gave no list of models: {error}") from None
    return names + _slugs(read_table(user_folder() / "models_cache.json"))


def _slugs(catalogue: Any) -> list[str]:
    models = as_table(catalogue).get("models")
    return [
        model["slug"]
        for model in (models if isinstance(models, list) else [])
        if isinstance(model, dict) and isinstance(model.get("slug"), str)
        if model.get("visibility") != "hide"
    ]


def _login(config: dict[str, Any]) -> Provider:
    name = str(config.get("model_provider", "openai"))
    server = as_table(as_table(config.get("model_providers")).get(name))
    if isinstance(variable := server.get("env_key"), str):
        if os.environ.get(variable) or variable in read_dotenv(user_folder() / ".env"):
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
