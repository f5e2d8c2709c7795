import contextlib
import shutil
import sqlite3

import pytest

from pidexd.core.errors import StorageError
from pidexd.engine.store.database import MIGRATIONS, Database


@pytest.fixture
def later_release(tmp_path):
    """Returns a function that adds a migration to a copy of today's."""
    folder = shutil.copytree(MIGRATIONS, tmp_path / "migrations")

    def with_migration(sql):
        (folder / "999_later.sql").write_text(sql)
        return folder

    return with_migration


@pytest.fixture
async def path(tmp_path):
    with contextlib.closing(Database(str(tmp_path / "pidexd.db"))) as database:
        await database.set_fact("kept", "yes")
    return str(tmp_path / "pidexd.db")


async def test_a_later_release_migrates_and_an_earlier_one_refuses_by_name(path, later_release):
    later = later_release("ALTER TABLE facts ADD COLUMN note TEXT;\n")
    with contextlib.closing(Database(path, migrations=later)) as database:
        assert [tuple(row) for row in await database.query("SELECT * FROM facts")] == [
            ("kept", "yes", None)
        ]
    version = len(list(later.glob("*.sql")))
    with pytest.raises(StorageError, match=f"pidexd.db has schema version {version}, from a newer"):
        Database(path)


async def test_a_migration_that_fails_leaves_nothing_half_done(path, later_release):
    with pytest.raises(StorageError, match="no such table: absent"):
        Database(path, migrations=later_release("DELETE FROM facts;\nDELETE FROM absent;\n"))
    with contextlib.closing(Database(path)) as database:
        assert await database.fact("kept") == "yes"


def test_a_damaged_file_is_named_and_left_as_it_is(tmp_path):
    (tmp_path / "pidexd.db").write_text("not a database " * 100)
    with pytest.raises(StorageError, match=r"pidexd\.db failed: file is not a database"):
        Database(str(tmp_path / "pidexd.db"))
    assert (tmp_path / "pidexd.db").read_text() == "not a database " * 100


async def test_a_write_waits_for_a_lock_only_so_long(path):
    with (
        contextlib.closing(Database(path)) as database,
        contextlib.closing(sqlite3.connect(path)) as other,
    ):
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match="is locked by another process"):
            await database.write(lambda connection: None, timeout=0.05)
        assert await database.fact("kept") == "yes"
