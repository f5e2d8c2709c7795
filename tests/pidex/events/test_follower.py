"""Each row acts once, whatever happens to its file."""

import contextlib
import json
import math
import os
import re
import shutil
import sqlite3

import pytest

from pidexd.engine.store.database import Database
from pidexd.engine.store.event_files import EventFiles
from tests.pidex.events.stream import Stream
from tests.support.installation import APPROVE, REVIEWER
from tests.support.project import Project
from tests.support.waiting import until


def test_a_half_written_line_waits_for_its_end(stream, daemon, project):
    row = stream.trigger("naïve").replace("\\u00ef", "ï").encode()
    middle = row.index("ï".encode()) + 1
    stream.append(stream.trigger("whole").encode() + row[:middle])
    stream.until_runs(1)
    stream.append(row[middle:])

    assert stream.names() == ["whole", "naïve"]
    assert stream.logged("events.bad-row") == []


def test_a_last_row_needs_no_newline(stream):
    stream.append(stream.trigger("a").rstrip())
    stream.until_runs(1)
    stream.append("\n")

    assert stream.names() == ["a"]


def test_new_folders_that_are_written_to_at_once_lose_no_row(stream, daemon):
    names = [f"{number:03}" for number in range(100)]
    for name in names:
        daemon.append(stream.trigger(name), stream.path.parent / name / "deeper/p.jsonl")

    stream.until_runs(len(names))
    assert sorted(stream.names()) == names


def replace(path, text):
    path.with_name(".draft.jsonl").write_text(text)
    path.with_name(".draft.jsonl").rename(path)


def delete_and_remake(path, text):
    shutil.rmtree(path.parent)
    path.parent.mkdir()
    path.write_text(text)


def overwrite(path, text):
    path.write_text(text)


@pytest.mark.parametrize("rewrite", [replace, delete_and_remake, overwrite])
@pytest.mark.parametrize("kept", ["", "b", "ab"])
def test_after_a_rewrite_only_new_rows_act(stream, rewrite, kept):
    rows = {name: stream.trigger(name) for name in "abcd"}
    stream.append(rows["a"] + rows["b"])
    stream.until_runs(2)

    rewrite(stream.path, "".join(rows[name] for name in f"c{kept}d"))

    assert stream.names() == ["a", "b", "c", "d"]


def test_a_reformatted_renamed_or_copied_file_holds_the_same_rows(stream):
    row = stream.trigger("a")
    stream.append(row)
    stream.until_runs(1)
    replace(stream.path, json.dumps(json.loads(row), sort_keys=True, separators=",:") + "\r\n")
    assert stream.names() == ["a"]

    stream.path = stream.path.rename(stream.path.with_name("renamed.jsonl"))
    assert stream.names() == ["a"]

    stream.path = shutil.copy(stream.path, stream.path.with_name("copy.jsonl"))
    assert stream.names() == ["a"]


def test_two_equal_rows_in_a_file_are_two_events(stream):
    row = stream.trigger("a")
    stream.append(row)
    stream.until_runs(1)
    stream.append(row)

    assert stream.names() == ["a", "a"]


def test_a_row_without_a_pipeline_id_belongs_to_its_file(stream, daemon):
    row = stream.trigger("a", pipeline_id=None)
    daemon.append(row, stream.path.with_name(f"{stream.id}-twin.jsonl"))
    stream.append(row)

    assert stream.names() == ["a"]
    until(lambda: stream.runs(f"{stream.id}-twin"), "the twin's run")


def test_a_write_that_nobody_announced_is_found(stream, tmp_path):
    """The kernel tells a folder's watcher nothing of a write through a link elsewhere."""
    stream.settled()
    os.link(stream.path, tmp_path / "elsewhere")
    stream.pidexd.append(stream.trigger("a"), tmp_path / "elsewhere")

    assert [run["plan_key"] for run in stream.until_runs(1)] == ["a"]


def test_other_files_are_left_alone_and_nothing_is_written(stream, daemon):
    for name in ("plan-1.current", "p.jsonl.lock", ".draft.jsonl"):
        daemon.append(stream.trigger(name), stream.path.with_name(name))
    os.mkfifo(stream.path.with_name("pipe.jsonl"))
    stream.path.with_name("loop").symlink_to(stream.path.parent)
    stream.path.touch()
    before = sorted(os.listdir(stream.path.parent))

    assert stream.names() == []
    assert sorted(os.listdir(stream.path.parent)) == before


def test_bad_rows_are_logged_with_file_and_line_and_the_rest_go_on(stream):
    stream.append(stream.trigger("first") + "\n")
    stream.until_runs(1)
    bad = {
        "{'event_type': 1}\n": "straight double quotes",
        "[1, 2]\n": "not a JSON object",
        '{"a":' * 100 + "1" + "}" * 100 + "\n": "nested more than",
        stream.trigger("long", message="x" * 20_000): "longer than 16 KiB (limits.row_kb)",
        stream.row("pipeline_started", project_path="shop"): "project_path",
        stream.row("parallel_trigger", metadata={"trigger": "after-lunch"}): "trigger",
        stream.row("pipeline_stage_started", REVIEWER, project_path="/no/where"): "/no/where",
        "\0\0\0\n": "invalid JSON",
        "```json\n": "one whole JSON object on one line",
    }
    stream.append("".join(bad) + stream.trigger("last"))

    assert stream.names() == ["first", "last"]
    logged = until(lambda: len(found := stream.logged("events.bad-row")) >= len(bad) and found)
    assert [entry["line"] for entry in logged] == list(range(3, 3 + len(bad)))
    for entry, cause in zip(logged, bad.values(), strict=True):
        assert cause in entry["message"]


def test_a_long_row_that_comes_in_pieces_is_logged_once(stream):
    stream.append('{"message": "' + "x" * 20_000)
    until(lambda: stream.logged("events.bad-row"))
    stream.append("x" * 40_000 + '"}\n' + stream.trigger("next"))

    assert stream.names() == ["next"]
    assert [entry["line"] for entry in stream.logged("events.bad-row")] == [1]


def test_a_file_of_rubbish_does_not_flood_the_log(stream):
    stream.path.parent.mkdir(parents=True)
    replace(stream.path, "rubbish\n" * 1000)

    [rest] = until(lambda: stream.logged("events.bad-rows"))
    assert (len(stream.logged("events.bad-row")), rest["message"]) == (100, "and 900 more bad rows")


def other_case(text):
    text = re.sub(r'"\w+":', lambda key: key[0].upper(), text)
    return re.sub(r'"(pipeline_|pidex-)[\w-]+"', lambda value: f'" {value[0][1:].title()}', text)


@pytest.mark.parametrize(
    ("mark", "encoding", "change"),
    [
        ("\ufeff", "utf-8", str),
        ("", "utf-8", lambda text: text.replace("\n", "\r\n")),
        ("", "utf-8", lambda text: "\n \t\n" + text.replace("\n", "  \n\r\n  ")),
        ("", "utf-8", lambda text: text.replace("\n", "\r")),
        ("", "utf-8", other_case),
        ("\ufeff", "utf-16-le", lambda text: text.replace("\n", "\r\n")),
        ("\ufeff", "utf-16-be", str),
        ("", "utf-16-le", str),
    ],
)
def test_files_as_people_save_them(daemon, tmp_path, mark, encoding, change):
    # In UTF-16, 上 holds the byte of a newline.
    project = Project.with_a_bug(tmp_path / "my 上海 магазин")
    stream = Stream(daemon, project)
    stream.path = stream.path.parent / "my 上海 магазин" / "Pipeline 1.JSONL"
    primary = project.write("agents.output/обзор 1.md", project.read(project.primary()))
    rows = [
        stream.row("pipeline_started", metadata={"task": "Add\u2028search"}),
        stream.row("pipeline_stage_started", REVIEWER),
        stream.row("pipeline_stage_completed", REVIEWER, metadata={"context_file": primary}),
    ]
    text = "".join(json.dumps(json.loads(row), ensure_ascii=False) + "\n" for row in rows)
    stream.append((mark + change(text)).encode(encoding))

    [run] = map(daemon.wait, stream.settled(encoding))
    assert (run["project"], run["primary"]["artifact"]) == (str(project), primary)
    assert (run["task_checked"], run["reviewed"], run["gate"]) == (True, True, "continue")
    assert stream.logged("events.bad-row") == []


def test_a_row_waits_while_the_queue_is_full(own_stream, pidexd, project):
    stream = own_stream
    pidexd.set(**{"limits.queue": 1})
    pidexd.lanes(slow=pidexd.held_until("go") + APPROVE)
    pidexd.start().submit(project)
    request = {"trigger": "after-implementation"}
    stream.append(f"bad\n{stream.row('parallel_trigger', metadata=request)}bad\n")
    [postponed] = until(lambda: stream.logged("events.postponed"))
    assert "limits.queue" in postponed["message"]
    stream.append(stream.trigger("behind"))
    assert stream.runs() == []

    pidexd.release("go")

    assert stream.names() == ["plan-1", "behind"]
    until(lambda: len(stream.logged("events.bad-row")) > 1)
    assert [entry["line"] for entry in stream.logged("events.bad-row")] == [1, 3]
    assert len(stream.logged("events.postponed")) == 1


@pytest.mark.slow
def test_a_row_waits_while_the_database_is_locked(own_stream, pidexd):
    pidexd.start()
    with contextlib.closing(sqlite3.connect(pidexd.private / "pidexd.db", timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        own_stream.append(own_stream.trigger("a"))
        [postponed] = until(lambda: own_stream.logged("events.postponed"))
        assert "locked" in postponed["message"]

    own_stream.until_runs(1)
    assert own_stream.names() == ["a"]


async def test_rows_are_forgotten_only_when_they_are_old_and_their_file_is_gone(tmp_path):
    (tmp_path / "kept").touch()
    with contextlib.closing(Database(str(tmp_path / "pidexd.db"))) as database:
        store = EventFiles(database)
        for name in ("kept", "gone"):
            await store.advance(str(tmp_path / name), "[]", {name: 1}, rewound=False)

        await store.prune(before=0)
        assert (await store.times_acted("kept"), await store.times_acted("gone")) == (1, 1)
        await store.prune(before=math.inf)
        assert (await store.times_acted("kept"), await store.times_acted("gone")) == (1, 0)
