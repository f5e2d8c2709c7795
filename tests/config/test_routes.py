import json
from pathlib import Path

import pytest

from pidexd.config.routes import Route, known_agents, load_route
from pidexd.core.errors import ConfigError

DEFAULTS = {"provider": "pi", "model": "openai-codex/mini", "timeout_seconds": 300}


def write(places, **content):
    Path(places.routes_file).write_text(json.dumps(content))


def test_no_file_or_no_entry_is_no_route(places):
    assert (load_route(places, "a"), known_agents(places)) == (None, [])
    write(places, defaults={"timeout_seconds": 5}, agents={"c": DEFAULTS, "b": DEFAULTS})
    assert (load_route(places, "a"), known_agents(places)) == (None, ["b", "c"])


@pytest.mark.parametrize(
    ("entry", "route"),
    [
        (None, Route("pi", "openai-codex/mini", "medium", 300)),
        ({"model": "z/big", "effort": "high"}, Route("pi", "z/big", "high", 300)),
        ({"provider": "x", "timeout_seconds": 1.5}, Route("x", DEFAULTS["model"], "medium", 1.5)),
        ({"model": "m", "tools": ["read"]}, Route("pi", "m", "medium", 300)),
    ],
)
def test_the_entry_lies_over_the_defaults(places, entry, route):
    write(places, defaults=DEFAULTS, agents={"a": entry, "broken": {"model": 5}})
    assert load_route(places, "a") == route


def test_only_a_runner_needs_no_model(places):
    write(places, defaults={"provider": "lint"}, agents={"b": {"provider": "codex"}})
    assert load_route(places, "b") == Route("codex")
    with pytest.raises(ConfigError, match="the route of a names the provider lint but no model"):
        load_route(places, "a")
    Path(places.settings_file).write_text('runners.lint.command = ["true"]')
    assert load_route(places, "a") == Route("lint", "", "medium", 600)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"agents": {"a": {"timeout_seconds": "soon"}}}', "agents.a.timeout_seconds"),
        ('{"agents": {"a": "pi"}}', "agents.a must be a JSON object"),
        ('{"defaults": {"provider": 5}}', "defaults.provider"),
        ("{\n// mine\n}", "line 2"),
    ],
)
def test_a_fault_names_the_file_and_the_field(places, content, cause):
    Path(places.routes_file).write_text(content)
    with pytest.raises(ConfigError, match=rf"agents\.json: {cause}"):
        load_route(places, "a")
