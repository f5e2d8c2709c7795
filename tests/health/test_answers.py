import os
import subprocess
import sys
from pathlib import Path

import pytest

from pidexd.config.lane_file import save_lane_file
from pidexd.health.answers import config_answer, eligible_answer, show_answer
from pidexd.health.status import LaneHealth

LANE = "pidex-critic:ollama:qwen3:8b"


def configure(places, enabled=True):
    critics = [{"provider": "ollama", "model": "qwen3:8b"}, {"provider": "lint", "model": "all"}]
    reviewers = [
        {"provider": "codex", "model": "m"},
        {"provider": "x", "model": "off", "enabled": "false", "last_status": "stale"},
    ]
    agents = {
        "pidex-critic": {"enabled": True, "provider_models": critics},
        "pidex-code-reviewer": {"enabled": True, "provider_models": reviewers},
    }
    return Path(save_lane_file(places, {"enabled": enabled, "agents": agents}))


def test_with_nothing_set_up_all_is_well_and_nothing_is_written(places):
    shown = show_answer(places)
    assert [agent["agent"] for agent in shown.pop("agents")] == [
        "pidex-code-reviewer",
        "pidex-critic",
    ]
    assert os.path.isfile(shown.pop("config_path"))
    assert shown == {
        "ok": True,
        "errors": [],
        "config_source": "public-default",
        "config_writable": False,
        "state_path": places.status_file,
        "enabled": False,
        "updated_at": None,
        "warnings": [],
    }
    assert list(config_answer(places)) == ["ok", "errors", "config"]
    assert (os.listdir(places.root), os.listdir(places.config)) == (["config"], [])


def test_show_adds_what_is_known_of_each_lane(places):
    configure(places)
    LaneHealth(places).record_failure(LANE, "401", "auth-failed", cool=True, login="digest")
    reviewer, critic = show_answer(places)["agents"]
    assert reviewer["provider_models"][1] == {
        "provider": "x",
        "model": "off",
        "effort": "medium",
        "enabled": False,
        "lane_id": "pidex-code-reviewer:x:off",
        "warning_active": False,
    }
    failed = critic["provider_models"][0]
    assert (failed["warning_active"], failed["last_message"]) == (True, "401")
    assert failed["cooldown_until"] > failed["last_failure_at"]
    assert "digest" not in failed.values()


def test_eligible_lists_a_lane_with_a_warning(places):
    configure(places)
    lapsed = LaneHealth(places, clock=lambda: 0)
    lapsed.record_failure(LANE, "401", "auth-failed", cool=True)
    assert eligible_answer(places, (), None, "after-plan")["lanes"][0] == {
        "lane_id": LANE,
        "agent": "pidex-critic",
        "trigger": "after-plan",
        "provider": "ollama",
        "model": "qwen3:8b",
        "runner_provider": "pi",
        "runner_model": "ollama/qwen3:8b",
        "effort": "medium",
        "timeout_seconds": 600,
        "warning_active": True,
        "warning_type": "auth-failed",
        "last_status": "auth-failed",
    }
    LaneHealth(places).record_failure(LANE, "401", "auth-failed", cool=True)
    assert "cooldown_until" in eligible_answer(places, (), None, "after-plan")["lanes"][0]


@pytest.mark.parametrize(
    ("agent", "trigger", "runners"),
    [
        (None, None, ["codex", "pi", "lint"]),
        ("pidex-critic", None, ["pi", "lint"]),
        (None, "after-implementation", ["codex"]),
        ("pidex-critic", "after-implementation", []),
    ],
)
def test_eligible_filters(places, agent, trigger, runners):
    configure(places)
    answer = eligible_answer(places, {"lint"}, agent, trigger)
    assert (answer["agent"], answer["trigger"]) == (agent, trigger)
    assert [lane["runner_provider"] for lane in answer["lanes"]] == runners


def test_no_lane_is_eligible_when_disabled_or_in_error(places):
    configure(places, enabled=False)
    assert eligible_answer(places, (), None, None)["lanes"] == []
    file = configure(places)
    file.write_text(file.read_text().replace('"opportunistic"', '"always"'))
    answer = eligible_answer(places, (), None, None)
    assert (answer["ok"], answer["enabled"], answer["lanes"]) == (False, True, [])


def test_a_broken_status_file_is_named_and_hides_no_lane(places):
    configure(places)
    Path(places.status_file).write_text('{\n"lanes": oops')
    answer = eligible_answer(places, (), None, None)
    assert (answer["ok"], len(answer["lanes"])) == (True, 3)
    assert answer["errors"][0].startswith(f"{places.status_file}: line 2")
    assert Path(places.status_file).read_text() == '{\n"lanes": oops'


def test_answering_needs_only_the_standard_library(places):
    configure(places)
    script = (
        "import sys; before = set(sys.modules)\n"
        "from pidexd.health.answers import *; import pidexd.config.routes, pidexd.health.cooldown\n"
        "eligible_answer(Places(sys.argv[1]), (), None, None)\n"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before}"
        " - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, places.root]) == b"pidexd\n"
