"""`doctor` names what an isolated lane would lack, and the line that grants it."""

import json
import os
import tomllib

import pytest

from pidexd.config.settings import Settings
from pidexd.runners.listing import ModelChoice
from pidexd.server.doctor.isolation import check_isolation

BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"}
VERTEX = {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "us-east5"}
PI_KEY = {".pi/agent/auth.json": {"openai": {"type": "api_key", "key": "!cat ~/key"}}}
HELPER = {".claude/settings.json": {"apiKeyHelper": "echo $TEAM_PASS"}}


def remedies(places, lane, **settings):
    provider, model = lane.split("/")
    choices = [ModelChoice(user=lane, provider=provider, model=model, enabled=True)]
    return [check.fix for check in check_isolation(choices, places, Settings(**settings))]


@pytest.mark.parametrize(
    ("lane", "variables", "files", "lacking"),
    [
        ("claude-code/opus", BEDROCK, {}, "bedrock-runtime.eu-west-1.amazonaws.com:443"),
        ("claude-code/opus", VERTEX, {}, "us-east5-aiplatform.googleapis.com:443"),
        ("claude-code/opus", {"TEAM_PASS": "x"}, HELPER, 'isolation.variables = ["TEAM_PASS"]'),
        ("amazon-bedrock/m", {"AWS_PROFILE": "work"}, {}, 'isolation.read = ["~/.aws"]'),
        ("openai/m", {}, PI_KEY | {"key": ""}, 'isolation.read = ["~/key"]'),
    ],
)
def test_the_lines_that_it_gives_settle_the_matter(
    places, tmp_path, monkeypatch, lane, variables, files, lacking
):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "PATH": "", **variables})
    for name, document in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(document))

    [remedy] = remedies(places, lane)

    assert lacking in remedy
    lines = remedy.removeprefix("To grant it, set ").removesuffix(" in pidexd.toml.")
    assert remedies(places, lane, **tomllib.loads(lines.replace(" and ", "\n"))) == []
    assert remedies(places, lane, isolation={"lanes": False}) == []


def test_a_gateway_in_the_programs_own_settings_needs_no_line(places, tmp_path, monkeypatch):
    variables = {"HOME": str(tmp_path), "PATH": "", "ANTHROPIC_BASE_URL": "https://llm.example"}
    monkeypatch.setattr(os, "environ", variables)

    assert remedies(places, "claude-code/opus") == []
    assert "network.allow" in remedies(places, "from-an-extension/m")[0]
