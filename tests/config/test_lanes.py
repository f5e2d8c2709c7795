import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pidexd.config.lane_file import (
    CONFIG_VARIABLE,
    PACKAGED_DEFAULT,
    load_lane_file,
    save_lane_file,
)
from pidexd.config.lane_names import LaneName
from pidexd.config.lanes import ChosenLane, lane_id, load_lane_config, split_lane_id
from pidexd.core.errors import PidexdError, UsageError
from pidexd.health.answers import show_answer
from pidexd.runners.registry import runner_route

LOCAL = "parallel-agents.local.json"
PAIR = {"provider": "deepseek", "model": "v4"}


def write(places, content, name=LOCAL):
    path = Path(places.config, name)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return str(path)


def critic(**fields):
    return {"enabled": True, "agents": {"pidex-critic": fields}}


def test_lane_ids_keep_the_whole_model():
    parts = ("pidex-critic", "openrouter", "qwen/qwen3:free")
    assert split_lane_id(lane_id(*parts)) == parts


@pytest.mark.parametrize(("text", "named"), [("a:b:c\n", "000A"), ("a:b:\udcff", "DCFF")])
def test_an_invisible_character_in_a_lane_id_is_named(text, named):
    with pytest.raises(UsageError, match=rf"invisible character U\+{named}"):
        split_lane_id(text)


@pytest.mark.parametrize("text", ["", "a", "a:b", "a:b:", ":b:c", "a: :c"])
def test_malformed_lane_ids(text):
    with pytest.raises(UsageError, match="AGENT:PROVIDER:MODEL"):
        split_lane_id(text)


def test_runner_routes():
    routes = [runner_route(provider, "m", {"lint"}) for provider in ("pi", "codex", "lint", "zai")]
    assert routes == [("pi", "m"), ("codex", "m"), ("lint", "m"), ("pi", "zai/m")]


def test_the_first_file_that_applies_is_in_force(places, monkeypatch):
    def in_force():
        shown = show_answer(places)
        assert shown["ok"]
        return shown["config_path"], shown["config_source"], shown["config_writable"]

    assert in_force() == (PACKAGED_DEFAULT, "public-default", False)
    public = write(places, {}, "parallel-agents.json")
    assert in_force() == (public, "public-default", False)
    local = write(places, {})
    assert in_force() == (local, "local", True)
    monkeypatch.setenv(CONFIG_VARIABLE, public)
    assert in_force() == (public, "environment", False)


def test_defaults_are_filled_in(places):
    write(places, {"agents": {"pidex-critic": {"provider_models": [PAIR], "mode": None}}})
    agent = {"enabled": False, "mode": "opportunistic", "timeout_seconds": 600}
    agent["notify_on_unavailable"] = True
    models = [PAIR | {"effort": "medium", "enabled": True}]
    assert load_lane_file(places).document == {
        "schema_version": 1,
        "enabled": False,
        "default_mode": "opportunistic",
        "dedupe_hours": 6,
        "max_provider_models_per_agent": 2,
        "agents": {
            "pidex-code-reviewer": agent
            | {"trigger": "after-implementation", "provider_models": []},
            "pidex-critic": agent | {"trigger": "after-plan", "provider_models": models},
        },
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unambiguous_texts_are_read_for_what_they_say(places, encoding):
    raw = critic(enabled=" True", timeout_seconds="90") | {"enabled": "false", "dedupe_hours": 0.5}
    write(places, json.dumps(raw, indent=1).replace("\n", "\r\n").encode(encoding))
    loaded = load_lane_file(places)
    agent = loaded.document["agents"]["pidex-critic"]
    assert (loaded.errors, loaded.document["dedupe_hours"]) == ([], 0.5)
    assert loaded.document["enabled"] is False
    assert (agent["enabled"], agent["timeout_seconds"]) == (True, 90)


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        ([], "the top level must be a JSON object"),
        (None, "the top level must be a JSON object"),
        ({"enabled": "no"}, "enabled must be true or false"),
        ({"enabled": 1}, "enabled must be true or false"),
        ({"agents": []}, "agents must be a JSON object"),
        ({"agents": {"pidex-qa": {}}}, "unsupported agent: pidex-qa"),
        ({"max_provider_models_per_agent": 3}, "max_provider_models_per_agent must be 2"),
        ({"dedupe_hours": -1}, "dedupe_hours must be a number"),
        (critic(mode="required"), "unsupported mode required"),
        (critic(timeout_seconds=True), "pidex-critic.timeout_seconds must be a number"),
        (critic(timeout_seconds="1.500"), "pidex-critic.timeout_seconds must be a number"),
        (critic(timeout_seconds=10**400), "pidex-critic.timeout_seconds must be a number"),
        (critic(provider_models=PAIR), "provider_models must be a list"),
        (critic(provider_models=[PAIR | {"model": m} for m in "abc"]), "more than 2"),
        (critic(provider_models=[PAIR, PAIR | {"model": " v4 "}]), "[1] is a duplicate"),
        (critic(provider_models=[PAIR | {"model": " "}]), "[0] needs both"),
        (critic(provider_models=[PAIR | {"model": "a\0b"}]), "[0].model must be one line"),
        (critic(provider_models=[PAIR | {"provider": "a:b"}]), "may not hold a colon"),
        (critic(provider_models=[PAIR | {"apiKey": "hunter2"}]), "[0].apiKey looks like a cred"),
        ({"notes": [{"Password": "hunter2"}]}, "notes[0].Password looks like a credential"),
    ],
)
def test_a_fault_is_named_on_loading_and_refused_on_saving(places, raw, cause):
    with pytest.raises(UsageError) as refusal:
        save_lane_file(places, raw)
    assert os.listdir(places.config) == []
    path = write(places, raw)
    loaded = load_lane_file(places)
    assert loaded.errors
    assert loaded.errors[0].startswith(f"{path}: ")
    assert cause in loaded.errors[0]
    assert cause in refusal.value.message
    assert "hunter2" not in repr(loaded) + refusal.value.message


def test_a_file_that_cannot_be_read_is_an_error(places, monkeypatch):
    path = write(places, b'{\n"enabled": true,\n}')
    assert load_lane_file(places).errors[0].startswith(f"{path}: line ")
    os.unlink(path)
    os.symlink("gone", path)
    assert load_lane_file(places).errors == [f"{path}: No such file or directory"]
    monkeypatch.setenv(CONFIG_VARIABLE, f"{places.root}/gone.json")
    assert CONFIG_VARIABLE in load_lane_file(places).errors[0]


KEYS = st.sampled_from(
    ["agents", "pidex-critic", "provider_models", "provider", "model", "enabled", "dedupe_hours"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
)


@settings(suppress_health_check=list(HealthCheck), deadline=None, max_examples=60)
@given(VALUES)
def test_loading_never_raises(places, raw):
    write(places, raw)
    assert len(load_lane_file(places).document["agents"]) == 2


def test_a_save_goes_to_the_local_file_with_its_unknown_fields(places):
    public = write(places, {}, "parallel-agents.json")
    raw = critic(note="b", provider_models=[PAIR | {"note": "c"}]) | {"note": "a"}
    saved = json.loads(Path(save_lane_file(places, raw)).read_text())
    agent = saved["agents"]["pidex-critic"]
    assert [saved["note"], agent["note"], agent["provider_models"][0]["note"]] == ["a", "b", "c"]
    assert load_lane_file(places).document == saved
    assert Path(public).read_text() == "{}"


def test_a_save_is_refused_under_the_variable(places, monkeypatch):
    monkeypatch.setenv(CONFIG_VARIABLE, write(places, {}, "other.json"))
    with pytest.raises(UsageError, match="read-only"):
        save_lane_file(places, {})


def test_of_saves_from_one_revision_only_the_first_lands(places):
    revision = load_lane_file(places).revision

    def save(hours):
        try:
            save_lane_file(places, {"dedupe_hours": hours}, revision=revision)
        except PidexdError as error:
            return error.code, error.status
        return "saved"

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(save, range(4)))
    assert results.count(("config-changed", 409)) == 3
    assert load_lane_file(places).document["dedupe_hours"] == results.index("saved")


def test_a_save_keeps_a_broken_file_aside(places):
    write(places, b"{my lanes")
    save_lane_file(places, {})
    save_lane_file(places, {})
    [copy] = Path(places.config).glob(f"{LOCAL}.broken-*")
    assert (copy.read_text(), copy.stat().st_mode & 0o777) == ("{my lanes", 0o600)


@pytest.mark.parametrize(
    ("key", "value", "is_credential"),
    [
        ("max_tokens", 4096, False),
        ("maxOutputTokens", "8k", False),
        ("token_budget", None, False),
        ("tokens", "abcdef", True),
        ("token", 12345678, True),
        ("secret_tokens", 3, True),
    ],
)
def test_a_count_of_tokens_is_no_credential(places, key, value, is_credential):
    write(places, critic(**{key: value}))
    loaded = load_lane_file(places)
    assert bool(loaded.errors) is is_credential
    assert (key in loaded.document["agents"]["pidex-critic"]) is not is_credential


def test_the_file_and_the_setting_give_the_same_records(places):
    models = [PAIR | {"effort": "high"}, {"provider": "a", "model": "b", "enabled": False}]
    write(places, critic(enabled=True, timeout_seconds=90, provider_models=models))
    lane = ChosenLane("pidex-critic", "deepseek", "v4", "high", 90)
    from_file = load_lane_config(places)
    from_setting = load_lane_config(places, [LaneName("deepseek", "v4")])

    assert from_file.active_lanes() == from_setting.active_lanes("after-plan") == [lane]
    assert from_setting.active_lanes("after-implementation") == [
        ChosenLane("pidex-code-reviewer", "deepseek", "v4", "medium", 600)
    ]
