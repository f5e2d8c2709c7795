"""The daemon as systemd sees it. A datagram socket of the test's stands in for the manager."""

import contextlib
import json
import os
import signal
import socket
import stat
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import anyio
import pytest

from pidexd.server import systemd
from tests.support.installation import APPROVE, PIDEXD
from tests.support.needs import need_program
from tests.support.waiting import until

UNIT = Path(__file__).parents[2] / "systemd/pidexd.service"


class Manager:
    def __init__(self, address):
        self.address = address
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(address.replace("@", "\0"))
        self.socket.settimeout(60)

    def receive(self):
        return dict(line.split("=") for line in self.socket.recv(4096).decode().splitlines())

    def next_state(self):
        while "WATCHDOG" in (message := self.receive()):
            pass
        return message

    def pending(self):
        messages = []
        self.socket.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                messages.append(self.receive())
        self.socket.settimeout(60)
        return messages


@pytest.fixture
def runtime():
    """A folder whose path fits in a socket's address."""
    with tempfile.TemporaryDirectory(prefix="run-") as folder:
        yield Path(folder)


@pytest.fixture
def manager(pidexd, runtime):
    started = Manager(str(runtime / "notify"))
    pidexd.environment["NOTIFY_SOCKET"] = started.address
    with started.socket:
        yield started


def activate(pidexd, *addresses, options=()):
    """systemd-socket-activate listens, and becomes the daemon when a caller comes."""
    need_program("systemd-socket-activate")
    listen = [f"--listen={address}" for address in addresses]
    variables = [f"--setenv={name}" for name in pidexd.environment]
    with pidexd.output.open("ab") as output:
        pidexd.process = subprocess.Popen(
            ["systemd-socket-activate", *options, *listen, *variables, *PIDEXD, "serve"],
            env=pidexd.environment,
            cwd=pidexd.home,
            stdout=output,
            stderr=output,
        )
    until(lambda: pidexd.output.read_text().count("Listening on") == len(addresses), "the socket")


def logged(pidexd, event):
    return [line for line in pidexd.log() if line["event"] == event]


def test_ready_then_watchdog_then_stopping(pidexd, manager):
    pidexd.environment["WATCHDOG_USEC"] = "1500000"
    pidexd.set(drain_seconds=100)
    with pidexd.output.open("ab") as output:
        pidexd.process = pidexd.spawn("serve", stderr=output)

    assert manager.next_state() == {"READY": "1"}
    assert pidexd.ok("GET", "/v1/health")["ok"]
    assert [manager.receive() for _ in range(2)] == [{"WATCHDOG": "1"}] * 2

    pidexd.process.terminate()
    stopping = manager.next_state()
    assert stopping["STOPPING"] == "1"
    assert int(stopping["EXTEND_TIMEOUT_USEC"]) > 100e6
    assert pidexd.process.wait(60) == 0


def test_a_daemon_that_cannot_start_never_says_ready(pidexd, manager):
    pidexd.set(max_concurrency=0)
    assert (pidexd.cli("serve").returncode, manager.pending()) == (1, [])


async def test_a_blocked_event_loop_starves_the_watchdog(monkeypatch):
    manager = Manager(f"@pidexd-{uuid.uuid4().hex}")
    monkeypatch.setenv("NOTIFY_SOCKET", manager.address)
    monkeypatch.setenv("WATCHDOG_USEC", "30000")
    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid()))
    with manager.socket:
        async with anyio.create_task_group() as group:
            group.start_soon(systemd.feed_watchdog)
            await anyio.sleep(0.02)
            assert manager.pending()
            time.sleep(0.1)
            assert manager.pending() == []
            await anyio.sleep(0.02)
            assert manager.pending()
            group.cancel_scope.cancel()


async def test_variables_that_were_meant_for_a_parent_are_ignored(monkeypatch):
    parent = str(os.getppid())
    variables = {"WATCHDOG_USEC": "9", "WATCHDOG_PID": parent, "LISTEN_FDS": "1"}
    monkeypatch.setattr(os, "environ", {**variables, "LISTEN_PID": parent})
    with anyio.fail_after(30):
        await systemd.feed_watchdog()
    assert systemd.passed_socket() is None


def test_activation_behind_the_link_of_a_deep_root(pidexd, project, manager, runtime, overlay):
    real = runtime / "pidexd.sock"
    pidexd.socket.parent.mkdir(parents=True)
    pidexd.socket.symlink_to(real)
    look = "env | grep -E '^(LISTEN|NOTIFY|WATCHDOG)_'; ls -l /proc/$$/fd"
    pidexd.lanes(a=f"{look}; test -S {real} || echo hidden\n{APPROVE}")
    activate(pidexd, real)
    assert manager.pending() == []

    run = json.loads(pidexd.cli("review", project, "--json").stdout)

    assert (run["gate"], manager.next_state()) == ("continue", {"READY": "1"})
    assert logged(pidexd, "daemon.ready")[0]["socket"] == str(real)
    assert stat.S_IMODE(real.stat().st_mode) == 0o600
    seen = pidexd.transcript(run, run["lanes"][0])
    assert "hidden" in seen
    assert "=" not in seen and "socket:" not in seen
    assert pidexd.stop() == 0
    assert real.is_socket()


@pytest.mark.parametrize("fault", ["two sockets", "abstract", "seqpacket"])
def test_a_socket_unit_of_the_wrong_kind_is_refused(pidexd, runtime, fault):
    address = f"@pidexd-{uuid.uuid4().hex}" if fault == "abstract" else str(runtime / "s")
    more = [runtime / "t"] if fault == "two sockets" else []
    activate(pidexd, address, *more, options=["--seqpacket"] if fault == "seqpacket" else [])
    kind = socket.SOCK_SEQPACKET if fault == "seqpacket" else socket.SOCK_STREAM
    with socket.socket(socket.AF_UNIX, kind) as caller:
        caller.connect(address.replace("@", "\0"))
        assert pidexd.process.wait(60) == 1
    assert "exactly one listening Unix socket" in pidexd.output.read_text()


def test_a_reload_applies_new_settings_and_survives_broken_ones(pidexd, project, manager):
    [line] = [line for line in UNIT.read_text().splitlines() if line.startswith("ExecReload=")]

    def reload():
        command = line.removeprefix("ExecReload=")
        subprocess.run(command, shell=True, env={"MAINPID": str(pidexd.process.pid)}, check=True)
        reloading = manager.next_state()
        assert reloading["RELOADING"] == "1"
        assert 0 < int(reloading["MONOTONIC_USEC"]) <= time.monotonic_ns() // 1000
        assert manager.next_state() == {"READY": "1"}

    pidexd.set(max_concurrency=1, log_level="error")
    pidexd.lanes(a=pidexd.held_until("go") + APPROVE, b=pidexd.held_until("go") + APPROVE)
    run = pidexd.start().submit(project)
    assert manager.next_state() == {"READY": "1"}
    pidexd.until_holding(run)

    pidexd.set(max_concurrency=2, log_level="info")
    reload()
    pidexd.until_holding(run, lanes=2)
    assert len(logged(pidexd, "daemon.reloaded")) == 1

    pidexd.set(max_concurrency="many")
    reload()
    assert "max_concurrency" in logged(pidexd, "config.invalid")[0]["message"]
    pidexd.release("go")
    assert [lane["status"] for lane in pidexd.wait(run)["lanes"]] == ["success", "success"]


@pytest.fixture
def draining(pidexd, project, manager):
    """Stops a daemon that has one lane running, and gives that lane's run."""

    def stop_with(seconds):
        pidexd.set(drain_seconds=seconds)
        pidexd.lanes(timeout=600, a=pidexd.held_until("go") + APPROVE)
        run = pidexd.start().until_holding(pidexd.submit(project))
        pidexd.process.terminate()
        assert [manager.next_state().get("STOPPING") for _ in range(2)] == [None, "1"]
        return run

    return stop_with


def test_a_drain_lets_lanes_finish_and_takes_no_new_work(pidexd, project, draining):
    run = draining(600)
    pidexd.process.send_signal(signal.SIGHUP)
    request = {"project": str(project), "trigger": "after-plan"}
    status, answer = pidexd.http("POST", "/v1/runs", request)
    assert (status, answer["error"]["code"]) == (429, "daemon-stopping")
    pidexd.release("go")
    assert pidexd.process.wait(60) == 0
    stored = json.loads(pidexd.cli("runs", run["run_id"], "--json").stdout)
    assert (stored["gate"], stored["reviewed"]) == ("continue", True)


@pytest.mark.parametrize("ended_by", ["its bound", "a second signal"])
def test_a_drain_ends_and_the_next_daemon_takes_the_run_up(pidexd, draining, ended_by):
    run = draining(0.2 if ended_by == "its bound" else 600)
    if ended_by == "a second signal":
        pidexd.process.send_signal(signal.SIGINT)
    assert pidexd.process.wait(60) == 0
    until(lambda: not pidexd.processes(), "the lane to end")
    pidexd.release("go")
    run = pidexd.start().wait(run)
    assert (run["gate"], run["reviewed"]) == ("continue", True)
