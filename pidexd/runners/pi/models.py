"""Ask the real Pi for its models.

Pi gets a throw-away folder whose auth.json has the shape of the user's and none of its secrets.
So it cannot refresh a token, run a password manager, or hold the lock on the real file.
"""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import read_json
from pidexd.core.redact import safe_message
from pidexd.core.text import count
from pidexd.records.check import Check, passed, problem
from pidexd.runners.listing import Listing, ModelChoice, Provider, suggest_model
from pidexd.runners.logins.stores import read_table
from pidexd.runners.pi.home import ISOLATION, agent_folder, by_provider
from pidexd.runners.programs import ProgramError, output_of

_EXTENSION = Path(__file__).with_name("list_models.js")
_CATALOGUES = ("models.json", "models-store.json")
_GOOGLE_LOGIN = "~/.config/gcloud/application_default_credentials.json"
# Pi reads MODEL:LEVEL as a model and its effort.
_THINKING_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
_STAND_IN = "withheld"
_NEVER_EXPIRES = 2**52
_REASONS = {
    "stored": "logged in to Pi",
    "runtime": "a key in pi.args",
    "models_json_key": "a key in Pi's models.json",
    "models_json_command": "a command in Pi's models.json gives the key",
}


def listing_files() -> list[Path]:
    google_login = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or _GOOGLE_LOGIN
    own = (agent_folder() / name for name in ("auth.json", "settings.json", *_CATALOGUES))
    return [*own, Path(os.path.expanduser(google_login))]


def list_models(command: list[str]) -> Listing:
    program, *extra = command
    argv = [program, "--mode", "rpc", *ISOLATION, "--no-mcp", "-e", str(_EXTENSION), *extra]
    try:
        with tempfile.TemporaryDirectory(prefix="pidexd-models-") as folder:
            warnings = _fill(Path(folder))
            answer = Path(folder, "answer.json")
            variables = {"PI_CODING_AGENT_DIR": folder, "PIDEXD_MODELS_FILE": str(answer)}
            output_of(argv, cwd=folder, variables=variables)
            if not answer.exists():
                raise ProgramError(f"{program} gave no list of models")
            said = json.loads(answer.read_bytes())
            if said["error"]:
                warnings.append(safe_message(said["error"].replace(folder, str(agent_folder()))))
    except OSError as error:
        raise ProgramError(f"cannot ask {program} for its models: {error}") from None
    providers = {name: _provider(entry) for name, entry in said["providers"].items()}
    proposals = _proposals(providers, said["choice"])
    return Listing(providers=providers, warnings=warnings, proposals=proposals)


def _proposals(providers: dict[str, Provider], pis_choice: list[Any]) -> list[str]:
    """The user's default model, or else Pi's own. An isolated lane must name its provider."""
    settings = read_table(agent_folder() / "settings.json")
    default = [str(settings.get("defaultProvider")), settings.get("defaultModel")]
    for name, model in (default, pis_choice):
        if name in providers and providers[name].authenticated and model in providers[name].models:
            return [f"pi/{name}/{model}"]
    return []


def _fill(folder: Path) -> list[str]:
    """Returns what is wrong with the user's own files."""
    real = agent_folder()
    for name in _CATALOGUES:
        with contextlib.suppress(FileNotFoundError):
            # models.json may hold keys, and is only read. The store is locked and rewritten.
            if name == "models.json":
                (folder / name).symlink_to((real / name).resolve(strict=True))
            else:
                shutil.copyfile(real / name, folder / name)
    try:
        logins = read_json(real / "auth.json")
    except FileNotFoundError:
        return []
    except ConfigError as error:
        return [error.message]
    if not isinstance(logins, dict):
        return [f"{real / 'auth.json'}: the top level must be a JSON object"]
    harmless = {name: _without_secrets(login) for name, login in by_provider("auth.json").items()}
    (folder / "auth.json").write_text(json.dumps(harmless))
    return []


def _without_secrets(login: dict[str, Any]) -> dict[str, Any]:
    if login.get("type") == "oauth":
        tokens = {"access": _STAND_IN, "refresh": _STAND_IN, "expires": _NEVER_EXPIRES}
        return {"type": "oauth", **tokens}
    kept: dict[str, Any] = {"type": login.get("type")}
    if isinstance(key := login.get("key"), str):
        # Whether a key that names a variable resolves is for Pi to say.
        kept["key"] = key if not key or key.startswith("$") else _STAND_IN
    if isinstance(login.get("env"), dict):
        kept["env"] = {name: _STAND_IN for name, value in login["env"].items() if value}
    return kept


def _provider(entry: dict[str, Any]) -> Provider:
    source, variables = entry["source"], entry["variables"]
    if entry["authenticated"]:
        is_variable = source == "environment" and entry["label"].isupper()
        found = f"{entry['label']} is set" if is_variable else entry["label"]
        reason = _REASONS.get(source) or found or "Pi has a key for it"
    elif source == "stored":
        reason, variables = "its entry in Pi's auth.json gives no key", []
    else:
        reason = "not logged in to Pi"
        if variables:
            verb = "is not set" if len(variables) == 1 else "are not set"
            reason += f", and {', '.join(variables)} {verb}"
    return Provider(
        authenticated=entry["authenticated"],
        reason=reason,
        variables=variables,
        models=entry["models"],
    )


def listed_as(choice: ModelChoice) -> tuple[str, str]:
    """The provider `pi` carries the real provider in its model."""
    provider, slash, model = choice.model.partition("/")
    if choice.provider == "pi" and slash:
        return provider, model
    return choice.provider, choice.model


def check_listing(listing: Listing) -> list[Check]:
    known = sum(len(provider.models) for provider in listing.providers.values())
    usable = sorted(name for name, p in listing.providers.items() if p.authenticated)
    logins = ", ".join(usable) or "no provider"
    return [passed("models", f"Pi knows {count(known, 'model')}; authenticated: {logins}")]


def check_model(choice: ModelChoice, listing: Listing) -> tuple[str | None, list[Check]]:
    providers = listing.providers
    name, model = listed_as(choice)
    if not model and name == "pi":
        if any(provider.authenticated for provider in providers.values()):
            return None, [passed("models", f"{choice.user} uses Pi's default model")]
        message = f"{choice.user} uses Pi's default model, but Pi is logged in to no provider"
        return None, [problem("auth", message, "Run `pi`, then /login.", fatal=choice.enabled)]
    asked = choice.model if choice.provider == "pi" else f"{name}/{model}"
    stem, _, level = asked.rpartition(":")
    spellings = {asked, stem} if level in _THINKING_LEVELS else {asked}
    ids = {f"{key}/{each}": key for key, provider in providers.items() for each in provider.models}
    # Pi also takes a model's id without its provider.
    serving = [key for full, key in ids.items() if full in spellings] or [
        key for key, p in providers.items() if choice.provider == "pi" and spellings & {*p.models}
    ]
    if serving:
        best = max(serving, key=lambda key: providers[key].authenticated)
        return best, [passed("models", f"{asked} exists")]
    nearby = [full for full, key in ids.items() if key == name] or list(ids)
    message = f"Pi knows no model named exactly {asked} ({choice.user})"
    check = problem("models", message, suggest_model(asked, nearby), fatal=choice.enabled)
    return (name if name in providers else None), [check]
