import json

import pytest

from pidexd.pidex.telemetry import slug
from tests.support.installation import APPROVE, REVIEWER


def test_each_lane_and_the_merge_get_a_row(pidexd, project):
    pidexd.lanes(good=APPROVE, bad="exit 7")
    metrics = pidexd.state / "metrics" / slug(str(project), "") / "plan-007.jsonl"
    metrics.parent.mkdir(parents=True)
    metrics.write_text('{"torn": ')
    run = pidexd.start().review(project, pipeline_id="p1", plan_key="plan-007")

    torn, *lines = metrics.read_text().splitlines()
    rows = {row["model"]: row for row in map(json.loads, lines)}
    assert (torn, len(lines)) == ('{"torn": ', 3)
    good = run["lanes"][0]
    assert rows["good"] == {
        "timestamp": good["finished_at"],
        "project": str(project),
        "plan": "plan-007",
        "project_mode": "host-direct",
        "pipeline_id": "p1",
        "project_id": None,
        "project_run_id": None,
        "parallel_lane_id": f"{REVIEWER}:script:good",
        "parallel_trigger": "after-implementation",
        "parallel_role": "secondary",
        "agent": REVIEWER,
        "provider": "script",
        "model": "good",
        "duration_ms": good["duration_ms"],
        "exit_code": 0,
        "context_file": good["artifact"],
        "archive_context_file": None,
        "archive_sync_status": None,
        "agent_verdict": "APPROVED",
        "route_to": "orchestrator",
        "routing_reason": "tested",
        "source": "parallel_agents",
        "error": None,
        "run_id": run["run_id"],
        "lane_key": good["key"],
    }
    assert (rows["bad"]["exit_code"], rows["bad"]["agent_verdict"]) == (7, None)
    merge = rows["built-in"]
    assert (merge["parallel_role"], merge["source"]) == ("merge", "parallel_agents_merge")
    assert merge["context_file"] == run["merge_artifact"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/srv/My Shop/", "srv-My-Shop"),
        ("../../etc", "..-..-etc"),
        ("..", "otherwise"),
        ("/商店", "otherwise"),
        ("a" * 79 + "/b", "a" * 79),
    ],
)
def test_a_slug_is_one_safe_name(text, expected):
    assert slug(text, "otherwise") == expected
