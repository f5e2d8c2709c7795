"""Files and programs in a real container, under both kinds of shell and tools."""

import os

import anyio
import pytest

from pidexd.core.errors import StorageError, UsageError
from pidexd.execution.container.workspace import ContainerWorkspace

EVERY_BYTE = bytes(range(256)) * 2 + b"\\0101 \\c %s '\n\n"
ODD_NAMES = ["a b", "-n", "it's $(id) `id` *", "new\nline\n", "ünï", os.fsdecode(b"\x81\xff")]


@pytest.fixture
def workspace(container):
    return ContainerWorkspace(container)


async def test_any_bytes_under_any_name_go_in_and_come_out(inside, workspace):
    files = {f"agents.output/{name}/{name}": os.fsencode(name) + EVERY_BYTE for name in ODD_NAMES}
    files |= {"agents.output/empty": b"", "agents.output/large": EVERY_BYTE * 2000}
    for path, data in files.items():
        await workspace.publish(path, data)

    assert {path: (inside.project.path / path).read_bytes() for path in files} == files
    assert await workspace.read(files, 2**21) == files
    assert await workspace.read(["agents.output/large"], 3) == {"agents.output/large": b"\0\1\2"}
    with pytest.raises(FileExistsError):
        await workspace.publish("agents.output/empty", b"again")


async def test_no_link_leads_a_read_or_a_write_elsewhere(inside, workspace):
    root = inside.project.path
    links = {"in": "app/db.py", "out": "/etc/passwd", "etc": "/etc", "agents.output": "app"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    refused = ["out", "etc/passwd", "../etc/passwd", "/etc/passwd", "pipe", "app", "no", "a\0", ""]

    assert list(await workspace.read([*refused, "in", "README.md"], 9)) == ["in", "README.md"]
    assert await workspace.read(["in", "agents.output/db.py"], 9, "without_links") == {}
    with pytest.raises(StorageError, match="is a link or a file"):
        await workspace.publish("agents.output/db.py", b"x", replace=True)

    assert list(await workspace.read_inputs(["/etc/passwd", "app/"], 9)) == [
        "/etc/passwd",
        "app/db.py",
    ]
    for path, cause in (("no", "does not exist"), ("pipe", "not a regular file")):
        with pytest.raises(UsageError, match=cause):
            await workspace.read_inputs([path], 9)


async def test_answers_stay_apart_after_a_cut_or_a_cancel(workspace):
    async def run(script, stdin=b"", limit=1000):
        argv = ["sh", "-c", script]
        return await workspace.execute(argv, environment={"WORD": "a b"}, stdin=stdin, limit=limit)

    done = await run('cat; echo "$WORD" >&2; exit 3', EVERY_BYTE)
    assert (done.stdout, done.stderr, done.exit_code) == (EVERY_BYTE, "a b", 3)
    cut = await run("seq 100000", limit=4)
    assert (cut.stdout, cut.truncated) == (b"1\n2\n", True)
    with anyio.move_on_after(0.2):
        await run("sleep 1; echo late")
    assert (await run("echo next")).stdout == b"next\n"
