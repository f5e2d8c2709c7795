import json


def try_lane(daemon, lane):
    return daemon.http("POST", "/v1/lanes/test?wait=true", {"lane": lane})


def test_a_batch_agent_can_be_tested_and_an_unknown_one_is_refused(daemon):
    daemon.script("echo", 'echo "OK at $PIDEX_LANE_EFFORT"')
    route = {"provider": "script", "model": "echo", "effort": "high"}
    (daemon.config / "agents.json").write_text(json.dumps({"agents": {"scout": route}}))
    _, run = try_lane(daemon, "scout:script:echo")

    assert daemon.transcript(run, run["lanes"][0]) == "OK at high\n"
    assert daemon.status()["lanes"]["scout:script:echo"]["last_status"] == "success"
    assert daemon.metric_rows() == []
    status, answer = try_lane(daemon, "spy:script:echo")
    assert status == 400
    assert "one of pidex-code-reviewer, pidex-critic, scout" in answer["error"]["message"]


def test_a_lane_may_be_named_as_for_a_review(daemon):
    daemon.set(**{"runners.any.command": ["echo", "OK"]})

    for name in ("any/vendor/m:free", "pidex-code-reviewer:any:vendor/m:free"):
        [lane] = try_lane(daemon, name)[1]["lanes"]
        assert (lane["lane_id"], lane["status"]) == (
            "pidex-code-reviewer:any:vendor/m:free",
            "success",
        )
