import json
import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pidexd.config.lane_file import save_lane_file
from pidexd.core.errors import StorageError, UsageError
from pidexd.health import shared_file
from pidexd.health.classify import AUTH, TIMEOUT, USAGE
from pidexd.health.status import LaneHealth

LANE = "pidex-critic:ollama:library/qwen3:8b"


class Rig:
    def __init__(self, places):
        self.now, self.notices, self.file = 1_800_000_000.0, [], Path(places.status_file)
        self.health = LaneHealth(places, on_broken=self.notices.append, clock=lambda: self.now)

    def fail(self, message="429 rate limit", kind=USAGE, cool=True):
        self.now += 0.5
        self.health.record_failure(LANE, message, kind, cool=cool, login="one")

    def admit(self, login="one", **options):
        return self.health.admit(LANE, login, trial_seconds=600, **options)

    def status(self):
        return json.loads(self.file.read_text())

    def write(self, text):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_text(text)

    def pidex_sets(self, **fields):
        status = self.status()
        status["lanes"][LANE].update(fields)
        self.write(json.dumps(status))


@pytest.fixture
def rig(places):
    return Rig(places)


def test_a_warning_is_stored_in_pidex_s_shape(rig, places):
    models = [{"provider": "ollama", "model": "library/qwen3:8b"}]
    agents = {"pidex-critic": {"enabled": True, "provider_models": models}}
    save_lane_file(places, {"enabled": True, "agents": agents})
    rig.fail("bad key abcd0123456789012345678wxyz", AUTH, cool=False)
    at, message = "2027-01-15T08:00:00.500Z", "bad key abcd…wxyz"
    assert rig.status() == {
        "schema_version": 1,
        "enabled": True,
        "updated_at": at,
        "lanes": {
            LANE: {
                "configured": True,
                "enabled": True,
                "agent": "pidex-critic",
                "provider": "ollama",
                "model": "library/qwen3:8b",
                "trigger": "after-plan",
                "warning_active": True,
                "warning_type": AUTH,
                "last_status": AUTH,
                "last_message": message,
                "last_attempt_at": at,
                "last_failure_at": at,
            }
        },
        "warnings": [{"lane": LANE, "type": AUTH, "message": message, "last_seen": at}],
    }


@pytest.mark.parametrize(
    ("method", "status"), [("record_success", "success"), ("clear", "cleared")]
)
def test_one_warning_a_type_newest_last_until_the_lane_recovers(rig, method, status):
    rig.health.record_failure("a:no-model:", "other", AUTH, cool=False)
    for message, kind in [("1", USAGE), ("2", TIMEOUT), ("3", USAGE)]:
        rig.fail(message, kind)
    assert [warning["message"] for warning in rig.status()["warnings"]] == ["other", "2", "3"]
    getattr(rig.health, method)(LANE)
    lane = rig.status()["lanes"][LANE]
    assert (lane["last_status"], lane["warning_active"]) == (status, False)
    assert lane["warning_type"] is None
    assert not [field for field in lane if field.startswith("cooldown")]
    assert [warning["message"] for warning in rig.status()["warnings"]] == ["other"]


@pytest.mark.parametrize(("lane", "kind"), [("nonsense", AUTH), (LANE, "bored")])
def test_a_malformed_lane_or_type_is_refused(rig, lane, kind):
    with pytest.raises(UsageError, match=r"nonsense|bored"):
        rig.health.record_failure(lane, "x", kind, cool=False)
    assert not rig.file.exists()


FORTY_WRITERS = """
import multiprocessing, sys, filelock, pidexd.health.cooldown
from pidexd.health.status import LaneHealth, Places

def write(number):
    together.wait()
    LaneHealth(Places(sys.argv[1])).record_failure(f"a:b:{number}", "x", "timeout", cool=False)

forking = multiprocessing.get_context("fork")
together = forking.Barrier(40)
writers = [forking.Process(target=write, args=[number]) for number in range(40)]
for writer in writers:
    writer.start()
for writer in writers:
    writer.join()
assert [writer.exitcode for writer in writers] == [0] * 40
"""


def test_forty_processes_at_once_keep_all_forty_warnings(rig, places):
    subprocess.run([sys.executable, "-c", FORTY_WRITERS, places.root], check=True)
    assert len(rig.status()["warnings"]) == len(rig.status()["lanes"]) == 40


def test_unknown_fields_are_kept(rig):
    rig.write(json.dumps({"x": 1, "lanes": {LANE: {"y": 2}, "z": 3}, "warnings": ["odd"]}))
    rig.fail()
    rig.health.clear(LANE)
    status = rig.status()
    assert (status["x"], status["lanes"][LANE]["y"], status["lanes"]["z"]) == (1, 2, 3)
    assert status["warnings"] == ["odd"]


@pytest.mark.parametrize("text", ['{"lanes": {\n"a', "", "[]", '{"lanes": []}', '{"warnings": 1}'])
def test_a_broken_file_is_kept_aside_by_a_write_and_left_by_a_read(rig, text):
    rig.write(text)
    assert rig.admit() is None
    assert os.listdir(rig.file.parent) == ["status.json"]
    rig.fail()
    [copy] = rig.file.parent.glob("status.json.broken-*")
    assert copy.read_text() == text
    assert str(copy) in rig.notices[0]
    assert list(rig.status()["lanes"]) == [LANE]


def test_a_file_that_pidex_is_half_way_through_is_not_broken(rig, monkeypatch):
    rig.write('{"x"')
    monkeypatch.setattr(shared_file, "_FRESH_SECONDS", 3600)
    monkeypatch.setattr(shared_file.time, "sleep", lambda _: rig.write('{"x": 1}'))
    rig.fail()
    assert (rig.status()["x"], rig.notices) == (1, [])


def test_a_write_by_pidex_during_an_update_is_kept(rig, places):
    def change(content):
        if "theirs" not in content:
            rig.write('{"theirs": 1}')
        content["ours"] = 2

    shared_file.SharedFile(places, places.status_file, {}, print).update(change)
    assert rig.status() == {"theirs": 1, "ours": 2}


def test_a_write_that_does_not_fit_leaves_the_file_whole(rig):
    rig.fail()
    before, limits = rig.file.read_text(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(StorageError, match=r"status\.json"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            rig.health.clear(LANE)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert rig.file.read_text() == before


def test_a_healthy_lane_is_admitted_without_a_write(rig, places):
    assert rig.admit() is None
    rig.health.release_trial(LANE)
    assert not os.path.exists(places.state)


def test_the_cooldown_comes_from_the_whole_message(rig):
    rig.fail("limit " * 200 + "resets at 2027-01-15T09:00:00.000Z")
    assert len(rig.status()["lanes"][LANE]["last_message"]) == 500
    assert rig.admit().startswith(f"cooling down until 2027-01-15T09:00:00.000Z after {USAGE}")


def test_a_warning_by_hand_neither_starts_nor_ends_a_cooldown(rig):
    rig.fail(cool=False)
    assert rig.admit() is rig.admit() is None
    rig.fail()
    rig.fail("note", AUTH, cool=False)
    rig.fail("a run that was already under way", TIMEOUT)
    assert "429 rate limit" in rig.admit()


def test_a_changed_login_ends_the_cooldown(rig):
    rig.fail()
    assert rig.admit("two", claim=False) is None
    assert rig.admit() is not None
    assert rig.admit("two") is rig.admit("two") is None
    assert "cooldown_until" not in rig.status()["lanes"][LANE]


def test_pidex_s_clear_ends_the_cooldown_and_its_warn_does_not_revive_it(rig):
    rig.fail()
    rig.pidex_sets(warning_active=False)
    assert rig.admit() is None
    rig.pidex_sets(warning_active=True, last_failure_at="2027-01-15T08:00:09.000Z")
    assert rig.admit() is None


def test_exactly_one_trial_follows_a_cooldown(rig):
    rig.fail()
    rig.now += 61
    assert rig.admit(claim=False) is None
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: rig.admit(), range(16)))
    assert answers.count(None) == 1
    assert "trial run" in rig.admit(claim=False)


@pytest.mark.parametrize(
    ("end", "admitted"),
    [
        (lambda rig: rig.health.record_success(LANE), [True, True]),
        (lambda rig: rig.fail("slow", TIMEOUT), [True, True]),
        (lambda rig: rig.fail(), [False, False]),
        (lambda rig: rig.health.release_trial(LANE), [True, False]),
        (lambda rig: setattr(rig, "now", rig.now + 601), [True, False]),
    ],
)
def test_what_follows_a_trial(rig, end, admitted):
    rig.fail()
    rig.now += 61
    assert rig.admit() is None
    end(rig)
    assert [rig.admit() is None, rig.admit() is None] == admitted


def test_a_cooldown_from_a_clock_that_was_ahead_has_lapsed(rig):
    rig.fail()
    assert rig.admit()

    rig.now -= 365 * 86400

    assert rig.admit() is None
    assert "trial" in rig.admit()
    rig.now -= 365 * 86400
    assert rig.admit() is None


def test_a_small_correction_of_the_clock_does_not_lengthen_a_cooldown(rig, monkeypatch):
    monkeypatch.setattr("pidexd.health.status.uptime", lambda: ("boot", 100.0))
    rig.fail()
    rig.now += 1

    monkeypatch.setattr("pidexd.health.status.uptime", lambda: ("another boot", 161.0))
    assert rig.admit(claim=False)
    monkeypatch.setattr("pidexd.health.status.uptime", lambda: ("boot", 159.0))
    assert rig.admit(claim=False)
    monkeypatch.setattr("pidexd.health.status.uptime", lambda: ("boot", 161.0))
    assert rig.admit(claim=False) is None


def test_a_new_login_ends_a_cooldown_before_any_run(rig):
    rig.fail("401", AUTH)

    rig.health.end_cooldowns_of_old_logins(lambda lane: "one")
    assert "cooldown_until" in rig.status()["lanes"][LANE]
    rig.health.end_cooldowns_of_old_logins(lambda lane: "two")
    assert "cooldown_until" not in rig.status()["lanes"][LANE]


def test_a_pipe_in_place_of_the_file_is_kept_aside_and_never_opened(rig):
    rig.file.parent.mkdir(parents=True)
    os.mkfifo(rig.file)

    assert "is a pipe" in rig.health.read()[1]
    assert rig.admit() is None
    rig.fail()

    assert rig.admit()
    assert Path(rig.notices[0].rpartition(" as ")[2]).is_fifo()
