"""Lanes that run alongside the primary review."""

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.needs import need_fence
from tests.support.project import FINDING, routing


@pytest.fixture(autouse=True)
def _alongside(daemon):
    need_fence("overlay")
    daemon.lanes(a=APPROVE)


def hand_in(daemon, run, path):
    return daemon.http("POST", f"/v1/runs/{run['run_id']}/primary", {"primary_artifact": path})


def until_waiting(daemon, run):
    return daemon.until(run, lambda run: run["state"] == "waiting-for-primary")


def test_a_waiting_run_holds_no_slot_and_takes_the_primarys_route(daemon, project):
    daemon.set(max_concurrency=1)
    waiting = until_waiting(daemon, daemon.submit(project, await_primary=True))
    assert (waiting["lanes"][0]["status"], waiting["gate"]) == ("success", None)
    assert daemon.review(project)["reviewed"]

    assert hand_in(daemon, waiting, project.primary(route_to="pidex-qa"))[0] == 200
    run = daemon.wait(waiting)
    assert (run["gate"], run["route_to"]) == ("continue", "pidex-qa")


def test_the_next_phase_can_come_with_the_primary(daemon, project):
    waiting = until_waiting(daemon, daemon.submit(project, await_primary=True))
    body = {"primary_artifact": project.primary(), "next_phase": "pidex-uat"}

    run = daemon.wait(daemon.ok("POST", f"/v1/runs/{waiting['run_id']}/primary", body))

    assert (run["gate"], run["route_to"]) == ("continue", "pidex-uat")


def test_a_primary_that_never_comes_blocks_the_run(daemon, project):
    daemon.set(primary_wait_seconds=0.1)
    run = daemon.review(project, await_primary=True)

    assert (run["gate"], run["error"]) == ("blocked", "primary-missing")
    assert "primary_wait_seconds" in run["message"]
    status, answer = hand_in(daemon, run, project.primary())
    assert (status, answer["error"]["code"]) == (409, "primary-too-late")


def test_a_primary_named_in_advance_counts_once_it_has_a_verdict(daemon, project):
    draft = project.primary("IN_PROGRESS")
    run = until_waiting(daemon, daemon.submit(project, await_primary=True, primary_artifact=draft))
    project.primary("REJECTED", "pidex-implementer")

    assert daemon.wait(run)["gate"] == "needs-correction"


def test_lanes_finish_and_are_merged_when_the_primary_rejects_meanwhile(daemon, project):
    daemon.lanes(a=daemon.held_until("go") + writes(FINDING + routing("REJECTED")))
    run = daemon.until_holding(daemon.submit(project, await_primary=True))
    hand_in(daemon, run, project.primary("REJECTED", "pidex-implementer"))
    daemon.release("go")
    run = daemon.wait(run)

    assert (run["gate"], run["skipped"], run["reviewed"]) == ("needs-correction", None, True)
    assert "The query is built from user input" in project.read(run["merge_artifact"])


def test_a_rejection_stands_when_every_lane_fails(daemon, project):
    daemon.lanes(a="exit 1")
    run = until_waiting(daemon, daemon.submit(project, await_primary=True))
    hand_in(daemon, run, project.primary("REJECTED", "pidex-implementer"))
    run = daemon.wait(run)

    assert (run["gate"], run["reviewed"], run["error"]) == ("needs-correction", False, None)


def test_a_bad_hand_in_is_refused_and_the_run_waits_on(daemon, project):
    run = until_waiting(daemon, daemon.submit(project, await_primary=True))
    for path in ("README.md", "agents.output/../README.md", "agents.output/absent.md"):
        status, answer = hand_in(daemon, run, path)
        assert status == 400
        assert answer["error"]["message"].startswith("primary_artifact: ")

    hand_in(daemon, run, str(project.path / project.primary()))
    assert daemon.wait(run)["gate"] == "continue"


def test_under_a_manifest_lanes_start_only_after_the_primary(daemon, project):
    daemon.set(fence="manifest")
    run = until_waiting(daemon, daemon.submit(project, await_primary=True))
    assert run["lanes"][0]["status"] == "queued"
    hand_in(daemon, run, project.primary())
    run = daemon.wait(run)

    assert (run["gate"], run["fence"], run["reviewed"]) == ("continue", "manifest", True)
    assert "can only detect" in run["warnings"][0]
