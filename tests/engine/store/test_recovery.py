"""A database that is deleted or replaced while it is open."""

import contextlib
import shutil
from pathlib import Path

import pytest

from pidexd.engine.store.database import Database, StateLostError
from tests.support.installation import APPROVE
from tests.support.waiting import until


async def facts(path):
    with contextlib.closing(Database(str(path))) as database:
        return {row["key"] for row in await database.query("SELECT key FROM facts")}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "private/pidexd.db"


@pytest.fixture
async def database(path):
    with contextlib.closing(Database(str(path), restores=True)) as opened:
        await opened.set_fact("before", "")
        yield opened


@pytest.mark.parametrize("endings", [("",), ("-wal",), ("-shm",), ("", "-wal", "-shm")])
async def test_deleted_files_are_written_again_with_nothing_lost(database, path, endings):
    for ending in endings:
        Path(f"{path}{ending}").unlink()

    await database.set_fact("after", "")

    assert await facts(path) == {"before", "after"}


async def test_a_file_that_was_put_in_its_place_is_kept_aside(database, path, tmp_path):
    with contextlib.closing(Database(str(tmp_path / "backup.db"))) as backup:
        await backup.set_fact("old", "")
    (tmp_path / "backup.db").replace(path)

    await database.verify()

    [aside] = path.parent.glob("*.replaced-*Z")
    assert (await facts(path), await facts(aside)) == ({"before"}, {"old"})


async def test_a_one_off_process_refuses_to_write_to_a_lost_file(path):
    with contextlib.closing(Database(str(path))) as database:
        path.unlink()
        with pytest.raises(StateLostError, match="was deleted or replaced"):
            await database.set_fact("lost", "")


@pytest.mark.slow
def test_a_running_review_outlives_its_database_and_a_crash(pidexd, project):
    pidexd.lanes(a=pidexd.held_until("go") + APPROVE)
    run = pidexd.until_holding(pidexd.start().submit(project))

    for file in pidexd.private.glob("pidexd.db*"):
        file.unlink()
    until(lambda: "database.restored" in [event["event"] for event in pidexd.log()], "the loss")
    pidexd.stop(9)
    pidexd.release("go")

    assert pidexd.start().wait(run)["reviewed"]


@pytest.mark.slow
def test_a_daemon_whose_folder_is_deleted_refuses_runs_and_stops(pidexd, project):
    pidexd.lanes(a=APPROVE)
    pidexd.start()

    shutil.rmtree(pidexd.private)

    with contextlib.suppress(OSError):
        body = {"project": str(project), "trigger": "after-plan"}
        assert pidexd.http("POST", "/v1/runs", body)[0] == 429
    assert pidexd.process.wait(60) == 1
    assert "was deleted or replaced while it was in use" in pidexd.output.read_text()
