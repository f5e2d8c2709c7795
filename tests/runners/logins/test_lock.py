"""Whose lock is whose. Each LoginLock stands for one lane's reaper."""

import os

import pytest

from pidexd.runners.logins.lock import LANE_UMASKS, LoginLock


@pytest.fixture
def login(tmp_path):
    (tmp_path / "auth.json").write_text("{}")
    return str(tmp_path / "auth.json")


def take(login, umask):
    os.mkdir(f"{login}.lock")
    os.chmod(f"{login}.lock", 0o777 & ~umask)


def is_held(login):
    return os.path.exists(f"{login}.lock")


@pytest.mark.parametrize("holder", range(len(LANE_UMASKS) - 1))
def test_a_lock_goes_with_its_maker_and_with_no_other_lane(login, holder):
    lanes = [LoginLock(login) for _ in LANE_UMASKS]
    maker, survivor = lanes.pop(holder), lanes.pop()
    take(login, maker.umask)

    for lane in lanes:
        lane.tidy()
    assert is_held(login)

    maker.tidy()
    assert not is_held(login)
    survivor.tidy()


def test_of_lanes_that_share_a_umask_the_last_clears_the_lock(login):
    *others, first, second = (LoginLock(login) for _ in range(len(LANE_UMASKS) + 1))
    take(login, first.umask)

    second.tidy()
    assert is_held(login)
    first.tidy()
    assert not is_held(login)
    for lane in others:
        lane.tidy()


@pytest.mark.parametrize("umask", [0o000, 0o002, 0o007, 0o022, 0o027, 0o077, LANE_UMASKS[0]])
def test_the_users_lock_stays_whatever_their_umask(login, umask):
    usual = os.umask(umask)
    try:
        os.mkdir(f"{login}.lock")
        LoginLock(login).tidy()
    finally:
        os.umask(usual)

    assert is_held(login)


def test_the_next_lane_clears_a_lock_whose_reaper_was_killed(login):
    take(login, LANE_UMASKS[0])

    lane = LoginLock(login)

    assert not is_held(login)
    lane.tidy()


def test_only_a_lanes_empty_folders_are_removed(login, tmp_path):
    lane = LoginLock(login)
    for name in ("sessions", "settings.json", "stray", "kept.md"):
        (tmp_path / name).mkdir()
    (tmp_path / "stray").chmod(0o777 & ~lane.umask)
    (tmp_path / "kept.md/notes").touch()
    (tmp_path / "trust.json").touch()

    lane.tidy()

    assert sorted(os.listdir(tmp_path)) == ["auth.json", "kept.md", "sessions", "trust.json"]
