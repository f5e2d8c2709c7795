"""Lanes inherit the unit's restrictions, so the fences and the real programs run under them."""

import sys
from pathlib import Path

import pytest

from tests.cli.install import confined
from tests.support.container import sandbox  # noqa: F401
from tests.support.installation import APPROVE
from tests.support.needs import need_program
from tests.support.provider import bash, codex_review, pi_review, shell

UNIT = Path(__file__).parents[3] / "systemd/pidexd.service"
# Reading the clock's settings needs no privilege, so only the filter can refuse it.
LOOK = (
    "grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status | tr -d '\\t'; "
    f"{sys.executable} -c 'import ctypes; "
    'print("adjtimex", ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)))\''
)


def start_confined(pidexd):
    need_program("systemd-analyze")
    pidexd.prefix = [*pidexd.prefix, sys.executable, confined.__file__, str(UNIT)]
    return pidexd.start()


def test_the_unit_has_no_restriction_that_these_tests_leave_out():
    keys = {line.partition("=")[0] for line in UNIT.read_text().splitlines()}
    kinds = ("Protect", "Private", "Restrict", "Memory", "Capability", "ReadOnly", "Inaccessible")
    restricting = {key for key in keys if key.startswith(kinds)}
    assert restricting == {"RestrictAddressFamilies", "RestrictRealtime"}


@pytest.mark.slow
@pytest.mark.parametrize("fence", ["overlay", "landlock"], indirect=True)
def test_pi_and_codex_review_under_the_units_filter(pidexd, project, provider, fence):
    provider.serve_pi(pidexd)
    provider.serve_codex(pidexd)
    provider.script(m1=pi_review(before=[bash(LOOK)]), m2=codex_review(before=[shell(LOOK)]))
    pidexd.lanes(models=[("mock", "m1"), ("codex", "m2")])

    run = start_confined(pidexd).review(project)

    assert [(lane["status"], lane["fence"]["backend"]) for lane in run["lanes"]] == [
        ("success", fence)
    ] * 2, run
    for lane in run["lanes"]:
        assert "NoNewPrivs:1\nSeccomp:2\nadjtimex -1" in pidexd.transcript(run, lane)


def test_podman_enters_a_sandbox_under_the_units_filter(pidexd, sandbox):  # noqa: F811
    pidexd.lanes(a=APPROVE)
    start_confined(pidexd)
    run = sandbox.review()
    assert (run["gate"], run["reviewed"]) == ("continue", True), run
