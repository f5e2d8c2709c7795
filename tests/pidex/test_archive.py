"""What PIDEX itself keeps in a project's archive, and its lock on it."""

import json
import os
import subprocess
import threading
from pathlib import Path

import pytest

from pidexd.core.errors import StorageError
from pidexd.pidex.archive import lock as locking
from pidexd.pidex.archive.strays import StrayWrites
from pidexd.pidex.archive.sync import REPORT, ArchiveFiles, store_selection
from tests.support.pidex_reviews import DEFERRED

INDEX = "wiki/tbr/index.md"
REVIEW = {"agents.output/review.md": b"Fine.\n"}


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "state/project-archives/shop"


@pytest.fixture
def lock(tmp_path):
    return tmp_path / "state/project-archive-locks/shop.lock"


def item(digit, status="open"):
    fields = f"stableTbrId: TBR-{digit * 12}\nstatus: {status}\ntitle: T\nfindingClass: Product\n"
    fields += "proposedSeverity: High\noriginPlan: plan-007\noriginGate: qa"
    return {f"wiki/tbr/items/TBR-{digit * 12}-t.md": f"---\n{fields}\n---\n".encode()}


def write(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


def read(folder):
    return {
        str(p.relative_to(folder)): p.read_bytes() for p in folder.glob("*/**/*") if p.is_file()
    }


def sync(archive, files):
    store_selection(ArchiveFiles(dict(files)), archive, StrayWrites())


def hold(lock, **owner):
    write(lock, {"owner.json": json.dumps({"token": "ab", **owner}).encode()})


def test_deferred_findings_stay_and_are_reported(archive, lock):
    theirs = item("a", "promoted") | {INDEX: b"index", "browser-smoke/r1/shot.png": b"\x89PNG"}
    write(archive, theirs | {"wiki/gone.md": b"old"})

    sync(archive, REVIEW | item("a") | {INDEX: b"older index"})

    assert read(archive) == theirs | REVIEW
    copied = [entry["path"] for entry in json.loads((archive / REPORT).read_text())["copied"]]
    assert copied == sorted([*REVIEW, INDEX, *item("a")])
    assert not lock.exists()


def test_the_index_lists_the_items_of_both_sides(archive):
    write(archive, item("b") | {INDEX: b"only b"})

    sync(archive, item("a") | {INDEX: b"only a"})

    rows = (archive / INDEX).read_text().splitlines()[4:]
    assert rows == [f"| TBR-{d * 12} | open | T | Product | High | plan-007 | qa |" for d in "ab"]


def test_a_sync_waits_for_pidex_and_keeps_what_it_wrote_meanwhile(archive, lock):
    hold(lock, pid=os.getpid(), operation="tbr-terminalization")
    syncing = threading.Thread(target=sync, args=(archive, REVIEW))
    syncing.start()
    syncing.join(0.2)
    assert not archive.exists()

    write(archive, item("a"))
    (lock / "owner.json").unlink()
    lock.rmdir()
    syncing.join()

    assert read(archive) == item("a") | REVIEW


def test_only_its_own_dead_lock_is_broken(archive, lock, monkeypatch):
    monkeypatch.setattr(locking, "_PATIENCE_SECONDS", 0.5)
    with subprocess.Popen(["true"]) as ended:
        pass
    for owner in ({"pid": ended.pid, "operation": "sync"}, {"pid": 1, "operation": "pidexd-sync"}):
        hold(lock, **owner)
        with pytest.raises(StorageError, match=r"shop\.lock"):
            sync(archive, REVIEW)
        assert (lock.exists(), archive.exists()) == (True, False)

    monkeypatch.undo()
    hold(lock, pid=ended.pid, operation="pidexd-sync")
    sync(archive, REVIEW)

    assert (read(archive), lock.exists()) == (REVIEW, False)


@pytest.mark.skipif(not os.environ.get("PIDEX_CHECKOUT"), reason="PIDEX_CHECKOUT is not set")
def test_pidex_accepts_its_items_after_a_sync_and_cannot_take_the_lock_during_one(
    archive, tmp_path
):
    checkout = Path(os.environ["PIDEX_CHECKOUT"]).resolve()
    workspace = tmp_path / "workspace"

    def pidex(module, call, *arguments):
        code = f"const m = await import(process.argv[1]); console.log(m.{call}"
        code += f"(...{json.dumps(arguments, default=str)}).ok)"
        command = ["node", "--input-type=module", "-e", code, (checkout / module).as_uri()]
        return json.loads(subprocess.check_output(command))

    for root, gate in ((archive, "qa"), (workspace, "critic")):
        root.mkdir(parents=True)
        identity = {"planId": "plan-007", "runFamilyId": "p1", "reviewGate": gate}
        finding = {"root": root, "identity": identity, "findings": [DEFERRED]}
        assert pidex("scripts/quality/tbr.mjs", "writeTbr", finding)

    sync(archive, REVIEW | read(workspace))

    assert len(list(archive.glob("wiki/tbr/items/*"))) == 2
    assert pidex("scripts/quality/tbr.mjs", "validateTbrTree", archive)
    module = "modules/pidex/project-pipeline/scripts/project-pipeline/archive-sync.mjs"
    where = {"pidexRoot": tmp_path, "projectId": "shop", "lockTimeoutMs": 0}
    with locking.archive_lock(archive):
        assert not pidex(module, "acquireProjectArchiveLock", where)
    assert pidex(module, "acquireProjectArchiveLock", where)
