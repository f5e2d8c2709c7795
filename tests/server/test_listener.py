"""One daemon to a state, and a socket that is its owner's alone."""

import json
import os
import signal
import stat

import pytest

from pidexd.core.errors import PidexdError
from pidexd.core.unix_socket import open_socket
from pidexd.server.listener import own_socket
from tests.support.installation import APPROVE, Installation


def test_a_second_daemon_is_refused_and_leaves_the_first_alone(pidexd):
    pidexd.start()
    inode = pidexd.socket.stat().st_ino
    other = pidexd.folder / "other"

    for variables in ({}, {"PIDEXD_SOCKET": str(other)}):
        done = pidexd.cli("serve", environment=variables)
        assert done.returncode == 1
        assert f"(pid {pidexd.process.pid}) is already running on {pidexd.state}" in done.stderr
    assert not other.exists()

    done = pidexd.cli("serve", "--root", other, environment={"PIDEXD_SOCKET": str(pidexd.socket)})
    assert (done.returncode, "already listening" in done.stderr) == (1, True)
    assert not list(other.glob("**/*.db"))

    assert pidexd.socket.stat().st_ino == inode
    assert pidexd.ok("GET", "/v1/health")["pid"] == pidexd.process.pid


def test_a_killed_daemons_socket_stops_nobody(pidexd):
    pidexd.start().stop(signal.SIGKILL)
    assert pidexd.socket.is_socket()
    assert json.loads(pidexd.cli("eligible").stdout)["ok"]
    assert pidexd.start().stop() == 0
    assert not pidexd.socket.exists()


def test_a_root_far_deeper_than_an_address(tmp_path, project):
    deep = Installation(tmp_path / ("d" * 150) / ("é" * 100))
    try:
        deep.lanes(a=APPROVE)
        run = json.loads(deep.start().cli("review", project, "--json").stdout)
        assert (run["gate"], run["reviewed"]) == ("continue", True)
        assert deep.socket.is_socket()
        assert "already running" in deep.cli("serve").stderr
    finally:
        deep.close()
    assert not deep.socket.exists()


@pytest.mark.parametrize("length", [107, 108, 109])
def test_paths_at_the_limit(tmp_path, monkeypatch, length):
    monkeypatch.chdir(tmp_path)
    path = "d" * (length - 2) + "/s"
    with own_socket(path):
        open_socket(path).close()
        assert os.listdir(os.path.dirname(path)) == ["s"]


def test_the_socket_is_private_whatever_the_umask(tmp_path):
    path = tmp_path / "new/s"
    before = os.umask(0)
    try:
        with own_socket(str(path)):
            modes = [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)]
    finally:
        os.umask(before)
    assert modes == [0o600, 0o700]


@pytest.mark.parametrize("through_a_link", [False, True])
def test_a_file_in_the_way_is_kept(tmp_path, through_a_link):
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "link").symlink_to("notes")
    path = tmp_path / ("link" if through_a_link else "notes")
    with pytest.raises(PidexdError, match="no socket is in the way"), own_socket(str(path)):
        pass
    assert path.read_text() == "mine"


def test_the_link_that_a_socket_unit_left_before_a_reboot_is_replaced(tmp_path):
    (tmp_path / "s").symlink_to(tmp_path / "run/gone.sock")
    with own_socket(str(tmp_path / "s")):
        assert (tmp_path / "s").is_socket()


def test_a_successors_socket_is_not_removed(tmp_path):
    path = str(tmp_path / "s")
    with own_socket(path):
        os.unlink(path)
        successor = open_socket(path, listen=True)
    with successor:
        open_socket(path).close()
