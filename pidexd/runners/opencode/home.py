"""Private folders for OpenCode, with the user's providers and login and nothing else of theirs."""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import read_document
from pidexd.records.job import LaneJob
from pidexd.runners.base import Home
from pidexd.runners.listing import Listing, Provider
from pidexd.runners.logins.copy import LoginCopy, TokenFields
from pidexd.runners.logins.stores import (
    as_table,
    digest_of_login,
    load_table,
    parse_table,
    read_table,
    remember_secrets,
    secrets_in,
    user_path,
)
from pidexd.runners.providers import (
    KNOWN,
    cloud_needs,
    gateways,
    hosts_of,
    known_provider,
    login_addresses,
    unknown_provider,
)

NAME = "opencode-cli"
FOLDER_VARIABLE = "OPENCODE_CONFIG_DIR"
INLINE_CONFIG = "OPENCODE_CONFIG_CONTENT"
FOLDERS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_CACHE_HOME": ".cache",
    "XDG_STATE_HOME": ".local/state",
}
_CONFIG_NAMES = ("config.json", "opencode.json", "opencode.jsonc")
_KEPT_SETTINGS = ("provider", "model", "enabled_providers", "disabled_providers")
# Its catalogue, its ripgrep, and the packages of providers that it does not bundle.
_LINKED_CACHES = ("models.json", "bin", "packages")
# Its catalogue gives no address for these, since each has a package that knows its own.
_PACKAGES_ADDRESSES = {
    "cerebras": "https://api.cerebras.ai",
    "cohere": "https://api.cohere.com",
    "deepinfra": "https://api.deepinfra.com",
    "perplexity": "https://api.perplexity.ai",
    "togetherai": "https://api.together.xyz",
    "venice": "https://api.venice.ai",
    "vercel": "https://ai-gateway.vercel.sh",
}
_REFERENCE = re.compile(r"\{(env|file):([^}]+)\}")
# With this and a node_modules folder, it does not install its plugin kit from npm at each start.
_NOTHING_TO_INSTALL = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}


def _user_folder(variable: str) -> Path:
    return user_path(variable, f"~/{FOLDERS[variable]}") / "opencode"


def _login_file() -> Path:
    return _user_folder("XDG_DATA_HOME") / "auth.json"


def _config_files() -> list[Path]:
    """In the order in which OpenCode lays them over each other."""
    paths = [_user_folder("XDG_CONFIG_HOME") / name for name in _CONFIG_NAMES]
    if os.environ.get("OPENCODE_CONFIG"):
        paths.append(user_path("OPENCODE_CONFIG", ""))
    if os.environ.get(FOLDER_VARIABLE):
        paths += [user_path(FOLDER_VARIABLE, "") / name for name in _CONFIG_NAMES[1:]]
    return paths


def deciding_files() -> list[Path]:
    last_chosen = _user_folder("XDG_STATE_HOME") / "model.json"
    catalogue = _user_folder("XDG_CACHE_HOME") / "models.json"
    return [*_config_files(), _login_file(), last_chosen, catalogue]


def _merged(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    inner = {k: _merged(as_table(lower.get(k)), v) for k, v in upper.items() if isinstance(v, dict)}
    return lower | upper | inner


def _filled_in(value: Any, folder: Path) -> Any:
    """With each `{env:NAME}` and `{file:PATH}` replaced, as the lane may see neither."""

    def content(found: re.Match[str]) -> str:
        if found[1] == "env":
            return os.environ.get(found[2], "")
        try:
            return read_document(folder / os.path.expanduser(found[2])).strip()
        except FileNotFoundError:
            raise ConfigError(f"{folder}: OpenCode's config names the missing {found[2]}") from None

    if isinstance(value, dict):
        return {key: _filled_in(item, folder) for key, item in value.items()}
    return _REFERENCE.sub(content, value) if isinstance(value, str) else value


def _config() -> dict[str, Any]:
    config: dict[str, Any] = {}
    layers = [(load_table(path), path.parent) for path in _config_files()]
    inline = parse_table(os.environ.get(INLINE_CONFIG, ""), INLINE_CONFIG)
    for layer, folder in [*layers, (inline, _user_folder("XDG_CONFIG_HOME"))]:
        kept = {key: value for key, value in layer.items() if key in _KEPT_SETTINGS}
        config = _merged(config, _filled_in(kept, folder))
    # Without a `model`, OpenCode starts with the one that was last chosen in it.
    match read_table(_user_folder("XDG_STATE_HOME") / "model.json"):
        case {"recent": [{"providerID": str(provider), "modelID": str(model)}, *_]}:
            config.setdefault("model", f"{provider}/{model}")
    return config


def _key_variables(name: str, *entries: object) -> list[str]:
    listed = (as_table(entry).get("env") for entry in entries)
    named = [str(variable) for each in listed if isinstance(each, list) for variable in each]
    return [*named, *known_provider(name).key_variables]


def make(folder: Path, job: LaneJob) -> Home:
    config, logins = _config(), read_table(_login_file())
    remember_secrets(secrets_in([config, logins]))
    name = str(job.model or config.get("model", "")).partition("/")[0]
    if job.isolated and not name:
        raise unknown_provider(f"{NAME}/PROVIDER/MODEL")
    custom = as_table(as_table(config.get("provider")).get(name))
    if name:
        config["provider"] = {name: custom} if custom else {}

    folder.mkdir(mode=0o700)
    own = {variable: folder / path / "opencode" for variable, path in FOLDERS.items()}
    (own["XDG_CONFIG_HOME"] / "node_modules").mkdir(parents=True)
    (own["XDG_CONFIG_HOME"] / "package-lock.json").write_text(json.dumps(_NOTHING_TO_INSTALL))
    (own["XDG_CONFIG_HOME"] / "opencode.json").write_text(json.dumps(config))
    own["XDG_CACHE_HOME"].mkdir(parents=True)
    caches = [_user_folder("XDG_CACHE_HOME") / cache for cache in _LINKED_CACHES]
    for cache in filter(Path.exists, caches):
        (own["XDG_CACHE_HOME"] / cache.name).symlink_to(cache)

    # The catalogue is megabytes long, and only an isolated lane's fence asks what it says.
    listed = as_table(read_table(caches[0]).get(name)) if job.isolated else {}
    known, options = known_provider(name), as_table(custom.get("options"))
    usual = listed.get("api") or known.address or _PACKAGES_ADDRESSES.get(name)
    addresses = [options.get("baseURL") or custom.get("api") or usual]
    moved = gateways(name, os.environ)
    addresses += [*moved.values(), *login_addresses(name, as_table(logins.get(name)))]
    variables = list(moved)
    if not (name in logins or options.get("apiKey")):
        variables += _key_variables(name, custom, listed)
    return Home(
        {variable: str(path.parent) for variable, path in own.items()},
        program_files=(str(_user_folder("XDG_CONFIG_HOME")),),
        login_copy=LoginCopy(
            _login_file(),
            own["XDG_DATA_HOME"] / "auth.json",
            home=folder,
            entries=[name] if name else list(logins),
            fields=TokenFields("access", "refresh", "expires"),
            refreshes_early_seconds=0 if name else None,
        ),
        withheld=("OPENCODE_CONFIG", FOLDER_VARIABLE, "OPENCODE_PERMISSION"),
        hosts=hosts_of(*addresses),
        variables=tuple(variables),
        needs=() if options.get("baseURL") else cloud_needs(name, os.environ),
        readable=tuple(map(str, caches)),
        secrets=tuple(secrets_in(custom)),
    )


def login_digest(model: str, command: list[str]) -> str:
    config = {}
    with contextlib.suppress(ConfigError):
        config = _config()
    name = str(model or config.get("model", "")).partition("/")[0]
    custom = as_table(config.get("provider")).get(name)
    return digest_of_login(read_table(_login_file()).get(name), list(secrets_in(custom)))


def list_models(command: list[str]) -> Listing:
    """From its files, since `opencode models` takes seconds and says nothing of logins."""
    config, warnings = {}, []
    try:
        config = _config()
    except ConfigError as error:
        warnings.append(error.message)
    logins, customs = read_table(_login_file()), as_table(config.get("provider"))
    catalogue = read_table(_user_folder("XDG_CACHE_HOME") / "models.json")
    default = str(config.get("model", ""))
    providers = {}
    for name in filter(None, {*logins, *customs, *catalogue, *KNOWN, default.partition("/")[0]}):
        entries = [as_table(customs.get(name)), as_table(catalogue.get(name))]
        variables = _key_variables(name, *entries)
        reason = next((f"{each} is set" for each in variables if os.environ.get(each)), None)
        if name in logins:
            reason = "logged in to OpenCode"
        elif as_table(entries[0].get("options")).keys() & {"apiKey", "baseURL"}:
            reason = "set up in OpenCode's config"
        unset = f", and {variables[0]} is not set" if variables else ""
        models = [model for entry in entries for model in as_table(entry.get("models"))]
        providers[f"{NAME}/{name}"] = Provider(
            authenticated=bool(reason),
            reason=reason or f"not logged in to OpenCode{unset}",
            variables=[] if reason else variables[:1],
            models=models if reason else [],
        )
    chosen = providers.get(f"{NAME}/{default.partition('/')[0]}")
    proposals = [f"{NAME}/{default}"] if chosen and chosen.authenticated else []
    return Listing(
        providers=providers, warnings=warnings, default_model=default, proposals=proposals
    )
