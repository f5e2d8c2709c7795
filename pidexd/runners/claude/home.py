"""A private folder for Claude Code: how to reach the user's models, and nothing else of theirs."""

import fnmatch
import json
import os
from pathlib import Path
from typing import Any

from pidexd.core.errors import ConfigError
from pidexd.records.job import LaneJob
from pidexd.runners.base import Home
from pidexd.runners.listing import Listing, Provider
from pidexd.runners.logins.copy import LoginCopy, TokenFields
from pidexd.runners.logins.stores import (
    as_table,
    digest_of_login,
    load_table,
    read_table,
    remember_secrets,
    secrets_in,
    user_path,
)
from pidexd.runners.providers import KNOWN, Needs, cloud_needs, command_needs, gateways, hosts_of

NAME = "claude-code"
FOLDER_VARIABLE = "CLAUDE_CONFIG_DIR"
_ALIASES = ("opus", "sonnet", "haiku", "fable")
# A list of what to keep, since a newer version may bring new ways to run a program.
_KEPT_SETTINGS = (
    *("env", "model", "modelOverrides", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport"),
    *("forceLoginMethod", "forceLoginOrgUUID"),
)
_KEPT_STATE = ("oauthAccount", "primaryApiKey")
# Any of these wins over a stored login.
_LOGIN_VARIABLES = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    *("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
)
_NEEDED_VARIABLES = (
    *("ANTHROPIC_*", "CLAUDE_CODE_MAX_*", "CLAUDE_CODE_SKIP_*_AUTH", "CLAUDE_CODE_DISABLE_*"),
    *("API_TIMEOUT_MS", "MAX_THINKING_TOKENS", "DISABLE_*", *_LOGIN_VARIABLES),
)
# A review that a Claude Code hook starts would inherit these from the user's own session.
_SESSION_VARIABLES = (
    *("CLAUDECODE", "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE", "CLAUDE_SECURESTORAGE_CONFIG_DIR"),
    *("CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_TMPDIR"),
    *("CLAUDE_CODE_SESSION_*", "CLAUDE_CODE_MESSAGING_*"),
)
_DECIDES_WHAT_RUNS = (
    "settings.json",
    "CLAUDE.md",
    "agents",
    "commands",
    "hooks",
    "rules",
    "skills",
)
_SUBSCRIPTION = "claudeAiOauth"
_KEY, _ADDRESS = "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"
_KEY_IS_BILLED = (
    f"{_KEY} is billed in place of your Claude Code login, because {_ADDRESS} is set beside it. "
    "Unset that to use the login, or approve the key in Claude Code"
)


def _user_folder() -> Path:
    return user_path(FOLDER_VARIABLE, "~/.claude")


def deciding_files() -> list[Path]:
    """The settings, the state with a Console login's key, and a subscription's login."""
    logins = user_path("CLAUDE_SECURESTORAGE_CONFIG_DIR", str(_user_folder()))
    state = user_path(FOLDER_VARIABLE, "~") / ".claude.json"
    return [_user_folder() / "settings.json", state, logins / ".credentials.json"]


def _only(table: dict[str, Any], patterns: tuple[str, ...]) -> dict[str, Any]:
    return {k: v for k, v in table.items() if any(fnmatch.fnmatchcase(k, p) for p in patterns)}


def _variables(settings: dict[str, Any]) -> dict[str, Any]:
    return {**os.environ, **as_table(settings.get("env"))}


def _has_unchosen_key() -> bool:
    """Whether the user has a subscription, and a key in the environment that they never chose.

    In a terminal Claude Code asks before it bills such a key, but with -p it just does.
    """
    settings, state, logins = map(read_table, deciding_files())
    key = os.environ.get(_KEY, "").strip()
    approved = as_table(state.get("customApiKeyResponses")).get("approved")
    if not key or _KEY in as_table(settings.get("env")):
        return False
    if isinstance(approved, list) and key[-20:] in approved:
        return False
    return bool(as_table(logins.get(_SUBSCRIPTION)).get("accessToken"))


def _blanked_variables(settings: dict[str, Any]) -> dict[str, str]:
    """An unchosen key gives way to the login, unless that would send the login to its gateway."""
    if _has_unchosen_key() and not _variables(settings).get(_ADDRESS):
        return {_KEY: ""}
    return {}


def _other_login(settings: dict[str, Any]) -> str | None:
    """What Claude Code would use in place of a stored login."""
    variables = _variables(settings) | _blanked_variables(settings)
    for name in _LOGIN_VARIABLES:
        if variables.get(name):
            return f"{name} is set"
    return "apiKeyHelper gives the key" if settings.get("apiKeyHelper") else None


def _secrets(settings: dict[str, Any], state: dict[str, Any]) -> list[str]:
    variables = _only(_variables(settings), _NEEDED_VARIABLES)
    lines = str(variables.get("ANTHROPIC_CUSTOM_HEADERS", "")).splitlines()
    headers = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return list(secrets_in([settings, _only(state, _KEPT_STATE), variables, {"headers": headers}]))


def _needs(settings: dict[str, Any]) -> tuple[Needs, ...]:
    variables = _variables(settings)
    helpers = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport")
    needs = command_needs(*map(settings.get, helpers))
    for cloud in ("BEDROCK", "VERTEX", "FOUNDRY"):
        # Behind a gateway that logs in for it, Claude Code needs only the gateway.
        if variables.get(f"CLAUDE_CODE_USE_{cloud}", "0") not in ("", "0", "false") and not (
            variables.get(f"CLAUDE_CODE_SKIP_{cloud}_AUTH")
        ):
            needs += cloud_needs(cloud.lower(), variables)
    return needs


def make(folder: Path, job: LaneJob) -> Home:
    settings_file, state_file, login_file = deciding_files()
    settings = _only(load_table(settings_file), _KEPT_SETTINGS)
    state, other_login = _only(read_table(state_file), _KEPT_STATE), _other_login(settings)
    remember_secrets([*_secrets(settings, state), *secrets_in(read_table(login_file))])
    needs = _needs(settings)
    if job.isolated:
        # What these settings hold for a cloud is meant for Claude Code alone.
        kept = (*_NEEDED_VARIABLES, *(name for need in needs for name in need.variables))
        settings["env"] = _only(as_table(settings.get("env")), kept)
    folder.mkdir(mode=0o700)
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / ".claude.json").write_text(json.dumps({} if other_login else state))
    anthropic, login = KNOWN["anthropic"], None
    addresses = [_variables(settings).get(_ADDRESS) or anthropic.address]
    if not other_login and _SUBSCRIPTION in read_table(login_file):
        addresses += [anthropic.address, *anthropic.login_addresses]
        login = LoginCopy(
            login_file,
            folder / ".credentials.json",
            home=folder,
            entries=[_SUBSCRIPTION],
            fields=TokenFields("accessToken", "refreshToken", "expiresAt"),
            refreshes_early_seconds=300,
        )
    warnings: tuple[str, ...] = ()
    if _has_unchosen_key() and not _blanked_variables(settings):
        warnings = (_KEY_IS_BILLED,)
    return Home(
        {FOLDER_VARIABLE: str(folder), **_blanked_variables(settings)},
        program_files=tuple(str(_user_folder() / name) for name in _DECIDES_WHAT_RUNS),
        login_copy=login,
        withheld=tuple(_only(dict(os.environ), _SESSION_VARIABLES)),
        hosts=hosts_of(*addresses, *gateways("ANTHROPIC", _variables(settings)).values()),
        needs=needs,
        variables=_NEEDED_VARIABLES,
        secrets=tuple(_secrets(settings, state)),
        warnings=warnings,
    )


def login_digest(model: str, command: list[str]) -> str:
    settings, state, logins = map(read_table, deciding_files())
    return digest_of_login(
        _secrets(settings, state), settings.get("apiKeyHelper"), logins.get(_SUBSCRIPTION)
    )


def list_models(command: list[str]) -> Listing:
    settings_file, state_file, login_file = deciding_files()
    settings, warnings = {}, []
    try:
        settings = load_table(settings_file)
    except ConfigError as error:
        warnings.append(error.message)
    reason = _other_login(settings)
    subscription = as_table(read_table(login_file).get(_SUBSCRIPTION))
    if not reason and (
        subscription.get("accessToken") or read_table(state_file).get("primaryApiKey")
    ):
        reason = "logged in to Claude Code"
    chosen = [settings["model"]] if isinstance(settings.get("model"), str) else []
    provider = Provider(
        authenticated=bool(reason),
        reason=reason or "not logged in to Claude Code, and ANTHROPIC_API_KEY is not set",
        variables=[] if reason else ["ANTHROPIC_API_KEY"],
        models=list(dict.fromkeys([*chosen, *_ALIASES])),
    )
    return Listing(
        providers={NAME: provider}, warnings=warnings, proposals=[NAME] if reason else []
    )
