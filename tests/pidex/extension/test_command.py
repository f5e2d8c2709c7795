"""/pdparallel in the real Pi."""

import json
import subprocess

import pytest

from tests.pidex.extension.pi_session import PI, PIDEX
from tests.support.installation import APPROVE, CRITIC

pytestmark = pytest.mark.usefixtures("installed")
GOOD, BROKE = f"{CRITIC}:script:good", f"{CRITIC}:script:broke"


@pytest.mark.parametrize("daemon", [True, False])
def test_a_lane_is_tested_shown_and_cleared(pidexd, provider, open_pi, tmp_path, daemon):
    elsewhere = tmp_path / "my other project"
    elsewhere.mkdir()
    pidexd.lanes(good=APPROVE, broke="printf '402 Insufficient Balance\\033[2J' >&2; exit 1")
    if daemon:
        pidexd.start()
    pi = open_pi()

    level, text = pi.command(f"/pdparallel test {GOOD} '../my other project'")
    assert (level, text.split(" in ")[0]) == ("info", f"{GOOD} answered")
    [run] = json.loads(pidexd.cli("runs", "--json").stdout)["runs"]
    assert run["project"] == str(elsewhere)

    level, text = pi.command(f"/pdparallel test {BROKE}")
    assert (level, text.split(": ")[1]) == ("error", "usage-limit-or-balance")

    level, text = pi.command("/pdparallel status")
    assert level == "warning"
    assert f"  {GOOD}: success\n  {BROKE}: usage-limit-or-balance; " in text
    assert "Insufficient Balance" in text
    assert "\x1b" not in text
    assert ("Start one with `pidexd serve`" in text) != daemon

    assert pi.command(f"/pdparallel clear {BROKE}") == ("info", f"Cleared {BROKE}.")
    assert pidexd.status()["lanes"][BROKE]["last_status"] == "cleared"
    assert provider.requests() == []


def test_mistakes_get_an_answer(pidexd, open_pi):
    pidexd.start()
    pi = open_pi()

    for line in ("dance", "clear", "test", "status now"):
        level, text = pi.command(f"/pdparallel {line}")
        assert (level, text.startswith("Usage: /pdparallel status")) == ("warning", True)
    level, text = pi.command("/pdparallel clear nonsense")
    assert (level, "nonsense" in text) == ("error", True)
    level, text = pi.command(f"/pdparallel test {GOOD} /no/where")
    assert (level, "/no/where" in text) == ("error", True)
    assert pi.command("/pdparallel release") == ("info", "No gate is holding the pipeline.")


@pytest.mark.parametrize("ours", [1, 2])
def test_the_bare_name_is_ours_beside_pidex_in_either_order(
    pidexd, provider, installed, open_pi, ours
):
    order = [installed / "index.ts", PIDEX][:: 1 if ours == 1 else -1]
    pidexd.start()
    pi = open_pi("--no-extensions", "-e", order[0], "-e", order[1])

    names = [command["name"] for command in pi.ask("get_commands")["commands"]]
    assert [name for name in names if "pdparallel" in name] == ["pdparallel:1", "pdparallel:2"]
    for line in ("/pdparallel", "/pdparallel status", f"/pdparallel:{ours} status"):
        assert pi.command(line)[1].startswith("pidexd: parallel lanes are disabled")
    assert pi.command(f"/pdparallel:{3 - ours} status")[1] == "PIDEX answered"
    assert provider.requests() == []


def test_print_mode_shows_the_answer_too(pidexd, provider):
    done = subprocess.run(
        [*provider.prefix, *PI, "-p", "/pdparallel status"],
        cwd=pidexd.home,
        env=pidexd.environment,
        input="",
        capture_output=True,
        text=True,
        timeout=120,
    )

    assert "pidexd: parallel lanes are disabled" in done.stderr
