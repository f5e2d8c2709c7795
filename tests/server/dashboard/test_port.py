"""The port and its guards, over plain HTTP."""

import contextlib
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from pidexd.server.api.app import SOCKET_ROUTES
from pidexd.server.dashboard.listener import MOST_CONNECTIONS, Listener
from pidexd.server.dashboard.routes import port_routes
from tests.server.dashboard.port import Port
from tests.support.installation import APPROVE
from tests.support.waiting import until

LANE = Path(__file__).with_name("curious_lane.py")


@pytest.fixture
def port(daemon):
    return Port(daemon)


def every_route(token):
    for route in port_routes():
        path = re.sub(r"\{name:.*", "main.js", route.path.replace("{token}", token))
        yield route.method, re.sub(r"\{\w+\}", "x", path)


def test_the_command_prints_an_address_that_works(daemon, port):
    assert daemon.cli("dashboard").stdout == f"{port.url}\n"
    assert json.loads(daemon.cli("dashboard", "--json").stdout) == {"url": port.url}
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[0-9a-f]{48}", port.url)

    page = port.send("GET", f"/?token={port.token}", token=False)
    files = re.findall(r'(?:href|src)="([^"]+)"', page.text)
    assert len(files) > 2
    assert {port.send("GET", path, token=False).status for path in files} == {200}


def test_the_port_is_on_loopback_alone():
    with Listener(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize("wrong", ["0" * 48, "x", "%C3%A9"])
def test_every_route_needs_the_token(port, wrong):
    ways = [("", {}), (f"?token={wrong}", {}), ("", {"Authorization": f"Bearer {wrong}"})]
    ways.append(("", {"Cookie": f"token={port.token}"}))
    for method, path in [*every_route(wrong), ("GET", "/unknown"), ("OPTIONS", "/v1/config")]:
        for query, headers in ways:
            response = port.send(method, path + query, token=False, headers=headers)
            assert (response.status, response.error) == (401, "token-required"), path
            assert port.token not in response.text


def test_every_route_checks_host_and_origin(port):
    refused = [
        ("Host", f"rebound.example:{port.number}", "wrong-host"),
        ("Host", "127.0.0.1", "wrong-host"),
        ("Origin", "http://127.0.0.1:1", "wrong-origin"),
        ("Origin", f"{port.origin}.example", "wrong-origin"),
        ("Origin", "null", "wrong-origin"),
    ]
    for method, path in every_route(port.token):
        for name, value, code in refused:
            response = port.send(method, path, headers={name: value})
            assert (response.status, response.error) == (403, code), (path, value)
    by_name = {"Host": f"localhost:{port.number}", "Origin": f"http://localhost:{port.number}"}
    assert port.send("GET", "/v1/status", headers=by_name).status == 200


def test_every_answer_has_the_policy_and_no_cookie(port):
    paths = ["/", f"/static/{port.token}/icon.svg", "/v1/status", "/v1/events", "/unknown"]
    for response in [*(port.send("GET", p) for p in paths), port.send("GET", "/", token=False)]:
        policy = response.getheader("Content-Security-Policy")
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert not re.search(r"unsafe|\*|http|data:", policy)
        assert response.getheader("Cache-Control") == "no-store"
        assert response.getheader("Referrer-Policy") == "no-referrer"
        assert response.getheader("Set-Cookie") is None
        assert response.getheader("Access-Control-Allow-Origin") is None


def test_the_port_serves_only_what_the_page_needs(port):
    served = {(route.method, route.path) for route in port_routes()}
    assert {path for method, path in served if method != "GET"} == {
        "/page/lanes",
        "/page/lanes/undo",
        "/v1/config",
        "/v1/dismissals",
        "/v1/dismissals/{fingerprint}",
        "/v1/fixes",
        "/v1/lanes/clear",
        "/v1/lanes/test",
        "/v1/runs/{id}/cancel",
    }
    others = {(route.method, route.path) for route in SOCKET_ROUTES} - served
    assert {("POST", "/v1/runs"), ("POST", "/v1/batches"), ("GET", "/v1/dashboard")} <= others
    for method, path in others:
        assert port.send(method, re.sub(r"\{\w+\}", "x", path)).status in (404, 405), path
    for name in ("../routes.py", "..%2Froutes.py", "index.html", "none.js", "a" * 300 + ".js"):
        assert port.send("GET", f"/static/{port.token}/{name}").status == 404


def test_a_lane_neither_finds_the_token_nor_gets_in_with_it(pidexd, project, fence):
    port = Port(pidexd.start())
    for _, path in every_route(port.token):
        port.send("GET", f"{path}?token={port.token}", headers={"Origin": "null"})
    # Backwards, so that the lane can look for it without its being there.
    arguments = f"{port.number} {port.token[::-1]} {pidexd.folder} {pidexd.socket}"
    look = f"{sys.executable} -I {LANE} {arguments} {pidexd.process.pid}\n"
    pidexd.lanes(curious=look + pidexd.held_until("seen") + APPROVE)

    run = pidexd.until_holding(pidexd.submit(project))
    # The same program outside a lane. With its files hidden it is like an SSH tunnel's end.
    outside = json.loads(subprocess.check_output(look, shell=True))
    assert outside["as a token holder"] == outside["with its files hidden"] == "let in"
    pidexd.release("seen")

    assert pidexd.wait(run)["gate"] == "continue"
    seen = json.loads(pidexd.transcript(run, run["lanes"][0]).splitlines()[0])
    assert seen.pop("from the socket") in ("caller-is-a-lane", "unreachable")
    assert seen == {
        "finds its own copy": True,
        "finds the token": False,
        "without the token": "token-required",
        "as a token holder": "caller-is-a-lane",
        "over an IPv6 socket": "caller-is-a-lane" if seen["has IPv6"] else None,
        "with its files hidden": "caller-is-a-lane",
        "has IPv6": seen["has IPv6"],
    }
    files = [path for path in pidexd.folder.rglob("*") if path.is_file()]
    assert pidexd.private / "daemon.log" in files
    assert not [path for path in files if port.token.encode() in path.read_bytes()]


def test_idle_connections_are_bounded_and_cost_no_review(daemon, port, project):
    daemon.lanes(fine=APPROVE)
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", port.number)
        held = [
            stack.enter_context(socket.create_connection(address, timeout=60))
            for _ in range(MOST_CONNECTIONS + 1)
        ]
        assert held[-1].recv(1) == b""
        assert daemon.review(project)["gate"] == "continue"

    def answers():
        with contextlib.suppress(ConnectionError):
            return port.send("GET", "/v1/status").status == 200

    until(answers, "the port to answer again")


def test_a_taken_port_costs_only_the_dashboard(pidexd, project):
    pidexd.lanes(fine=APPROVE)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        number = taken.getsockname()[1]
        pidexd.set(**{"dashboard.port": number})
        pidexd.start()
        assert pidexd.review(project)["gate"] == "continue"
        asked = pidexd.cli("dashboard")
        assert (asked.returncode, asked.stdout) == (1, "")
        assert f"cannot listen on 127.0.0.1:{number}: Address already in use" in asked.stderr
        assert "dashboard.unavailable" in [event["event"] for event in pidexd.log()]
        pidexd.stop()

    assert Port(pidexd.start()).number == number


def test_the_command_says_why_there_is_no_dashboard(pidexd):
    asked = pidexd.cli("dashboard")
    assert asked.returncode == 1 and "pidexd serve" in asked.stderr

    pidexd.environment["PIDEXD_DASHBOARD_ENABLED"] = "false"
    asked = pidexd.start().cli("dashboard")
    assert asked.returncode == 1 and "switched off" in asked.stderr
    assert "dashboard.ready" not in [event["event"] for event in pidexd.log()]
