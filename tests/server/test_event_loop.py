"""The daemon goes on answering, whatever its callers and its readers do."""

import subprocess
import sys

from pidexd.core.unix_socket import open_socket
from tests.support.installation import APPROVE
from tests.support.waiting import until

BLOCKS = """
import asyncio, sys
from pidexd.core.formats.documents import read_document
from tests.support.strict_loop import report_blocking_calls
report_blocking_calls()
async def main():
    await asyncio.to_thread(read_document, sys.argv[1])
    print("in a thread", file=sys.stderr, flush=True)
    read_document(sys.argv[1])
asyncio.run(main())
"""
COUNTS_TASKS = """
import asyncio, sys
from pidexd.cli.main import main
from pidexd.server.api import app
@app.SOCKET_ROUTES.add("GET", "/tasks")
async def count(call):
    return {"tasks": len(asyncio.all_tasks())}
sys.exit(main())
"""


def test_the_tests_own_guard_reports_a_blocking_call(pytestconfig):
    done = subprocess.run(
        [sys.executable, "-c", BLOCKS, __file__],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )

    assert done.stderr.startswith("in a thread\n")
    assert (
        "blocks the event loop; call it in a thread: pidexd.core.formats.documents" in done.stderr
    )


def test_callers_that_hang_up_leave_no_task_and_stop_no_run(pidexd, project):
    pidexd.command = [sys.executable, "-c", COUNTS_TASKS]
    pidexd.lanes(a=pidexd.held_until("go") + APPROVE)
    run = pidexd.until_holding(pidexd.start().submit(project))

    def tasks():
        return pidexd.ok("GET", "/tasks")["tasks"]

    before, callers = tasks(), []
    for route in (f"/v1/runs/{run['run_id']}?wait=true", "/v1/events") * 20:
        callers.append(open_socket(str(pidexd.socket)))
        callers[-1].sendall(f"GET {route} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    until(lambda: tasks() >= before + 80, "the waits")
    for caller in callers:
        caller.close()

    until(lambda: tasks() < before + 5, "the waits to end", 10)
    pidexd.release("go")
    assert pidexd.wait(run)["reviewed"]


def test_a_reader_of_stderr_that_stops_reading_stops_nothing(pidexd, project):
    pidexd.process = pidexd.spawn("serve", stderr=subprocess.PIPE, pipesize=4096)
    until(pidexd._is_up, "the daemon")

    # With no lanes, each run is one line of the log, and 40 of them overfill this pipe.
    for _ in range(40):
        pidexd.submit(project, "after-plan")

    assert (pidexd.private / "daemon.log").read_text().count('"run.finished"') == 40
    assert len(pidexd.process.stderr.raw.read(1 << 20)) <= 4096
