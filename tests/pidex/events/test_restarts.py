"""Rows that are older than the running daemon."""

import os
import signal
import subprocess
import sys
import time

import pytest

from pidexd.core.clock import timestamp
from tests.pidex.events.stream import Stream
from tests.support.installation import CRITIC, REVIEWER
from tests.support.project import routing
from tests.support.waiting import until

pytestmark = pytest.mark.slow

DAY = 86400

# The real daemon, which kills itself when it is about to note that its Nth row has acted.
DYING_DAEMON = """\
import os, signal, sys
from pidexd.cli.main import main
from pidexd.engine.store.event_files import EventFiles

left, mark_acted = int(sys.argv[1]), EventFiles.mark_acted

async def mark_or_die(*arguments):
    global left
    if not (left := left - 1):
        os.kill(os.getpid(), signal.SIGKILL)
    await mark_acted(*arguments)

EventFiles.mark_acted = mark_or_die
main(["serve"])
"""


def test_a_first_start_replays_nothing_but_learns_of_a_pipeline_under_way(
    own_stream, pidexd, project
):
    stream, reused = own_stream, Stream(pidexd, project)
    plan = project.write("agents.output/planning/1.md", "# Search\n")
    stream.emit("pipeline_started", metadata={"task": "Add search"})
    stream.completed("pidex-planner", plan)
    stream.completed(REVIEWER, project.primary())
    row = stream.row("pipeline_stage_started", CRITIC)
    stream.append(stream.trigger("history") + row[:40])
    reused.emit("pipeline_started", metadata={"task": "A quick fix"})
    reused.emit("pipeline_completed")

    pidexd.start()
    assert pidexd.runs() == []
    stream.append(row[40:])
    reused.started(CRITIC)

    [run] = stream.settled()
    run = pidexd.until(run, lambda run: run["subject"])
    assert (run["task_checked"], run["subject"]["inputs"]) == (True, [plan])
    assert [run["task_checked"] for run in reused.settled()] == [False]


def test_history_stays_history_when_its_file_is_renamed_or_rewritten(own_stream, pidexd):
    stream = own_stream
    old = [stream.trigger(name) for name in ("old-1", "old-2", "old-3")]
    stream.append("".join(old))
    pidexd.start()

    stream.path = stream.path.rename(stream.path.with_name("renamed.jsonl"))
    assert stream.names() == []
    stream.path.write_text(old[1] + stream.trigger("a") + old[2])
    assert stream.names() == ["a"]
    stream.path.write_text("")
    assert stream.names() == ["a"]
    stream.path.write_text("".join(old) + stream.trigger("b"))
    assert stream.names() == ["a", "b"]


def test_old_history_is_not_read(own_stream, pidexd):
    def bytes_read():
        with open(f"/proc/{pidexd.process.pid}/io") as file:
            return int(file.readline().split()[1])

    stream = own_stream
    stream.append(stream.trigger("old", message="x" * 500) * 100_000)
    pidexd.start()
    stream.append(stream.trigger("new"))

    assert stream.names() == ["new"]
    assert bytes_read() < stream.path.stat().st_size / 2


def test_rows_written_meanwhile_act_once_unless_their_pipeline_ended_or_went_stale(
    own_stream, pidexd, project
):
    known, running, fresh, ended, stale, untimed, revived = (
        own_stream,
        *(Stream(pidexd, project) for _ in range(6)),
    )
    pidexd.start()
    known.append(known.trigger("before"))
    running.started(REVIEWER)
    known.settled()
    running.settled()
    pidexd.stop()

    yesterday = {"timestamp": timestamp(time.time() - DAY)}
    known.append(known.trigger("meanwhile"))
    running.emit("pipeline_aborted")
    fresh.started(REVIEWER)
    fresh.completed(REVIEWER, project.primary())
    ended.started(REVIEWER)
    ended.append(ended.trigger("too late"))
    ended.emit("pipeline_completed")
    stale.started(REVIEWER, **yesterday)
    stale.append(stale.trigger("too late", **yesterday))
    untimed.started(REVIEWER, timestamp=None)
    os.utime(untimed.path, (time.time() - DAY,) * 2)
    revived.started(REVIEWER, **yesterday)
    revived.started(REVIEWER)

    for _ in range(2):
        pidexd.start()
        assert [run["plan_key"] for run in known.runs()] == ["before", "meanwhile"]
        assert [pidexd.wait(run)["gate"] for run in running.runs()] == ["cancelled"]
        assert [pidexd.wait(run)["gate"] for run in fresh.runs()] == ["continue"]
        assert ended.runs() == stale.runs() == untimed.runs() == []
        assert len(revived.runs()) == 1
        pidexd.stop()


def test_a_late_row_gets_neither_a_later_head_nor_a_later_artifact(own_stream, pidexd, project):
    stream = own_stream
    pidexd.start().stop()
    now = time.time()
    stream.emit("pipeline_started", timestamp=timestamp(now - 400))
    stream.started(REVIEWER, timestamp=timestamp(now - 300))
    stream.completed(REVIEWER, timestamp=timestamp(now - 100))
    os.utime(project.path / project.primary(), (now - 200,) * 2)
    project.write("agents.output/security/1.md", routing("REJECTED"))
    project.commit()

    [run] = map(pidexd.start().wait, stream.runs())

    assert run["primary"]["artifact"] == "agents.output/code-review/1.md"
    assert "app/db.py" in run["subject"]["files"]


def test_an_old_file_that_is_moved_in_is_stale(stream, tmp_path):
    backup = tmp_path / "backup.jsonl"
    backup.write_text(stream.trigger("last week"))
    os.utime(backup, (time.time() - 7 * DAY,) * 2)
    witness = Stream(stream.pidexd, stream.project, stream.path.with_name("z.jsonl"))
    witness.settled()
    backup.rename(stream.path)

    witness.settled()
    assert stream.names() == []


@pytest.mark.parametrize("fatal_row", [1, 2, 3])
def test_a_kill_between_acting_and_remembering_doubles_nothing(
    own_stream, pidexd, project, fatal_row
):
    stream = own_stream
    command = [sys.executable, "-c", DYING_DAEMON, str(fatal_row)]
    with pidexd.output.open("ab") as output:
        pidexd.process = subprocess.Popen(command, env=pidexd.environment, stderr=output)
    until(lambda: any(entry["event"] == "daemon.ready" for entry in pidexd.log()))
    completion = {"metadata": {"context_file": project.primary()}}
    stream.append(
        stream.trigger("a")
        + stream.row("pipeline_stage_started", REVIEWER)
        + stream.row("pipeline_stage_completed", REVIEWER, **completion)
    )
    assert pidexd.process.wait(60) == -signal.SIGKILL

    pidexd.start()

    runs = map(pidexd.wait, stream.settled())
    assert [(run["plan_key"], run["reviewed"]) for run in runs] == [("a", False), ("plan-1", True)]
    assert sorted(row["parallel_role"] for row in pidexd.metric_rows()) == ["merge", "secondary"]
