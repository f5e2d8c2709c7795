import contextlib
import json

from tests.support.installation import APPROVE, SocketConnection


@contextlib.contextmanager
def event_stream(daemon, **headers):
    with contextlib.closing(SocketConnection(daemon.socket)) as connection:
        connection.request("GET", "/v1/events", headers=headers)
        response = connection.getresponse()
        assert response.getheader("Content-Type") == "text/event-stream"
        yield response


def until_finished(stream):
    """Each event's id and data."""
    events = []
    while not events or events[-1][1]["type"] != "run.finished":
        if (line := stream.readline().decode()).startswith("id: "):
            events.append((line[4:].strip(), json.loads(stream.readline().removeprefix(b"data: "))))
        assert line, "the stream ended"
    return events


def test_events_tell_each_step_and_resume_after_a_restart(pidexd, project):
    pidexd.lanes(a=APPROVE)
    pidexd.start().review(project)
    with event_stream(pidexd) as stream:
        run = pidexd.submit(project)
        events = until_finished(stream)

    steps = ["run.accepted", "lane.started", "lane.finished", "run.finished"]
    assert [(data["type"], data["run_id"]) for _, data in events] == [
        (step, run["run_id"]) for step in steps
    ]
    assert events[-1][1]["gate"] == "continue"

    pidexd.stop()
    with event_stream(pidexd.start(), **{"Last-Event-ID": events[1][0]}) as stream:
        assert until_finished(stream) == events[2:]


def test_a_lanes_log_is_read_in_pages(daemon, project):
    daemon.lanes(a=f"echo first; {APPROVE}")
    run = daemon.review(project)
    logs = f"/v1/runs/{run['run_id']}/logs"
    page = daemon.ok("GET", f"{logs}/{run['lanes'][0]['key']}")

    assert page == {"text": "first\n", "offset": 6}
    assert daemon.ok("GET", f"{logs}/{run['lanes'][0]['key']}?offset=6")["text"] == ""
    assert daemon.http("GET", f"{logs}/..%2F..%2Fdaemon")[0] == 404
