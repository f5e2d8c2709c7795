"""The routes that start, read and stop runs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.installation import APPROVE
from tests.support.waiting import until


def test_a_request_is_accepted_at_once_and_can_be_waited_for(daemon, project):
    daemon.lanes(a=daemon.held_until("go") + APPROVE)
    request = {"project": str(project), "trigger": "after-implementation"}
    status, accepted = daemon.http("POST", "/v1/runs", request)
    assert (status, accepted["gate"]) == (202, None)
    assert daemon.until_holding(accepted)["state"] == "running"
    daemon.release("go")
    assert daemon.wait(accepted)["gate"] == "continue"

    status, finished = daemon.http("POST", "/v1/runs?wait=true", request)
    assert (status, finished["state"]) == (200, "finished")
    assert finished["subject"]["files"] == ["app/db.py"]
    assert finished["subject"]["base"] == project.git("rev-parse", "HEAD")


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"project": None}, "project: this field is required"),
        ({"project": "shop"}, "project: it must be an absolute path"),
        ({"project": "/no/such/shop"}, "project: /no/such/shop does not exist"),
        ({"project": "/a\0b"}, "project: it may not hold a control character"),
        ({"trigger": None}, "trigger: this field is required"),
        ({"trigger": "after-lunch"}, "trigger: "),
        ({"project_mode": "remote"}, "project_mode: "),
        ({"project_mode": "project-pipeline"}, "project_id: this field is required"),
        ({"project_id": "../x"}, "project_id: "),
        ({"primary_artifact": "README.md"}, "primary_artifact: README.md is not under agents.out"),
        ({"primary_artifact": "/etc/hostname"}, "is not under agents.output/"),
        ({"primary_artifact": "agents.output/absent.md"}, "agents.output/absent.md is not a file"),
        ({"primary_artefact": "x"}, "primary_artefact: unknown field"),
        ({"inputs": "plan.md"}, "inputs: "),
        ({"inputs": ["absent.md"]}, "inputs: absent.md does not exist"),
        ({"base": "--output=x"}, "base: "),
        ({"base": "release"}, "base: release names no commit"),
        ({"lanes": ["deepseek"]}, "is not PROVIDER/MODEL"),
        ({"lanes": ["script/a\u00a0b"]}, "invisible character U+00A0"),
        ({"lanes": ["script/a\u200b"]}, "invisible character U+200B"),
        ({"await_primary": "soon"}, "await_primary: "),
    ],
)
def test_a_bad_field_is_named_and_no_run_is_stored(daemon, project, fields, named):
    daemon.lanes(a=APPROVE)
    before = len(daemon.runs())
    request = {"project": str(project), "trigger": "after-implementation", **fields}
    status, answer = daemon.http("POST", "/v1/runs", request)

    assert status == 400
    assert named in answer["error"]["message"]
    assert len(daemon.runs()) == before


@pytest.mark.parametrize(
    ("method", "route", "body", "status", "named"),
    [
        ("POST", "/v1/runs", b"", 400, "it is empty"),
        ("POST", "/v1/runs", b'{"project": ', 400, "invalid JSON"),
        ("POST", "/v1/runs", b"[]", 400, "must be a JSON object"),
        ("POST", "/v1/runs", b'{"task": "\xff"}', 400, "not UTF-8"),
        ("POST", "/v1/runs", b"[" * 100_000, 413, "nested more than 64"),
        ("GET", "/v1/runs?limit=0", None, 400, "limit: "),
        ("GET", "/v1/runs?cursor=first", None, 400, "cursor: "),
        ("GET", "/v1/runs/absent", None, 404, "there is no run absent"),
        ("GET", "/v1/runs/absent?wait=true", None, 404, "there is no run absent"),
        ("POST", "/v1/runs/absent/cancel", None, 404, "there is no run absent"),
        ("POST", "/v1/runs/absent/primary", b"{}", 404, "there is no run absent"),
        ("GET", "/v2/runs", None, 404, "/v2/runs"),
        ("DELETE", "/v1/runs", None, 405, "DELETE /v1/runs"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_every_error_has_one_form(daemon, method, route, body, status, named):
    got, answer = daemon.http(method, route, body)

    assert (got, set(answer["error"])) == (status, {"code", "message"})
    assert named in answer["error"]["message"]


def test_a_request_past_the_limit_is_refused_before_it_is_sent(daemon):
    status, answer = daemon.http("POST", "/v1/runs", b"{", {"Content-Length": str(1 << 30)})

    assert (status, answer["error"]["code"]) == (413, "request-too-large")
    assert "limits.request_kb" in answer["error"]["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_request_saved_on_windows_is_read(daemon, project, encoding):
    request = {"project": str(project), "trigger": "After-Plan", "task": None}
    body = json.dumps(request, indent=2).replace("\n", "\r\n").encode(encoding)

    assert daemon.ok("POST", "/v1/runs", body)["trigger"] == "after-plan"


def test_a_full_queue_refuses_and_loses_none_that_it_took(daemon, project):
    daemon.set(**{"limits.queue": 2})
    daemon.lanes(a=daemon.held_until("go") + APPROVE)
    taken = [daemon.submit(project), daemon.submit(project)]
    request = {"project": str(project), "trigger": "after-plan"}
    status, answer = daemon.http("POST", "/v1/runs", request)
    daemon.release("go")

    assert (status, answer["error"]["code"]) == (429, "queue-full")
    assert [daemon.wait(run)["reviewed"] for run in taken] == [True, True]


def test_one_key_gives_one_run_even_at_the_same_moment(daemon, project):
    daemon.lanes(a=APPROVE)
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: daemon.review(project, idempotency_key="k1"), range(8)))
    runs.append(daemon.review(project, idempotency_key="k1"))

    assert len({run["run_id"] for run in runs}) == 1
    assert len(project.artifacts()) == 2


def test_a_request_joins_its_pipelines_unfinished_run(daemon, project, tmp_path):
    daemon.lanes(a=APPROVE)
    first = daemon.submit(project, pipeline_id="p", await_primary=True)
    (tmp_path / "alias").symlink_to(project.path)
    primary = project.primary(route_to="pidex-qa")
    joined = daemon.review(tmp_path / "alias", pipeline_id="p", primary_artifact=primary)

    assert (joined["run_id"], joined["route_to"]) == (first["run_id"], "pidex-qa")
    assert daemon.review(project, pipeline_id="p")["run_id"] != first["run_id"]


def test_pages_are_newest_first_and_miss_nothing(daemon, project):
    made = [daemon.submit(project)["run_id"] for _ in range(5)]
    listed, cursor = [], ""
    while cursor is not None:
        page = daemon.ok("GET", f"/v1/runs?limit=2&project={project}&cursor={cursor}")
        listed += [run["run_id"] for run in page["runs"]]
        cursor = page["next_cursor"]
        daemon.submit(project)

    assert listed == made[::-1]


def test_cancel_ends_running_and_queued_lanes_and_is_final(daemon, project):
    daemon.set(max_concurrency=1)
    daemon.lanes(a=daemon.held_until("never"), b=daemon.held_until("never"))
    run = daemon.until_holding(daemon.submit(project))
    route = f"/v1/runs/{run['run_id']}/cancel"
    cancelled = daemon.ok("POST", route)

    assert (cancelled["gate"], cancelled["error"]) == ("cancelled", None)
    assert [lane["status"] for lane in cancelled["lanes"]] == ["cancelled", "cancelled"]
    until(lambda: not daemon.processes(), "the lane to end", 20)
    assert daemon.ok("POST", route) == cancelled
    assert project.artifacts() == []


def test_a_format_adds_a_report_and_makes_no_other_request(daemon, project):
    daemon.lanes(a=APPROVE)
    request = {"project": str(project), "trigger": "after-implementation", "idempotency_key": "f"}

    reported = daemon.ok("POST", "/v1/runs?wait=true", request | {"format": "github"})
    plain = daemon.ok("POST", "/v1/runs?wait=true", request)
    read = daemon.ok("GET", f"/v1/runs/{plain['run_id']}?format=gitlab")

    assert reported.pop("report").startswith("::notice title=pidexd::Passed")
    assert reported == plain and read["report"] == "[]\n"
