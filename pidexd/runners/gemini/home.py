"""A private folder for Gemini CLI, with the user's login and nothing else of theirs."""

import contextlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

from pidexd.core.errors import ConfigError
from pidexd.records.job import LaneJob
from pidexd.runners.base import Home
from pidexd.runners.listing import Listing, Provider
from pidexd.runners.logins.copy import WHOLE_FILE, LoginCopy, TokenFields
from pidexd.runners.logins.stores import (
    as_table,
    digest_of_login,
    load_table,
    read_dotenv,
    read_table,
    remember_secrets,
    secrets_in,
    user_path,
)
from pidexd.runners.providers import KNOWN, cloud_needs, hosts_of, vertex_address

NAME = "gemini-cli"
FOLDER_VARIABLE = "GEMINI_CLI_HOME"
ALIASES = ("pro", "flash", "flash-lite", "auto")
_KEY, _ACCOUNT, _VERTEX = "gemini-api-key", "oauth-personal", "vertex-ai"
_CLOUD_VARIABLES = ("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID", "GOOGLE_CLOUD_LOCATION")
_VARIABLES_BY_METHOD = {
    _KEY: ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "GEMINI_CLI_CUSTOM_HEADERS"),
    _ACCOUNT: (*_CLOUD_VARIABLES, "CODE_ASSIST_ENDPOINT"),
    _VERTEX: (*_CLOUD_VARIABLES, "GOOGLE_API_KEY", "GOOGLE_VERTEX_BASE_URL"),
}
_TOKENS_ADDRESS = "https://oauth2.googleapis.com"
_DECIDES_WHAT_RUNS = (
    *("settings.json", ".env", "GEMINI.md", "trustedFolders.json"),
    *("commands", "extensions", "policies", "skills"),
)


def _user_folder() -> Path:
    return user_path(FOLDER_VARIABLE, "~") / ".gemini"


def deciding_files() -> list[Path]:
    names = ("settings.json", ".env", "../.env", "oauth_creds.json", "gemini-credentials.json")
    return [_user_folder() / name for name in names]


def _variables() -> dict[str, str]:
    """The environment, over the first of the .env files that Gemini CLI looks for."""
    stored = read_dotenv(_user_folder() / ".env") or read_dotenv(_user_folder().parent / ".env")
    return stored | {name: value for name, value in os.environ.items() if value}


def _login_method(settings: dict[str, Any], variables: dict[str, str]) -> str:
    if chosen := as_table(as_table(settings.get("security")).get("auth")).get("selectedType"):
        return str(chosen)
    if variables.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return _VERTEX
    has_account = (_user_folder() / "oauth_creds.json").exists()
    return _ACCOUNT if has_account and "GEMINI_API_KEY" not in variables else _KEY


def _default_model(settings: dict[str, Any], variables: dict[str, str]) -> str:
    """Left to choose, it would judge our one-line prompt to be easy, and take a small model."""
    chosen = str(variables.get("GEMINI_MODEL") or as_table(settings.get("model")).get("name") or "")
    return "pro" if not chosen or chosen.startswith("auto") else chosen


def _addresses(method: str, variables: dict[str, str]) -> list[str]:
    if method == _KEY:
        return [variables.get("GOOGLE_GEMINI_BASE_URL") or KNOWN["google"].address]
    if method == _VERTEX:
        usual = vertex_address(variables.get("GOOGLE_CLOUD_LOCATION", "global"))
        return [variables.get("GOOGLE_VERTEX_BASE_URL") or usual, _TOKENS_ADDRESS]
    usual = "https://cloudcode-pa.googleapis.com"
    return [variables.get("CODE_ASSIST_ENDPOINT") or usual, _TOKENS_ADDRESS]


def make(folder: Path, job: LaneJob) -> Home:
    real, own = _user_folder(), folder / ".gemini"
    settings, variables = load_table(real / "settings.json"), _variables()
    method = _login_method(settings, variables)
    needed = {n: variables[n] for n in _VARIABLES_BY_METHOD.get(method, ()) if n in variables}
    pairs = (pair.partition(":") for pair in needed.get("GEMINI_CLI_CUSTOM_HEADERS", "").split(","))
    secrets = tuple(secrets_in([needed, {"headers": {name: v.strip() for name, _, v in pairs}}]))
    stores = [read_dotenv(real / ".env"), read_table(real / "oauth_creds.json"), settings]
    remember_secrets([*secrets, *secrets_in(stores)])

    folder.mkdir(mode=0o700)
    own.mkdir()
    kept = {"security": {"auth": {"selectedType": method}}}
    (own / "settings.json").write_text(json.dumps(kept))
    login = None
    if method == _KEY and "GEMINI_API_KEY" not in needed:
        # A key that was typed into Gemini CLI lies there, encrypted, on a machine with no keyring.
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(real / "gemini-credentials.json", own / "gemini-credentials.json")
    elif method == _ACCOUNT and (real / "oauth_creds.json").exists():
        # Without it, Gemini CLI asks one more of Google's hosts for the account's name.
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(real / "google_accounts.json", own / "google_accounts.json")
        login = LoginCopy(
            real / "oauth_creds.json",
            own / "oauth_creds.json",
            home=folder,
            entries=[WHOLE_FILE],
            fields=TokenFields("access_token", "refresh_token", "expiry_date"),
            refreshes_early_seconds=None,
        )
    elif method == _ACCOUNT:
        # It would open a browser, or wait for a code on stdin.
        raise ConfigError("not logged in to Gemini CLI; run `gemini` and log in")
    return Home(
        {
            **needed,
            FOLDER_VARIABLE: str(folder),
            "GEMINI_MODEL": _default_model(settings, variables),
        },
        program_files=tuple(str(real / name) for name in _DECIDES_WHAT_RUNS),
        login_copy=login,
        hosts=hosts_of(*_addresses(method, variables)),
        needs=() if "GOOGLE_API_KEY" in needed else cloud_needs(method, variables),
        secrets=secrets,
    )


def login_digest(model: str, command: list[str]) -> str:
    settings, variables = read_table(_user_folder() / "settings.json"), _variables()
    account = read_table(_user_folder() / "oauth_creds.json").get("refresh_token")
    keys = (variables.get(name) for name in ("GEMINI_API_KEY", "GOOGLE_API_KEY"))
    return digest_of_login(_login_method(settings, variables), account, *keys)


def list_models(command: list[str]) -> Listing:
    settings, warnings, variables = {}, [], _variables()
    try:
        settings = load_table(_user_folder() / "settings.json")
    except ConfigError as error:
        warnings.append(error.message)
    method, reason = _login_method(settings, variables), None
    store = "oauth_creds.json" if method == _ACCOUNT else "gemini-credentials.json"
    if method == _KEY and "GEMINI_API_KEY" in variables:
        reason = "GEMINI_API_KEY is set"
    elif method not in (_KEY, _ACCOUNT):
        reason = f"Gemini CLI is set to {method}"
    elif (_user_folder() / store).exists():
        reason = "logged in to Gemini CLI"
    wanted = ["GEMINI_API_KEY"] if method == _KEY and not reason else []
    unset = ", and GEMINI_API_KEY is not set" if wanted else ""
    provider = Provider(
        authenticated=bool(reason),
        reason=reason or f"not logged in to Gemini CLI{unset}",
        variables=wanted,
        models=list(dict.fromkeys([_default_model(settings, variables), *ALIASES])),
    )
    return Listing(
        providers={NAME: provider}, warnings=warnings, proposals=[NAME] if reason else []
    )
