import os

import pytest

from pidexd.config.places import Places


@pytest.fixture
def places(monkeypatch):
    def under(root=None, **variables):
        monkeypatch.setattr(os, "environ", {"HOME": "/home/u", **variables})
        found = Places(root)
        return found.config, found.state, found.socket

    return under


def test_without_any_variable_the_xdg_defaults_apply(places):
    state = "/home/u/.local/state/pidexd"
    assert places() == ("/home/u/.config/pidexd", state, f"{state}/parallel-agents/pidexd.sock")


def test_the_xdg_variables(places):
    found = places(XDG_CONFIG_HOME="/c/", XDG_STATE_HOME="/s", XDG_RUNTIME_DIR="/run/user/7/")
    assert found == ("/c/pidexd", "/s/pidexd", "/run/user/7/pidexd/pidexd.sock")


@pytest.mark.parametrize("value", ["", "relative", "~/x"])
def test_an_xdg_variable_that_is_not_absolute_is_ignored(places, value):
    assert places(XDG_CONFIG_HOME=value, XDG_STATE_HOME=value, XDG_RUNTIME_DIR=value) == places()


def test_a_root_holds_everything(places):
    expected = ("/r/config", "/r/state", "/r/state/parallel-agents/pidexd.sock")
    assert places("/r/", XDG_RUNTIME_DIR="/run", XDG_CONFIG_HOME="/c") == expected
    assert places(PIDEXD_ROOT="/r") == expected
    assert places("/r", PIDEXD_ROOT="/other") == expected


def test_a_root_may_be_relative_or_start_at_home(places, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert places("a/../b")[0] == f"{tmp_path}/b/config"
    assert places("~/pidex")[0] == "/home/u/pidex/config"


def test_the_state_variables_in_order(places):
    assert places("/r", PIDEX_STATE_DIR="/a", RUNNING_PI_STATE_DIR="/b") == (
        "/r/config",
        "/a",
        "/a/parallel-agents/pidexd.sock",
    )
    assert places("/r", PIDEX_STATE_DIR="", RUNNING_PI_STATE_DIR="/b")[1] == "/b"


def test_the_socket_variable_beats_all(places):
    assert places("/r", PIDEXD_SOCKET="~/s", XDG_RUNTIME_DIR="/run")[2] == "/home/u/s"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("agents/pidex-planner.md", b"", True),
        ("package.json", b'\xef\xbb\xbf{"name": "@scope/pidex"}', True),
        ("package.json", b'{"name": "pidexd"}', False),
        ("package.json", b"[1]", False),
        ("package.json", b"{", False),
    ],
)
def test_a_pidex_checkout_is_recognised(tmp_path, name, content, expected):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(content)
    assert Places(str(tmp_path)).is_pidex_checkout() is expected
