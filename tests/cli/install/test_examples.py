"""The files in config/, and the table of settings in the docs."""

import json
import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from pidexd.config.lanes import load_lane_config
from pidexd.config.reader import fields_of
from pidexd.config.routes import Route, load_route
from pidexd.config.settings import Settings, load_settings
from pidexd.server.doctor import environment_file

CHECKOUT = Path(__file__).parents[3]
EXAMPLES = CHECKOUT / "config"
TABLES = {key[:-1] for key in fields_of(Settings)} | {
    ("runners",),
    ("hooks",),
    ("api", "providers"),
}
SETTINGS = sorted(fields_of(Settings).keys() - TABLES)


def uncommented(name):
    return re.sub(r"^#(?=\S)", "", (EXAMPLES / name).read_text(), flags=re.MULTILINE)


def test_the_examples_switch_nothing_on_where_they_lie(places):
    for path in EXAMPLES.glob("*.example.*"):
        shutil.copy(path, places.config)
    assert len(os.listdir(places.config)) == 6
    assert load_lane_config(places).panels["pidex-critic"].lanes == []
    assert load_route(places, "pidex-critic") is None


def test_the_example_settings_hold_every_setting_and_load(places):
    text = uncommented("pidexd.example.toml")
    Path(places.settings_file).write_text(text)
    assert load_settings(places).runners["lint"].command == ["sh", "review.sh"]
    written = tomllib.loads(text)
    assert [
        key for key in SETTINGS if key[-1] not in (written[key[0]] if key[1:] else written)
    ] == []


def test_the_example_settings_show_the_true_defaults(places):
    lines = uncommented("pidexd.example.toml").splitlines()
    Path(places.settings_file).write_text("\n".join(x for x in lines if not x.endswith("example")))
    assert load_settings(places).model_dump() == Settings.model_construct().model_dump()


@pytest.mark.parametrize("key", SETTINGS, ids=".".join)
def test_the_docs_give_each_setting_with_its_default(key):
    page = (CHECKOUT / "docs/reference/settings.md").read_text()
    [shown] = re.findall(rf"^\| `{'.'.join(key)}` \| (.*?) \|", page, re.MULTILINE)
    default = Settings.model_construct().model_dump()
    for name in key:
        default = default[name]
    if default is not None and key != ("cache_paths",):
        assert json.loads(shown.strip("`")) == default


def test_the_example_lanes_and_routes_load(places):
    shutil.copy(EXAMPLES / "parallel-agents.example.json", f"{places.config}/parallel-agents.json")
    shutil.copy(EXAMPLES / "agents.example.json", places.routes_file)
    lanes = load_lane_config(places)
    assert (lanes.errors, lanes.enabled) == ([], False)
    assert len(lanes.panels["pidex-code-reviewer"].lanes) == 2
    route = Route("pi", "openai-codex/gpt-5.6-sol", "high", 900)
    assert load_route(places, "pidex-code-reviewer") == route


def test_the_example_environment_sets_nothing_and_is_in_systemds_form(places):
    assert environment_file.assigned_names(str(EXAMPLES / "pidexd.example.env")) == set()
    Path(places.environment_file).write_text(uncommented("pidexd.example.env"))
    assert "PIDEXD_LOG_LEVEL" in environment_file.assigned_names(places.environment_file)
    assert environment_file.faults(places.environment_file) == []
