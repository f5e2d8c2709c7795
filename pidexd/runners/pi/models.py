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

from pidexd.core.documents import read_json
from pidexd.core.errors import ConfigError
from pidexd.core.redact import safe_message
from pidexd.runners.listing import Listing, Provider, cached, fingerprint
from pidexd.runners.pi.runner import ISOLATION, agent_folder
from pidexd.runners.programs import ProgramError, locate, output_of

_EXTENSION = Path(__file__).with_name("list_models.js")
_CATALOGUES = ("models.json", "models-store.json")
_STAND_IN = "withheld"
_NEVER_EXPIRES = 2**52
_REASONS = {
    "stored": "logged in to Pi",
    "runtime": "a key in pi.args",
    "models_json_key": "a key in Pi's models.json",
    "models_json_command": "a command in Pi's models.json gives the key",
}


async def list_pi_models(command: list[str], cache: Path, *, refresh: bool) -> Listing:
    command = [locate(command[0]), *command[1:]]
    files: list[str | Path] = [
        *(agent_folder() / name for name in ("auth.json", *_CATALOGUES)),
        os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
        or os.path.expanduser("~/.config/gcloud/application_default_credentials.json"),
    ]
    return await cached(cache, fingerprint(command, files), lambda: _ask(command), refresh=refresh)


async def _ask(command: list[str]) -> Listing:
    program, *extra = command
    argv = [program, "--mode", "rpc", *ISOLATION, "--no-mcp", "-e", str(_EXTENSION), *extra]
    try:
        with tempfile.TemporaryDirectory(prefix="pidexd-models-") as folder:
            warnings = _furnish(Path(folder))
            answer = Path(folder, "answer.json")
            variables = {"PI_CODING_AGENT_DIR": folder, "PIDEXD_MODELS_FILE": str(answer)}
            await output_of(argv, cwd=folder, variables=variables)
            if not answer.exists():
                raise ProgramError(f"{program} gave no list of models")
            said = json.loads(answer.read_bytes())
            if said["error"]:
                warnings.append(safe_message(said["error"].replace(folder, str(agent_folder()))))
    except OSError as error:
        raise ProgramError(f"cannot ask {program} for its models: {error}") from None
    providers = {name: _provider(entry) for name, entry in said["providers"].items()}
    return Listing(providers=providers, warnings=warnings)


def _furnish(folder: Path) -> list[str]:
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
    harmless = {name: _disarmed(login) for name, login in logins.items() if isinstance(login, dict)}
    (folder / "auth.json").write_text(json.dumps(harmless))
    return []


def _disarmed(login: dict[str, Any]) -> dict[str, Any]:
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
