"""The `lanes` setting, and lanes as users name them."""

import json
from pathlib import Path

import pytest

from pidexd.config.lane_names import parse_fallbacks, parse_lane_name
from pidexd.config.settings import load_settings
from pidexd.core.errors import ConfigError
from pidexd.health.answers import config_answer, eligible_answer, show_answer

MYPY = '[runners.mypy]\ncommand = ["mypy"]\n'


def eligible(places):
    return eligible_answer(places, {"mypy"}, None, "after-implementation")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("mypy", ("mypy", "")),
        ("codex", ("codex", "")),
        (" a / b ", ("a", "b")),
        ("ollama/qwen3:8b", ("ollama", "qwen3:8b")),
        ("api/openrouter/x/y", ("api", "openrouter/x/y")),
    ],
)
def test_a_lane_is_a_provider_and_perhaps_a_model(text, name):
    assert parse_lane_name(text, {"mypy"}) == name


@pytest.mark.parametrize("text", ["deepseek", "", "/x", "codex/", "a:b/c", "a/b\u200b"])
def test_other_names_are_refused(text):
    with pytest.raises(ValueError, match="is not PROVIDER/MODEL"):
        parse_lane_name(text, {"mypy"})


def test_the_setting_replaces_the_lanes_of_the_file_but_not_its_answer(places):
    models = [{"provider": "a", "model": "2", "effort": "high"}, {"provider": "z", "model": "z"}]
    agent = {"timeout_seconds": 90, "provider_models": models}
    file = Path(places.config, "parallel-agents.json")
    file.write_text(json.dumps({"agents": {"pidex-code-reviewer": agent}}))
    before = config_answer(places)
    Path(places.settings_file).write_text(
        f'lanes = ["a/1", "a/2", "mypy", "a/1", "mypy/default"]\n{MYPY}'
    )

    lanes = eligible(places)["lanes"]

    assert [(la["lane_id"], la["effort"], la["timeout_seconds"]) for la in lanes] == [
        ("pidex-code-reviewer:a:1", "medium", 90),
        ("pidex-code-reviewer:a:2", "high", 90),
        ("pidex-code-reviewer:mypy:default", "medium", 90),
    ]
    assert show_answer(places)["config_source"] == "settings"
    assert config_answer(places) == before
    file.write_text("{")
    assert len(eligible(places)["lanes"]) == 3


@pytest.mark.parametrize("lanes", ['["deepseek"]', "3", '["a/b", 3]'])
def test_a_bad_setting_is_an_error_for_the_daemon_and_the_client_alike(places, lanes):
    Path(places.settings_file).write_text(f"lanes = {lanes}\n")

    with pytest.raises(ConfigError, match=r"pidexd\.toml: lanes"):
        load_settings(places)
    answer = eligible(places)
    assert (answer["ok"], answer["lanes"]) == (False, [])
    assert "pidexd.toml: lanes: " in answer["errors"][0]


@pytest.mark.parametrize(
    "table",
    [{"a/1": "a/1"}, {"a/1": "a/2", "a/2": " a/1"}, {"a/0": "a/1", "a/1": "a/2", "a/2": "a/1"}],
)
def test_a_loop_of_fallbacks_is_refused(table):
    with pytest.raises(ValueError, match=r"a/1 -> .* is a loop"):
        parse_fallbacks(table, ())


def test_fallbacks_may_form_a_chain_or_share_a_lane():
    assert len(parse_fallbacks({"a/1": "a/2", "a/2": "a/3", "b/1": "a/2"}, ())) == 3
