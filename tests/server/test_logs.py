"""The daemon's log, lanes' transcripts, metrics and their retention."""

import json
import os
import subprocess
import time

import pytest
import structlog
from prometheus_client.parser import text_string_to_metric_families

from pidexd.core.clock import timestamp
from pidexd.server import logs
from tests.support.installation import APPROVE, REVIEWER
from tests.support.provider import bash, pi_review
from tests.support.waiting import until

KEY = "plain-words-that-are-a-key"


@pytest.fixture
def follow(pidexd):
    """Starts `pidexd logs`, and gives its process and a reader of what it has printed."""
    processes = []

    def start(*words):
        path = pidexd.folder / f"followed-{len(processes)}"
        with path.open("w") as output:
            processes.append(pidexd.spawn("logs", *words, stdout=output))
        return processes[-1], path.read_text

    yield start
    for process in processes:
        process.kill()
        process.wait()


def samples(pidexd):
    families = text_string_to_metric_families(pidexd.ok("GET", "/metrics"))
    return [sample for family in families for sample in family.samples]


def total(found, name, **labels):
    matching = [s.value for s in found if s.name == name and labels.items() <= s.labels.items()]
    assert matching, name
    return sum(matching)


def test_every_line_is_redacted_json_that_names_its_run(pidexd, project):
    pidexd.environment["PROVIDER_API_KEY"] = KEY
    pidexd.lanes(leaky='echo "401 for $PROVIDER_API_KEY" >&2; exit 1', good=APPROVE)
    run = pidexd.start().review(project)
    pidexd.stop()
    written = pidexd.output.read_text()
    assert written == (pidexd.private / "daemon.log").read_text()
    events = [json.loads(line) for line in written.splitlines()]
    assert all({"timestamp", "level", "event"} <= event.keys() for event in events)
    [failure] = [event for event in events if event.get("status") == "failed"]
    assert failure.items() >= {
        *{"event": "lane.finished", "level": "warning", "run_id": run["run_id"]}.items(),
        *{"project": str(project), "trigger": "after-implementation"}.items(),
        *{"lane_id": f"{REVIEWER}:script:leaky", "warning_type": "auth-failed"}.items(),
    }
    state = [path for path in pidexd.state.rglob("*") if path.is_file()]
    assert [path for path in state if KEY.encode() in path.read_bytes()] == []

    as_json = pidexd.cli("logs", "-n", "2", "--json").stdout
    assert [json.loads(line) for line in as_json.splitlines()] == events[-2:]
    assert "warning lane.finished" in pidexd.cli("logs").stdout
    lanes = pidexd.cli("logs", run["run_id"]).stdout
    assert f"{REVIEWER}:script:leaky │ 401 for plai…-key" in lanes
    assert pidexd.cli("logs", "no-such-run").returncode == 1


def test_following_a_run_and_the_daemon(pidexd, project, follow):
    assert "no log yet" in pidexd.cli("logs").stderr
    _, daemon_lines = follow("-f")
    pidexd.lanes(slow=pidexd.held_until("go") + "printf 'then \\033[2Jdone'\n" + APPROVE)
    run = pidexd.start().submit(project)
    follower, lane_lines = follow(run["run_id"], "-f")
    until(lambda: "script:slow │ holding" in lane_lines() and "lane.started" in daemon_lines())

    log = pidexd.private / "daemon.log"
    log.rename(f"{log}.1")
    pidexd.release("go")
    assert follower.wait(60) == 0
    assert [line.rpartition("│ ")[2] for line in lane_lines().splitlines()[:3]] == (
        ["holding", "then done", "[success] APPROVED"]
    )
    assert f"{run['run_id']}: continue" in lane_lines()
    until(lambda: "run.finished" in daemon_lines())
    assert daemon_lines() == pidexd.cli("logs").stdout


def test_a_terminal_gets_readable_lines(pidexd):
    ours, theirs = os.openpty()
    pidexd.process = pidexd.spawn("serve", stdin=subprocess.DEVNULL, stderr=theirs)
    os.close(theirs)
    with open(ours) as terminal:
        line = next(line for line in terminal if "daemon.ready" in line)
        assert line.split()[1:3] == ["info", "daemon.ready"]
        assert pidexd.stop() == 0


def test_the_log_rotates_and_redacts_at_any_depth(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_ROTATE_BYTES", 100)
    monkeypatch.setattr(logs.logging, "basicConfig", lambda **_: None)
    monkeypatch.setattr(logs.logging, "captureWarnings", lambda _: None)
    logs.configure_logging(str(tmp_path / "log"), "info", to_stderr=False)
    try:
        structlog.get_logger().info("first", causes=[OSError("Bearer " + "a1" * 8)])
        structlog.get_logger().info("second")
    finally:
        structlog.reset_defaults()
    assert json.loads((tmp_path / "log.1").read_text())["causes"] == ["Bearer [redacted]"]
    assert json.loads((tmp_path / "log").read_text())["event"] == "second"


def test_a_transcript_is_capped_and_keeps_both_ends(pidexd, project):
    pidexd.set(**{"limits.transcript_kb": 8})
    pidexd.lanes(loud=f"seq 100000; {APPROVE}")
    run = pidexd.start().review(project)
    kept = pidexd.transcript(run, run["lanes"][0])
    assert (kept[:4], kept[-7:], "bytes left out" in kept) == ("1\n2\n", "100000\n", True)
    assert len(kept) <= 8 * 1024


@pytest.mark.slow
def test_pis_transcript_has_its_work_but_no_usage(pidexd, project, provider):
    provider.serve_pi(pidexd)
    provider.script(m1=pi_review(before=[bash("cat app/db.py")]))
    done = pidexd.cli("review", project, "--lane", "mock/m1", "--json")
    shown = pidexd.cli("logs", json.loads(done.stdout)["run_id"]).stdout
    assert "cat app/db.py" in shown
    assert [word for word in ("usage", "cost", "totalTokens", "13086") if word in shown] == []


def test_metrics_count_what_happened(pidexd, project, overlay):
    pidexd.set(max_concurrency=1)
    pidexd.lanes(slow=pidexd.held_until("go") + APPROVE, vandal=f"echo x > new.py; {APPROVE}")
    run = pidexd.until_holding(pidexd.start().submit(project))
    during = samples(pidexd)
    assert (total(during, "pidexd_queue_depth"), total(during, "pidexd_lanes_running")) == (1, 1)
    pidexd.release("go")
    pidexd.wait(run)
    after = samples(pidexd)
    assert total(after, "pidexd_queue_depth") == 0
    assert total(after, "pidexd_runs_total", gate="blocked") == 1
    assert total(after, "pidexd_lanes_total", model="slow", status="success") == 1
    assert total(after, "pidexd_lanes_total", model="vandal", status="failed") == 1
    assert total(after, "pidexd_fence_violations_total") == 1
    assert total(after, "pidexd_lane_duration_seconds_bucket", le="+Inf") == 2
    assert total(after, "pidexd_alerts_total", outcome="dropped") == 0


def test_retention_takes_old_runs_and_leaves_what_is_not_its_own(pidexd, project):
    pidexd.lanes(good=f"echo hello; {APPROVE}", slow=f"echo hi; {APPROVE}")
    old = pidexd.start().review(project)
    assert pidexd.transcript(old, old["lanes"][0])
    pidexd.script("slow", pidexd.held_until("go") + APPROVE)
    unfinished = pidexd.until_holding(pidexd.submit(project, lanes=["script/slow"]))
    pidexd.stop()

    pidexd.set(retention_days=1e-6)
    pidexd.start()
    until(lambda: [run["run_id"] for run in pidexd.runs()] == [unfinished["run_id"]])
    until(lambda: not (pidexd.private / "transcripts" / old["run_id"]).exists())
    assert project.read(old["merge_artifact"])
    assert len(pidexd.metric_rows()) == 3
    assert [lane["runs"] for lane in pidexd.ok("GET", "/v1/lanes")["lanes"]] == [1, 1]


@pytest.mark.parametrize(("written_days_ago", "left"), [(0, ["daemon.log.1"]), (400, [])])
def test_a_log_with_old_lines_is_rotated_and_then_removed(pidexd, written_days_ago, left):
    pidexd.private.mkdir(parents=True)
    log = pidexd.private / "daemon.log"
    log.write_text(json.dumps({"timestamp": timestamp(1), "event": "old"}) + "\n")
    os.utime(log, (time.time() - written_days_ago * 86400,) * 2)
    assert pidexd.cli("runs").returncode == 0
    assert [path.name for path in pidexd.private.glob("daemon.log*")] == left
