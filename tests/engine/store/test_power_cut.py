"""What pidexd has answered is on the disk. The kernel's own trace shows what was synced."""

import re

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.needs import need_program
from tests.support.project import FINDING, routing
from tests.support.waiting import whole_lines


@pytest.fixture
def synced(pidexd):
    """Starts the daemon, and returns a function that lists what it synced since the last call."""
    need_program("strace", "unshare")
    trace, seen = pidexd.folder / "trace", 0
    # Only the root of a namespace may read the names of the daemon's open files.
    pidexd.prefix = ["unshare", "--map-root-user", "strace", "-D", "-f", "-y", "--seccomp-bpf"]
    pidexd.prefix += ["-e", "trace=fsync,fdatasync", "-o", trace]
    pidexd.set(fence="manifest")
    pidexd.start()

    def since_last_call():
        nonlocal seen
        paths = re.findall(r"sync\(\d+<([^>]+)>", "\n".join(whole_lines(trace)))
        fresh, seen = paths[seen:], len(paths)
        return fresh

    return since_last_call


def test_a_run_its_gate_and_a_dismissal_are_synced_before_the_answer(pidexd, project, synced):
    log = str(pidexd.private / "pidexd.db-wal")
    pidexd.lanes(a=pidexd.held_until("go") + writes(FINDING + routing("REJECTED")), b=APPROVE)
    synced()

    run = pidexd.submit(project)
    accepted = synced()
    before_the_run = accepted[: accepted.index(log)]
    assert any(re.search(r"/draft-\w+/objects/pack/.*\.pack$", path) for path in before_the_run)
    pin = pidexd.private / "pins/runs" / run["run_id"]
    assert {str(pin / "pin.json"), str(pin), str(pin.parent)} <= set(before_the_run)

    pidexd.until_holding(run)
    assert log not in synced(), "progress must not wait for the disk"

    pidexd.release("go")
    fingerprint = pidexd.wait(run)["findings"][0]["fingerprint"]
    assert log in synced()

    pidexd.ok("POST", "/v1/dismissals", {"fingerprint": fingerprint, "reason": "Intended."})
    assert log in synced()

    pidexd.ok("DELETE", f"/v1/dismissals/{fingerprint}")
    assert log in synced()
