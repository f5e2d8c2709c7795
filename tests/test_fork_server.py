"""A forked command must not be told apart from one in a new Python."""

from pathlib import Path

import pytest

from tests.support.fork_server import ForkedPidexd


@pytest.mark.parametrize(
    ("words", "status"), [(["--version"], 0), (["runs", "ünknown"], 1), (["review", "--no"], 2)]
)
def test_it_prints_and_exits_as_a_new_python_does(pidexd, words, status):
    forked = pidexd.cli(*words)
    pidexd.forks = False
    new = pidexd.cli(*words)

    assert forked.args != new.args
    assert (forked.returncode, forked.stdout, forked.stderr) == (status, new.stdout, new.stderr)
    assert new.returncode == status


def test_the_kernel_shows_its_own_environment_folder_and_streams(pidexd):
    assert isinstance(pidexd.start().process, ForkedPidexd)
    entry = Path(f"/proc/{pidexd.process.pid}")
    try:
        variables = (entry / "environ").read_text().strip("\0").split("\0")
    except PermissionError:
        pytest.skip("only root may look into the daemon")

    assert dict(variable.split("=", 1) for variable in variables) == pidexd.environment
    assert (entry / "cwd").readlink() == pidexd.home
    assert (entry / "fd/2").readlink() == pidexd.output


def test_a_variable_that_python_reads_at_its_start_gets_a_new_python(pidexd):
    done = pidexd.cli("--version", environment={"PYTHONPROFILEIMPORTTIME": "1"})

    assert "import time:" in done.stderr
