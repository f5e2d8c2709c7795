"""Read, check and save PIDEX's lane file, parallel-agents.json. Unknown keys are kept."""

import hashlib
import json
import os
import re
from typing import Any, NamedTuple

from pidexd.config.places import Places
from pidexd.core.errors import ConfigError, PidexdError, UsageError
from pidexd.core.formats.documents import open_document, parse_json, read_bounded
from pidexd.core.redact import redact
from pidexd.core.text import one_line

# The agents that may have lanes, each with its default trigger.
AGENTS = {"pidex-critic": "after-plan", "pidex-code-reviewer": "after-implementation"}
DEFAULT_EFFORT = "medium"
CONFIG_VARIABLE = "PIDEX_PARALLEL_AGENTS_CONFIG"
PACKAGED_DEFAULT = os.path.join(os.path.dirname(__file__), "parallel-agents.json")

_LOCAL_NAME = "parallel-agents.local.json"
_MODE = "opportunistic"
_MOST_MODELS = 2
_CREDENTIAL_KEY = re.compile(r"api[\W_]?key|token|secret|password|credential", re.IGNORECASE)


class LaneFile(NamedTuple):
    # The file's content with every default filled in. A faulty field has its default too.
    document: dict[str, Any]
    errors: list[str]
    path: str
    source: str
    revision: str


class Fields:
    """One JSON object, read field by field. A fault is noted, and the default stands in."""

    def __init__(self, raw: object, name: str, errors: list[str]) -> None:
        self.name, self.errors = name, errors
        self.raw: dict[str, Any] = raw if isinstance(raw, dict) else {}
        if raw is not None and not isinstance(raw, dict):
            errors.append(f"{name or 'the top level'} must be a JSON object")

    def path(self, key: str) -> str:
        return f"{self.name}.{key}" if self.name else key

    def refuse(self, key: str, cause: str) -> None:
        self.errors.append(f"{self.path(key)} {cause}")

    def child(self, key: str) -> "Fields":
        return Fields(self.raw.get(key), self.path(key), self.errors)

    def flag(self, key: str, default: bool) -> bool:
        value = self.raw.get(key)
        if isinstance(value, str):
            value = {"true": True, "false": False}.get(value.strip().lower(), value)
        if isinstance(value, bool):
            return value
        if value is not None:
            self.refuse(key, "must be true or false")
        return default

    def number(self, key: str, default: float, *, zero: bool = False) -> float:
        value = self.raw.get(key)
        if value is None:
            return default
        # "1.500" means 1.5 in some locales and 1,500 in others, so it is refused.
        if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,9}(\.[0-9]{1,2})?\s*", value):
            value = float(value)
        if type(value) in (int, float) and (0 < value < 1e9 or (zero and value == 0)):
            return int(value) if value == int(value) else float(value)
        self.refuse(key, f"must be a number {'from' if zero else 'above'} 0 and below a billion")
        return default

    def text(self, key: str, default: str) -> str:
        value = self.raw.get(key)
        if isinstance(value, str) and value.strip().isprintable():
            return value.strip() or default
        if value is not None:
            self.refuse(key, "must be one line of text, without invisible characters")
        return default

    def with_unknown(self, **known: Any) -> dict[str, Any]:
        return known | {key: value for key, value in self.raw.items() if key not in known}


def _is_credential(key: str, value: object) -> bool:
    """A count of a model's tokens, such as `max_tokens`, is none."""
    if re.fullmatch(r"\s*(?:[0-9][0-9_,]{0,8}[kK]?|None)\s*", str(value)):
        key = re.sub(r"(?i)tokens|token(?=[\W_]?(?:limit|budget|count))", "", key)
    return bool(_CREDENTIAL_KEY.search(key))


def _without_credentials(value: Any, name: str, errors: list[str]) -> Any:
    if isinstance(value, list):
        return [_without_credentials(item, f"{name}[{n}]", errors) for n, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        field = f"{name}.{key}" if name else key
        if _is_credential(key, item):
            errors.append(f"{field} looks like a credential, which belongs in the environment")
        else:
            kept[key] = _without_credentials(item, field, errors)
    return kept


def _mode(fields: Fields, key: str) -> str:
    if (mode := fields.text(key, _MODE)) != _MODE:
        fields.refuse(key, f"names the unsupported mode {mode}; the only one is {_MODE}")
    return _MODE


def _models(agent: Fields) -> list[dict[str, Any]]:
    key = "provider_models"
    listed = agent.raw.get(key)
    if not isinstance(listed, list):
        if listed is not None:
            agent.refuse(key, "must be a list")
        return []
    if len(listed) > _MOST_MODELS:
        agent.refuse(key, f"has more than {_MOST_MODELS} models")
    models: dict[tuple[str, str], dict[str, Any]] = {}
    for index, raw in enumerate(listed[:_MOST_MODELS]):
        entry = Fields(raw, f"{agent.path(key)}[{index}]", agent.errors)
        provider, model = entry.text("provider", ""), entry.text("model", "")
        if not provider or not model:
            agent.errors.append(f"{entry.name} needs both a provider and a model")
        elif ":" in provider:
            entry.refuse("provider", "may not hold a colon, which parts a lane id")
        elif (provider, model) in models:
            agent.errors.append(f"{entry.name} is a duplicate of {provider}/{model}")
        else:
            effort, enabled = entry.text("effort", DEFAULT_EFFORT), entry.flag("enabled", True)
            models[provider, model] = entry.with_unknown(
                provider=provider, model=model, effort=effort, enabled=enabled
            )
    return list(models.values())


def _agent(agent: Fields, trigger: str) -> dict[str, Any]:
    return agent.with_unknown(
        enabled=agent.flag("enabled", False),
        trigger=agent.text("trigger", trigger),
        mode=_mode(agent, "mode"),
        timeout_seconds=agent.number("timeout_seconds", 600, zero=True) or 600,
        notify_on_unavailable=agent.flag("notify_on_unavailable", True),
        provider_models=_models(agent),
    )


def _checked(raw: object) -> tuple[dict[str, Any], list[str]]:
    errors: list[str] = []
    top = Fields([] if raw is None else _without_credentials(raw, "", errors), "", errors)
    agents = top.child("agents")
    triggers = dict(sorted(AGENTS.items()))
    for name in sorted(agents.raw.keys() - triggers):
        errors.append(f"unsupported agent: {name}; lanes are for {' and '.join(triggers)}")
    if top.number("max_provider_models_per_agent", _MOST_MODELS) != _MOST_MODELS:
        top.refuse("max_provider_models_per_agent", f"must be {_MOST_MODELS}")
    config = top.with_unknown(
        schema_version=top.number("schema_version", 1),
        enabled=top.flag("enabled", False),
        default_mode=_mode(top, "default_mode"),
        dedupe_hours=top.number("dedupe_hours", 6, zero=True),
        max_provider_models_per_agent=_MOST_MODELS,
        agents={name: _agent(agents.child(name), trigger) for name, trigger in triggers.items()},
    )
    return config, [one_line(redact(error)) for error in errors]


def known_keys() -> set[str]:
    """Every key that is read, at any level."""
    model = {"provider": "a", "model": "b"}
    agent = _agent(Fields({"provider_models": [model]}, "", []), "")
    return {*_checked({})[0], *agent, *agent["provider_models"][0]}


def _locate(places: Places) -> tuple[str, str]:
    if named := os.environ.get(CONFIG_VARIABLE):
        return os.path.abspath(os.path.expanduser(named)), "environment"
    # A dangling link still counts: falling back would switch the user's lanes off in silence.
    if os.path.lexists(local := f"{places.config}/{_LOCAL_NAME}"):
        return local, "local"
    public = f"{places.config}/parallel-agents.json"
    return public if os.path.lexists(public) else PACKAGED_DEFAULT, "public-default"


def load_lane_file(places: Places) -> LaneFile:
    path, source = _locate(places)
    data, raw, errors = b"", {}, []
    try:
        with open_document(path, allow_pipe=source == "environment") as file:
            data = read_bounded(file, path)
        raw = parse_json(data, path)
    except OSError as error:
        named_by = f" (named by {CONFIG_VARIABLE})" if source == "environment" else ""
        errors.append(f"{path}: {error.strerror}{named_by}")
    except ConfigError as error:
        errors.append(error.message)
    config, faults = _checked(raw)
    errors += [f"{path}: {fault}" for fault in faults]
    revision = hashlib.sha256(data).hexdigest()[:32]
    return LaneFile(config, errors, path, source, revision)


def save_lane_file(places: Places, raw: object, *, revision: str | None = None) -> str:
    from pathlib import Path

    from pidexd.core.files import keep_aside, locked
    from pidexd.core.formats.user_files import write_user_text

    if os.environ.get(CONFIG_VARIABLE):
        raise UsageError(
            f"{CONFIG_VARIABLE} makes the config read-only: edit that file, or unset the variable",
            code="config-read-only",
        )
    config, errors = _checked(raw)
    if errors:
        raise UsageError(f"the config was not saved: {'; '.join(errors)}", code="invalid-config")
    path = f"{places.config}/{_LOCAL_NAME}"
    with locked(f"{places.private}/config.lock"):
        current = load_lane_file(places)
        if revision is not None and revision != current.revision:
            raise PidexdError(
                f"{current.path} has changed since it was read: load it again, then save",
                code="config-changed",
                status=409,
            )
        if current.source == "local" and current.errors and os.path.exists(path):
            keep_aside(path)
        write_user_text(Path(path), json.dumps(config, indent=2, ensure_ascii=False) + "\n")
    return path
