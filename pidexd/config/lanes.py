"""Which lanes the user chose: the `lanes` setting, or else PIDEX's parallel-agents.json."""

import hashlib
import os
import re
from typing import Any, NamedTuple

from pidexd.config.lane_names import LaneName, parse_lane_names
from pidexd.config.places import Places
from pidexd.config.reader import read_settings
from pidexd.core.errors import ConfigError, PidexdError, UsageError
from pidexd.core.formats.documents import open_document, parse_json, read_bounded
from pidexd.core.redact import redact
from pidexd.core.text import first_invisible, one_line

AGENT_FOR_TRIGGER = {"after-plan": "pidex-critic", "after-implementation": "pidex-code-reviewer"}
CONFIG_VARIABLE = "PIDEX_PARALLEL_AGENTS_CONFIG"
# What a lane id says in place of a model that was left out.
DEFAULT_MODEL = "default"
PACKAGED_DEFAULT = os.path.join(os.path.dirname(__file__), "parallel-agents.json")

_LOCAL_NAME = "parallel-agents.local.json"
_MODE = "opportunistic"
_MOST_MODELS = 2
_CREDENTIAL_KEY = re.compile(r"api[\W_]?key|token|secret|password|credential", re.IGNORECASE)


class LaneConfig(NamedTuple):
    config: dict[str, Any]
    errors: list[str]
    path: str
    source: str
    writable: bool
    revision: str

    @property
    def ok(self) -> bool:
        return not self.errors


def lane_id(agent: str, provider: str, model: str) -> str:
    return f"{agent}:{provider}:{model or DEFAULT_MODEL}"


def split_lane_id(lane_id: str, *, model_optional: bool = False) -> tuple[str, str, str]:
    agent, _, rest = lane_id.partition(":")
    provider, colon, model = rest.partition(":")
    named = agent.strip() and provider.strip() and (model.strip() or (colon and model_optional))
    if named and lane_id.isprintable():
        return agent, provider, model
    advice = "write AGENT:PROVIDER:MODEL, such as pidex-critic:deepseek:deepseek-v4-pro"
    if invisible := first_invisible(lane_id):
        advice = f"it holds the invisible character {invisible}"
    raise UsageError(f"{one_line(redact(lane_id), 120)!r} is not a lane id: {advice}")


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
            effort, enabled = entry.text("effort", "medium"), entry.flag("enabled", True)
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
    triggers = dict(sorted((agent, trigger) for trigger, agent in AGENT_FOR_TRIGGER.items()))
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


def load_lane_config(places: Places, listed: list[LaneName] | None = None) -> LaneConfig:
    """The lanes in force. `listed` is the `lanes` setting, from a caller that has it at hand."""
    from_file = load_lane_file(places)
    try:
        listed = _listed_lanes(places) if listed is None else listed
    except ValueError as error:
        errors = [f"{places.settings_file}: lanes: {error}"]
        return from_file._replace(errors=errors, path=places.settings_file, source="settings")
    if not listed:
        return from_file
    # The file still gives the time limit, and the effort of a model that it lists too.
    agents = {
        name: _with_lanes(from_file.config["agents"][name], trigger, listed)
        for trigger, name in AGENT_FOR_TRIGGER.items()
    }
    config = from_file.config | {"enabled": True, "agents": dict(sorted(agents.items()))}
    return LaneConfig(config, [], places.settings_file, "settings", False, from_file.revision)


def _listed_lanes(places: Places) -> list[LaneName]:
    try:
        values = read_settings(places, {("lanes",): list, ("runners",): dict})
    except ConfigError:
        # Whoever loads the settings as a whole reports this.
        return []
    lanes, runners = values.get("lanes", []), values.get("runners")
    lanes = [lanes] if isinstance(lanes, str) else lanes
    if not isinstance(lanes, list) or not all(isinstance(lane, str) for lane in lanes):
        raise ValueError('must be a list, such as ["one", "two"]')
    return parse_lane_names(lanes, runners if isinstance(runners, dict) else ())


def _with_lanes(agent: dict[str, Any], trigger: str, listed: list[LaneName]) -> dict[str, Any]:
    models = [
        {**name._asdict(), "effort": effort_of(agent, name), "enabled": True} for name in listed
    ]
    return agent | {"enabled": True, "trigger": trigger, "provider_models": models}


def effort_of(agent: dict[str, Any], name: LaneName) -> str:
    listed = (
        item for item in agent["provider_models"] if (item["provider"], item["model"]) == name
    )
    return str(next(listed, {"effort": "medium"})["effort"])


def load_lane_file(places: Places) -> LaneConfig:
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
    return LaneConfig(config, errors, path, source, source == "local", revision)


def save_lane_config(places: Places, raw: object, *, revision: str | None = None) -> str:
    from pathlib import Path

    from pidexd.core.files import keep_aside, locked, write_json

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
        if current.source == "local" and not current.ok and os.path.exists(path):
            keep_aside(path)
        write_json(Path(path), config, durable=True)
    return path
