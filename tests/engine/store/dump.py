"""Have a real pidexd write the stored data that `test_released_versions` opens.

    python -m tests.engine.store.dump [CHECKOUT]

writes `version-N.sql` for the format of this checkout, or of the one that is named. Beside the
database's own tables, the dump has `files`, which holds the pins.
"""

import contextlib
import json
import os
import signal
import sqlite3
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from tests.batch.plans import agents, submit, task
from tests.support.installation import Installation, writes
from tests.support.project import BUGGY_LINE, FINDING, Project, routing

DUMPS = Path(__file__).parent
# These stand for the folders in which a dump is made or opened.
PROJECT, ROOT = "/srv/shop", "/srv/root"
_HEADER = "-- Written by `python -m tests.engine.store.dump`. Never change a released dump."
SUM = "echo $(($1 - $2))"
PROVEN = f"""\
### [high] add() subtracts
- file: calc.sh
- line: 1
- evidence: `{SUM}`
- proof:
  ```sh
  . ./calc.sh; test "$(add 2 2)" = 4
  ```
- patch:
  ```diff
  -add() {{ {SUM}; }}
  +add() {{ echo $(($1 + $2)); }}
  ```
"""
INVENTED = FINDING.replace(BUGGY_LINE, "os.system(command)").replace("query is built", "shell runs")
MENDED = "### [high] It wipes the disk\n- file: tidy.sh\n- line: 1\n- evidence: `rm -r $folder/`\n"


def shop(path):
    """The project of every dump. Its commit has the same id each time, since pins name it."""
    date = "2026-01-01T00:00:00Z"
    with mock.patch.dict(os.environ, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date):
        return Project.with_a_bug(path)


def add_calculator(project):
    project.write("calc.sh", f"add() {{ {SUM}; }}\n")


def _work(pidexd, project):
    """Three finished reviews and a dismissal, then a review and a batch that are cut short."""
    rejection = routing("REJECTED")
    pidexd.lanes(a=writes(FINDING + rejection), b="echo '402 Insufficient Balance' >&2; exit 1")
    first = pidexd.review(project, pipeline_id="p1", primary_artifact=project.primary())

    add_calculator(project)
    project.write("tidy.sh", "rm -r $folder/\n")
    pidexd.lanes(a=writes(PROVEN + INVENTED + MENDED + rejection))
    pidexd.review(project, pipeline_id="p2")
    (project.path / "tidy.sh").unlink()
    pidexd.lanes(a=writes(PROVEN + INVENTED + rejection))
    assert pidexd.review(project, pipeline_id="p2")["gone_findings"]
    (project.path / "calc.sh").unlink()

    words = ("dismiss", first["findings"][0]["fingerprint"], "--reason", "checked by the caller")
    assert pidexd.cli(*words, cwd=project.path).returncode == 0

    pidexd.lanes(a=pidexd.held_until("never"))
    agents(pidexd, a=pidexd.held_until("never"))
    pidexd.until_holding(pidexd.submit(project, idempotency_key="k1"))
    pidexd.until_holding(submit(pidexd, task("a", project)))


def _moved(text, folders):
    for old, new in folders.items():
        text = text.replace(str(old), str(new))
    return text


def _add_pins(database, pins):
    """A folder has no content, and a file that is text is stored as text."""
    database.execute("CREATE TABLE files (path TEXT NOT NULL, content)")
    for path in sorted(pins.rglob("*")):
        content = None
        if path.is_file():
            content = path.read_bytes()
            if content.isascii() and b"\0" not in content:
                content = content.decode()
        database.execute("INSERT INTO files VALUES (?, ?)", (str(path.relative_to(pins)), content))


def write_dump(checkout):
    with tempfile.TemporaryDirectory() as folder:
        pidexd, project = Installation(Path(folder)), shop(Path(folder, "shop"))
        pidexd.environment["PYTHONPATH"] = str(checkout)
        try:
            _work(pidexd.start(), project)
            pidexd.stop(signal.SIGKILL)
        finally:
            pidexd.close()
        with contextlib.closing(sqlite3.connect(pidexd.private / "pidexd.db")) as database:
            _add_pins(database, pidexd.private / "pins")
            [(version,)] = database.execute("PRAGMA user_version")
            lines = [_HEADER, *database.iterdump(), f"PRAGMA user_version = {version};\n"]
    path = DUMPS / f"version-{version}.sql"
    path.write_text(_moved("\n".join(lines), {project: PROJECT, pidexd.root: ROOT}))
    return path


def install_dump(pidexd, project, version):
    """Put a dump's data where that version of pidexd would have left it, and return its runs."""
    folders = {PROJECT: project, ROOT: pidexd.root}
    pidexd.private.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(pidexd.private / "pidexd.db")) as database, database:
        database.executescript(_moved((DUMPS / f"version-{version}.sql").read_text(), folders))
        runs = [json.loads(run) for (run,) in database.execute("SELECT run FROM runs ORDER BY seq")]
        # A lane's outcome is dropped after a year, whatever the retention, and a dump grows older.
        [(newest,)] = database.execute("SELECT max(finished_at) FROM lane_outcomes")
        age = time.time() - newest
        database.execute("UPDATE lane_outcomes SET finished_at = finished_at + ?", [age])
        if version == 1:
            # It had no pins, and its unfinished review names a commit of another repository.
            base, head = runs[1]["subject"]["base"], project.git("rev-parse", "HEAD")
            database.execute("UPDATE runs SET run = replace(run, ?, ?) WHERE seq = 2", (base, head))
        else:
            _restore_pins(database, pidexd.private / "pins")
    pidexd.set(retention_days=100_000)
    return runs


def _restore_pins(database, pins):
    for name, content in database.execute("SELECT * FROM files ORDER BY path").fetchall():
        if content is None:
            (pins / name).mkdir(parents=True)
        elif isinstance(content, str):
            (pins / name).write_text(content)
        else:
            (pins / name).write_bytes(content)
    database.execute("DROP TABLE files")


if __name__ == "__main__":
    print(write_dump(Path(*sys.argv[1:]).resolve()))
