"""A lane in a container has the checker too."""

import pytest

from tests.support.container import Sandbox, podman
from tests.support.installation import APPROVE, writes
from tests.support.project import BUGGY_LINE, routing

pytestmark = pytest.mark.slow

CHECK = '"$PIDEX_LANE_CHECK"; echo "status $?"\n'


def rejects(quote):
    finding = f"### [high] It is wrong\n- file: sum.py\n- evidence: `{quote}`\n"
    return writes(f"{finding}- proof:\n  ```sh\n  false\n  ```\n{routing('REJECTED')}")


@pytest.mark.parametrize("image", ["debian", "busybox"])
def test_it_checks_drafts_and_leaves_nothing_behind(pidexd, project, image):
    project.write("sum.py", f"{BUGGY_LINE.strip()}\n")
    drafts = rejects("return nothing.like(it)") + CHECK + rejects(BUGGY_LINE.strip()) + CHECK
    pidexd.lanes(a=drafts + APPROVE)
    # Docker mounts a tmpfs so.
    options = ("--tmpfs", "/var/tmp:rw,noexec,mode=1777")
    with Sandbox(pidexd, project, image=image, options=options) as sandbox:
        pidexd.start()
        run = sandbox.review()
        left = podman()("exec", sandbox.name, "find", "/tmp", "/var/tmp", "-name", "*-check-*")

    wrong, right = pidexd.transcript(run, run["lanes"][0]).split("status 1")
    assert "Its quote is not in sum.py" in wrong
    assert "Its quote was found at sum.py:1.\nIts proof will not be run" in right
    assert "status 0" in right
    assert (run["gate"], run["lanes"][0]["status"], left.stdout) == ("continue", "success", "")
