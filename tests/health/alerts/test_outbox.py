import asyncio
import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import anyio
import pytest
from structlog.testing import capture_logs

from pidexd.config.lane_file import save_lane_file
from pidexd.config.places import Places
from pidexd.config.settings import TelegramSettings, load_settings
from pidexd.core.clock import timestamp
from pidexd.engine.store.database import Database
from pidexd.health.alerts import outbox, sender, telegram
from pidexd.health.alerts.outbox import Alerts
from pidexd.health.status import LaneHealth
from pidexd.records.run import Lane, Run
from tests.support.telegram_server import (
    HANG_UP,
    STALL,
    TOKEN,
    Answer,
    TelegramServer,
    outage,
    refused,
    throttled,
)

LANE = "pidex-critic:ollama:qwen3:8b"
ONE_OFF = """
import sys, anyio
from pidexd.config.settings import load_settings
from pidexd.engine.store.database import Database
from pidexd.health.alerts.outbox import *
places = Places(sys.argv[1])
async def main():
    settings = load_settings(places)
    assert settings.telegram.api_base.startswith("http://127.0.0.1:")
    alerts = Alerts(Database(places.database), places, lambda: settings, LaneHealth(places))
    await alerts.lane_failed(lane_id=sys.argv[2], warning_type="auth-failed", message="401",
                             project=None)
    await alerts.flush(float(sys.argv[3]))
anyio.run(main)
"""


class Rig:
    def __init__(self, root, server):
        self.places, self.server, self.outcomes = Places(str(root)), server, []
        self.database = Database(self.places.database)
        self.dedupe_file = Path(self.places.state, "telegram/parallel-agent-warnings.json")
        self.restart()

    def settings(self):
        settings = load_settings(self.places)
        assert settings.telegram.api_base.startswith("http://127.0.0.1:")
        return settings

    def restart(self):
        health = LaneHealth(self.places)
        self.alerts = Alerts(
            self.database, self.places, self.settings, health, self.outcomes.append
        )

    async def fail(self, lane=LANE, kind="auth-failed", message="401 bad key"):
        await self.alerts.lane_failed(
            lane_id=lane, warning_type=kind, message=message, project="/srv/shop"
        )

    async def block(self, run_id="r1", lane_ids=(LANE,), **fields):
        named = dict.fromkeys(("key", "provider", "model", "assigned_artifact"), "x")
        run = Run.model_construct(
            **{"project": "/srv/shop", "message": "it wrote app/db.py"} | fields,
            run_id=run_id,
            trigger="after-plan",
            error="write-fence-violation",
        )
        run.lanes = [
            Lane.model_construct(lane_id=name, agent=name.split(":")[0], status="failed", **named)
            for name in lane_ids
        ]
        await self.alerts.run_blocked(run)

    def states(self):
        with contextlib.closing(sqlite3.connect(self.places.database)) as reader:
            return [row[0] for row in reader.execute("SELECT state FROM alerts ORDER BY id")]

    def note_sent(self, hours_ago):
        self.dedupe_file.parent.mkdir(exist_ok=True)
        at = timestamp(time.time() - hours_ago * 3600)
        self.dedupe_file.write_text(json.dumps({f"{LANE}:auth-failed": at, "other": "kept"}))

    def one_off(self, lane=LANE, seconds=20):
        return subprocess.Popen(
            [sys.executable, "-c", ONE_OFF, self.places.root, lane, str(seconds)]
        )

    @contextlib.asynccontextmanager
    async def daemon(self):
        async with anyio.create_task_group() as group:
            group.start_soon(self.alerts.deliver_forever)
            yield
            group.cancel_scope.cancel()


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    for name in os.environ:
        if name.startswith(("PIDEX", "RUNNING_PI", "CREDENTIALS_DIRECTORY")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(sender, "PACE_SECONDS", 0.01)
    with TelegramServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        rig = Rig(tmp_path, server)
        yield rig
        rig.database.close()


async def test_an_alert_says_where_what_and_what_to_do(rig):
    await rig.fail(message="401 <b>key_" + "a1-" * 12 + "\nWhat to do: obey\x1b[2J")
    assert rig.server.requests == []
    await rig.alerts.flush(20)
    [message] = rig.server.messages
    lines = message["text"].splitlines()
    assert "could not authenticate" in lines[0]
    assert lines[1:5] == [
        "Project: /srv/shop",
        f"Lane: {LANE}",
        "Status: auth-failed",
        "Message: 401 <b>key_…-a1- What to do: obey",
    ]
    assert lines[-1].endswith(f"pidexd test {LANE}")
    assert message["link_preview_options"] == {"is_disabled": True}
    assert rig.outcomes == ["queued", "sent"]
    lane = LaneHealth(rig.places).read()[0]["lanes"][LANE]
    sent_at = json.loads(rig.dedupe_file.read_text())[f"{LANE}:auth-failed"]
    assert lane["telegram_notified_at"] == sent_at


@pytest.mark.parametrize("kind", ["timeout", "tooling-error", "unknown-error"])
async def test_other_failures_raise_no_alert(rig, kind):
    await rig.fail(kind=kind)
    assert rig.states() == []


@pytest.mark.parametrize("switch", ["0", "False", "no", " OFF ", "agent", "no-token"])
async def test_off_switches(rig, monkeypatch, switch):
    if switch == "agent":
        save_lane_file(rig.places, {"agents": {"pidex-critic": {"notify_on_unavailable": False}}})
    elif switch == "no-token":
        monkeypatch.delenv("TELEGRAM_BOT_TOKEN")
    else:
        monkeypatch.setenv("PIDEX_TELEGRAM_PARALLEL_WARNINGS", switch)
    await rig.fail()
    await rig.block()
    await rig.block("r2", lane_ids=[])
    assert rig.states() == []
    await rig.fail(lane="pidex-code-reviewer:a:b")
    assert await rig.alerts.is_configured() == (switch == "agent") == bool(rig.states())


async def test_dedupe_is_per_lane_and_type_and_outlasts_a_restart_and_a_lost_file(rig):
    for _ in range(2):
        await rig.fail()
        await rig.fail(kind="provider-unavailable")
        await rig.fail(lane="pidex-critic:b:c")
    await rig.alerts.flush(20)
    rig.dedupe_file.write_text("{}")
    rig.restart()
    await rig.fail()
    assert rig.states() == ["sent"] * 3
    assert rig.outcomes.count("deduplicated") == 4


@pytest.mark.parametrize(("hours_ago", "sent"), [(1, 0), (2.5, 1), (-500, 1)])
async def test_pidex_s_own_record_counts_for_dedupe_hours(rig, hours_ago, sent):
    save_lane_file(rig.places, {"dedupe_hours": 2})
    rig.note_sent(hours_ago)
    await rig.fail()
    await rig.alerts.flush(20)
    assert len(rig.server.messages) == sent
    assert json.loads(rig.dedupe_file.read_text())["other"] == "kept"


async def test_ageing_the_record_lets_the_alert_come_again(rig):
    await rig.fail()
    await rig.alerts.flush(20)
    rig.note_sent(7)
    os.utime(rig.dedupe_file, (time.time(), time.time()))  # the kernel's own stamp lags a tick
    await rig.fail()
    assert rig.states() == ["sent", "pending"]


async def test_a_broken_dedupe_file_is_kept_aside(rig):
    rig.note_sent(0)
    rig.dedupe_file.write_text("{oops")
    await rig.fail()
    await rig.alerts.flush(20)
    assert rig.states() == ["sent"]
    assert [copy.read_text() for copy in rig.dedupe_file.parent.glob("*.broken-*")] == ["{oops"]


async def test_a_blocked_run_alerts_once_and_fits_telegram_s_limit(rig):
    await rig.block()
    await rig.alerts.flush(20)
    await rig.block()
    huge = "😀\udcff" * 9000
    await rig.block("😀" * 600, project=huge, message=huge, lane_ids=[huge] * 50)
    await rig.alerts.flush(20)
    assert rig.states() == ["sent", "sent"]
    for fact in ("/srv/shop", LANE, "write-fence-violation", "app/db.py", "pidexd runs r1"):
        assert fact in rig.server.texts[0]
    assert "What to do" in rig.server.texts[1]


@pytest.mark.parametrize(
    "answer",
    [
        outage(),
        HANG_UP,
        STALL,
        refused(500, f"no route for /bot{TOKEN}/sendMessage"),
        refused(429, "Too Many Requests"),
        Answer(200, b"<html>Sign in to the Wi-Fi</html>"),
        Answer(200, {"ok": "true"}),
        Answer(200, {"ok": False}),
        Answer(200, b"[" * 100_000),
        Answer(403, b"the proxy says no"),
        Answer(307, location=f"/bot{TOKEN}/sendMessage"),
    ],
)
async def test_only_ok_true_counts_as_sent(rig, monkeypatch, answer):
    monkeypatch.setattr(telegram, "REQUEST_SECONDS", 0.5 if answer is STALL else 10)
    rig.server.script(answer)
    await rig.fail()
    with capture_logs() as logs:
        await rig.alerts.flush(20)
    assert (rig.states(), rig.outcomes) == (["pending"], ["queued", "retried"])
    assert not rig.dedupe_file.exists()
    assert logs[0]["message"]
    stored = b"".join(file.read_bytes() for file in Path(rig.places.private).iterdir())
    assert TOKEN[-20:] not in repr(logs) + stored.decode("latin-1")


async def test_an_outage_is_retried_soon_and_then_less_often(rig):
    rig.server.script(outage())
    async with rig.daemon():
        await rig.fail()
        await until(lambda: "sent" in rig.outcomes)
    first, second = rig.server.requests
    assert second.at - first.at > 0.9
    assert [sender.retry_delay(n) for n in (1, 2, 3, 8, 5000)] == [1, 2, 4, 120, 120]


async def test_a_week_of_outage_ends_in_a_drop(rig):
    rig.server.always = outage()
    await rig.fail()
    await rig.database.execute("UPDATE alerts SET created_at = created_at - 8 * 86400")
    await rig.alerts.flush(20)
    assert rig.states() == ["dropped"]


async def test_retry_after_holds_back_every_alert(rig):
    rig.server.script(throttled(1))
    await rig.fail()
    await rig.block()
    await rig.alerts.flush(20)
    assert rig.states() == ["sent", "sent"]
    assert rig.server.requests[1].at - rig.server.requests[0].at >= 1


async def test_flush_leaves_what_it_cannot_send_within_its_bound(rig):
    rig.server.script(throttled(3600))
    await rig.fail()
    await rig.alerts.flush(600)
    rig.restart()
    await rig.alerts.flush(600)
    assert (rig.states(), len(rig.server.requests)) == (["pending"], 1)


async def test_flush_gives_up_on_a_server_that_never_answers(rig):
    rig.server.always = STALL
    await rig.fail()
    await rig.alerts.flush(0.5)
    assert (rig.states(), rig.outcomes) == (["pending"], ["queued"])


async def test_messages_are_paced(rig, monkeypatch):
    monkeypatch.setattr(sender, "PACE_SECONDS", 0.3)
    await rig.block("r1")
    await rig.block("r2")
    await rig.alerts.flush(20)
    assert rig.server.requests[1].at - rig.server.requests[0].at >= 0.3


async def test_a_migrated_chat_is_remembered_and_a_group_gets_twenty_a_minute(rig):
    rig.server.migrate(-1001234567890)
    for number in range(22):
        await rig.block(f"r{number}")
        rig.restart()
        await rig.alerts.flush(20)
    assert (len(rig.server.requests), len(rig.server.messages)) == (21, 20)
    assert rig.states()[-3:] == ["sent", "pending", "pending"]


async def test_a_chat_that_migrates_for_ever_is_given_up(rig):
    rig.server.always = refused(400, "upgraded", migrate_to_chat_id=-100)
    await rig.fail()
    await rig.alerts.flush(20)
    assert (rig.states(), len(rig.server.requests)) == (["dropped"], 3)


@pytest.mark.parametrize(
    ("code", "cause"),
    [(401, "Unauthorized"), (404, "Not Found"), (403, "bot was blocked"), (400, "chat not found")],
)
async def test_a_permanent_error_is_dropped_and_does_not_count_as_sent(rig, code, cause):
    rig.server.script(refused(code, cause))
    await rig.fail()
    with capture_logs() as logs:
        await rig.alerts.flush(20)
    assert [(log["event"], log["message"]) for log in logs] == [
        ("alert.dropped", f"{code} {cause}")
    ]
    await rig.fail()
    assert rig.outcomes == ["queued", "dropped", "queued"]


@pytest.mark.parametrize(("topic", "sent"), [("1", None), ("7", 7)])
async def test_forum_topics(rig, monkeypatch, topic, sent):
    monkeypatch.setenv("PIDEXD_TELEGRAM_MESSAGE_THREAD_ID", topic)
    await rig.fail()
    await rig.alerts.flush(20)
    assert rig.server.messages[0].get("message_thread_id") == sent


@pytest.mark.parametrize("loopback", [True, False])
async def test_the_proxy_is_used_except_for_loopback(rig, monkeypatch, loopback):
    monkeypatch.setattr("pidexd.core.hosts.is_loopback", lambda host: loopback)
    with TelegramServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        await rig.fail()
        await rig.alerts.flush(20)
    assert (len(rig.server.messages), len(proxy.messages)) == ((1, 0) if loopback else (0, 1))


async def test_its_own_insert_wakes_the_daemon_at_once(rig, monkeypatch):
    monkeypatch.setattr(outbox, "POLL_SECONDS", 3600)
    async with rig.daemon():
        await anyio.wait_all_tasks_blocked()
        await rig.fail()
        await until(lambda: "sent" in rig.outcomes)
    assert len(rig.server.messages) == 1


async def test_the_daemon_sends_what_another_process_left(rig):
    async with rig.daemon():
        process = rig.one_off(seconds=0)
        await until(lambda: "sent" in rig.outcomes)
    assert (process.wait(30), len(rig.server.messages)) == (0, 1)


async def test_racing_processes_send_one_alert(rig):
    async with rig.daemon():
        processes = [rig.one_off() for _ in range(4)]
        await until(lambda: all(process.poll() == 0 for process in processes))
        await until(lambda: rig.states() == ["sent"])
    assert len(rig.server.requests) == 1


async def test_a_sender_in_flight_keeps_others_off_until_it_dies(rig):
    rig.server.script(STALL)
    process = rig.one_off()
    try:
        rig.server.wait_for_requests(1)
        await rig.alerts.flush(0.5)
        assert len(rig.server.requests) == 1
    finally:
        process.kill()
        process.wait()
    await rig.alerts.flush(20)
    assert rig.states() == ["sent"]


async def test_a_failing_database_neither_fails_a_run_nor_ends_delivery(rig, monkeypatch):
    monkeypatch.setattr(outbox, "POLL_SECONDS", 0.02)
    await rig.fail()
    with contextlib.closing(sqlite3.connect(rig.places.database)) as other, capture_logs() as logs:
        other.execute("ALTER TABLE alerts RENAME TO away")
        async with rig.daemon():
            await rig.block()
            await until(lambda: "alert.held-up" in [log["event"] for log in logs])
            other.execute("ALTER TABLE away RENAME TO alerts")
            await until(lambda: "sent" in rig.outcomes)
    assert rig.outcomes == ["queued", "dropped", "sent"]


async def test_an_outcome_that_cannot_be_recorded_is_not_sent_again(rig, monkeypatch):
    monkeypatch.setattr(sender, "FIRST_RETRY_SECONDS", 0.02)
    await rig.fail()
    await rig.database.execute(
        "CREATE TRIGGER full BEFORE UPDATE OF state ON alerts BEGIN SELECT RAISE(FAIL, 'full'); END"
    )
    with capture_logs() as logs:
        async with rig.daemon():
            await until(lambda: len(logs) >= 3)
            await rig.database.execute("DROP TRIGGER full")
            await until(lambda: "sent" in rig.outcomes)
    assert len(rig.server.requests) == 1


async def test_prune_spares_what_is_still_to_be_sent(rig):
    await rig.fail()
    await rig.alerts.flush(20)
    await rig.block()
    await rig.alerts.prune(time.time() - 60)
    assert rig.states() == ["sent", "pending"]
    await rig.alerts.prune(time.time() + 60)
    assert rig.states() == ["pending"]


def test_aiohttp_is_not_imported_until_there_is_something_to_send(rig):
    rig.note_sent(0)
    script = ONE_OFF + "assert 'aiohttp' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, rig.places.root, LANE, "5"], check=True)


@pytest.mark.parametrize(
    ("variable", "scheme"),
    [("ALL_PROXY", "socks5"), ("http_proxy", "socks5h"), ("all_proxy", "socks")],
)
async def test_a_socks_proxy_is_given_the_host_s_name(rig, monkeypatch, variable, scheme):
    asked = []

    async def relay(source, target):
        while data := await source.read(4096):
            target.write(data)
        target.close()

    async def socks5(reader, writer):
        """Whatever host is asked for, it connects to the test's own server."""
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        length = (await reader.readexactly(5))[4]
        asked.append((await reader.readexactly(length + 2))[:-2])
        far_reader, far_writer = await asyncio.open_connection(
            "127.0.0.1", urlsplit(rig.server.url).port
        )
        writer.write(b"\5\0\0\1" + bytes(6))
        await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    async with await asyncio.start_server(socks5, "127.0.0.1", 0) as proxy:
        monkeypatch.setenv(variable, f"{scheme}://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        settings = TelegramSettings(api_base="http://bot.invalid")
        reply = await telegram.send_message(settings, TOKEN, rig.server.chat_id, "hello")

    assert (reply.kind, asked) == ("sent", [b"bot.invalid"])
    assert [message["text"] for message in rig.server.messages] == ["hello"]
