"""Probing the backends, and choosing one."""

import json
import os
import shutil

import pytest

from pidexd.execution.fence import kernel
from pidexd.execution.fence.choice import FenceChooser
from pidexd.source.base import WorkspaceError
from tests.support.installation import APPROVE
from tests.support.needs import need_fence

# What real ones print, and a stand-in that runs the command and fences nothing.
BROKEN = {
    "old": ("echo 'bwrap: Unknown option --as-pid-1' >&2; exit 1", "older than 0.6"),
    "blocked": ("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1", "AppArmor"),
    "silent": ("exit 0", "a trial command did not run"),
    "leaky": (
        'while [ "$1" != -- ]; do [ "$1" = --overlay ] && upper=$2; shift; done; shift\n'
        'echo done > "$upper/out/artifact"; "$@"; exit 0',
        "a trial write reached the workspace",
    ),
    "missing": (None, "not on PATH"),
}


def search_path(folder, bwrap):
    """A PATH with the usual tools, and this script for bubblewrap."""
    folder.mkdir()
    for name in ("git", "sh", "cat"):
        (folder / name).symlink_to(shutil.which(name))
    if bwrap:
        (folder / "bwrap").write_text(f"#!/bin/sh\n{bwrap}\n")
        (folder / "bwrap").chmod(0o755)
    return str(folder)


async def test_auto_takes_the_overlay_and_leaves_nothing_behind(tmp_path):
    need_fence("overlay")

    assert (await FenceChooser().choose("auto", tmp_path)).name == "overlay"
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("kind", BROKEN)
async def test_a_broken_bubblewrap_is_passed_over_or_named(tmp_path, monkeypatch, kind):
    need_fence("landlock")
    script, reason = BROKEN[kind]
    monkeypatch.setenv("PATH", search_path(tmp_path / "bin", script))
    fences = FenceChooser()

    assert (await fences.choose("auto", tmp_path)).name == "landlock"
    with pytest.raises(WorkspaceError, match=f"the overlay fence does not work here: .*{reason}"):
        await fences.choose("overlay", tmp_path)


@pytest.mark.parametrize(("version", "reason"), [(0, "no Landlock"), (2, "version 2")])
async def test_the_manifest_is_the_last_resort(tmp_path, monkeypatch, version, reason):
    monkeypatch.setenv("PATH", search_path(tmp_path / "bin", None))
    monkeypatch.setattr(kernel, "landlock_version", lambda: version)
    fences = FenceChooser()

    assert (await fences.choose("auto", tmp_path)).name == "manifest"
    with pytest.raises(WorkspaceError, match=reason):
        await fences.choose("landlock", tmp_path)


async def test_a_backend_that_was_mended_works_without_a_restart(tmp_path, monkeypatch):
    need_fence("overlay")
    fences = FenceChooser()
    with monkeypatch.context() as broken:
        broken.setenv("PATH", search_path(tmp_path / "bin", None))
        with pytest.raises(WorkspaceError):
            await fences.choose("overlay", tmp_path)

    assert (await fences.choose("overlay", tmp_path)).name == "overlay"


async def test_a_file_system_that_cannot_lie_under_an_overlay(tmp_path):
    need_fence("overlay")
    need_fence("landlock")
    fences, unfit = FenceChooser(), f"/proc/{os.getpid()}/attr"

    assert (await fences.choose("auto", tmp_path, unfit)).name == "landlock"
    assert (await fences.choose("auto", tmp_path, str(tmp_path))).name == "overlay"


def review(pidexd, project):
    done = pidexd.cli("review", project, "--json")
    return done.returncode, json.loads(done.stdout)


def test_a_workspace_with_a_mount_inside_gets_a_fence_that_shows_it(pidexd, project):
    need_fence("overlay")
    need_fence("landlock")
    volume, point = pidexd.folder / "volume", project.path / "node_modules/a b"
    point.mkdir(parents=True)
    volume.mkdir()
    (volume / "package").write_text("on the volume\n")
    pidexd.prefix = ["bwrap", "--dev-bind", "/", "/", "--bind", str(volume), str(point)]
    pidexd.lanes(reader=f"cat node_modules/*/package\n{APPROVE}")

    code, run = review(pidexd, project)
    assert (code, run["fence"]) == (0, "landlock")
    assert "on the volume" in pidexd.transcript(run, run["lanes"][0])

    pidexd.set(fence="overlay")
    code, run = review(pidexd, project)
    assert (code, run["error"]) == (4, "write-fence-manifest-failed")
    assert f"{point} is a mount point" in run["message"]


def test_a_named_backend_that_does_not_work_runs_no_lane(pidexd, project):
    pidexd.environment["PATH"] = search_path(pidexd.folder / "bin", BROKEN["old"][0])
    pidexd.set(fence="overlay")
    pidexd.lanes(stray=f"echo x > ran\n{APPROVE}")

    code, run = review(pidexd, project)

    assert (code, run["gate"], run["error"]) == (4, "blocked", "write-fence-manifest-failed")
    assert "older than 0.6" in run["message"]
    assert not (project.path / "ran").exists()


def test_a_fence_that_breaks_after_the_probe_runs_no_lane(pidexd, project, overlay):
    passing_on = f'exec {shutil.which("bwrap")} "$@"'
    pidexd.environment["PATH"] = search_path(pidexd.folder / "bin", passing_on)
    pidexd.lanes(lane=APPROVE)
    assert pidexd.start().review(project)["gate"] == "continue"
    (pidexd.folder / "bin/bwrap").write_text(f"#!/bin/sh\n{BROKEN['blocked'][0]}\n")

    run = pidexd.review(project)

    assert (run["gate"], run["error"]) == ("blocked", "write-fence-manifest-failed")
    assert "uid map" in run["message"]
