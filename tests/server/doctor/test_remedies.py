"""The remedy that doctor gives, with a folder standing in for the kernel's switches."""

import os

import pytest

from pidexd.execution.fence import kernel
from pidexd.execution.fence.landlock import LandlockFence
from pidexd.server.doctor import remedies


@pytest.mark.parametrize(
    ("switch", "value", "remedy"),
    [
        ("kernel/apparmor_restrict_unprivileged_userns", 1, f"{remedies.APPARMOR_PROFILE} /etc/"),
        ("kernel/unprivileged_userns_clone", 0, "sysctl -w kernel.unprivileged_userns_clone=1"),
        ("user/max_user_namespaces", 0, "sysctl -w user.max_user_namespaces="),
    ],
)
def test_each_switch_that_stops_the_overlay_is_named(tmp_path, monkeypatch, switch, value, remedy):
    monkeypatch.setattr(remedies, "_SYSCTL", tmp_path)
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    assert remedy not in remedies.overlay_remedy("bwrap: setting up uid map: Permission denied")
    (tmp_path / switch).parent.mkdir()
    (tmp_path / switch).write_text(f"{value}\n")

    assert remedy in remedies.overlay_remedy("bwrap: setting up uid map: Permission denied")


def test_an_older_landlock_is_not_called_sound(monkeypatch):
    monkeypatch.setattr(kernel, "landlock_version", lambda: 4)

    assert (
        "at ABI 4 it can still signal your other processes and connect" in LandlockFence().meaning
    )
