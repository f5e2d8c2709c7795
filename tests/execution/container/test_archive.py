"""Archive sync out of a real container."""

import contextlib
import os
import threading

import pytest

from pidexd.core.errors import StorageError
from pidexd.execution.container.workspace import ContainerWorkspace
from pidexd.execution.fence.differences import Entry
from pidexd.pidex.archive import exclusions, swap
from pidexd.pidex.archive.strays import StrayWrites
from pidexd.pidex.archive.sync import sync_archive

MIB = 1024 * 1024
DEEPEST = "wiki/" + "d/" * 14
KEPT = {
    "agents.output/plans/1.md": b"Send a Bearer authentication header; password: see the vault",
    "wiki/empty.md": b"",
    "wiki/ünï code.md": "# Ünï".encode("utf-16"),
    "wiki/secrets-policy.md": b"Rotate them.",
    "wiki/largest.txt": b"x" * 2 * MIB,
    f"{DEEPEST}deepest.md": b"16 names deep",
}
LEFT_OUT = {
    "wiki/large.txt": (b"x" * (2 * MIB + 1), "too-large"),
    "wiki/run.SH": (b"id", "script"),
    "wiki/tool": (b"#!/bin/sh", "script"),
    "wiki/tool.dll": (b"MZ", "binary"),
    "wiki/program.md": (b"\x7fELF\2\1\1\0\0\0", "binary"),
    "wiki/.env.local": (b"A=1", "key-or-env-file"),
    "wiki/id_ed25519": (b"key", "key-or-env-file"),
    "wiki/tls.pem": (b"key", "key-or-env-file"),
    "wiki/key.md": (b"-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA", "secret"),
    "wiki/token": (f"use ghp_{'aB3' * 12}".encode("utf-16"), "secret"),
    "wiki/assigned.md": (b'api_key = "0123456789abcdef0123456789"', "secret"),
    "wiki/back\\slash.md": (b"text", "unsafe-name"),
}
CLOSED_FOLDERS = (".git", "node_modules", ".ssh", ".aws", ".config", "Secrets", "credentials")


@pytest.fixture
def sync(inside, container, tmp_path):
    inside.archive = tmp_path / "archives/shop"

    async def run(first=()):
        inside.hand_over()
        workspace = ContainerWorkspace(container)
        await sync_archive(
            workspace, inside.archive, StrayWrites(), first=first, most_listed=10_000
        )
        return {item["path"]: item["reason"] for item in inside.report()["skipped"]}

    return run


async def test_only_documents_from_the_two_folders_come_out(inside, sync):
    project, wiki = inside.project, inside.project.path / "wiki"
    for path, data in (KEPT | {path: data for path, (data, _) in LEFT_OUT.items()}).items():
        project.write(path, data)
    for folder in (*CLOSED_FOLDERS, "d/" * 15):
        project.write(f"wiki/{folder}/a.md", "text")
    (wiki / "link.md").symlink_to("/etc/passwd")
    (wiki / "source").symlink_to("../app")
    (wiki / "hard.md").hardlink_to(project.path / "app/db.py")
    (wiki / "empty.md").chmod(0o4755)
    os.mkfifo(wiki / "pipe.md")

    left_out = await sync()

    assert {path: (inside.archive / path).read_bytes() for path in inside.archived()} == KEPT
    assert sorted(os.listdir(inside.archive)) == [
        "agents.output",
        "archive-sync-report.json",
        "wiki",
    ]
    assert not (inside.archive / "wiki/empty.md").stat().st_mode & 0o7111
    assert left_out == {
        **{path: reason for path, (_, reason) in LEFT_OUT.items()},
        **{f"wiki/{folder}": "excluded-folder" for folder in CLOSED_FOLDERS},
        **dict.fromkeys(("wiki/link.md", "wiki/source", "wiki/hard.md"), "link"),
        "wiki/pipe.md": "special-file",
        f"{DEEPEST}d/a.md": "too-deep",
    }


async def test_the_archive_follows_the_container_and_keeps_what_others_put_beside(inside, sync):
    inside.project.write("wiki/old.md", "old")
    await sync()
    (inside.archive / "browser-smoke").mkdir()
    (inside.archive / "browser-smoke/result.json").write_text("{}")
    (inside.project.path / "wiki").rename(inside.project.path / "elsewhere")
    (inside.project.path / "wiki").symlink_to("elsewhere")

    assert await sync() == {"wiki": "link"}
    assert inside.archived() == ["browser-smoke/result.json"]
    assert os.listdir(inside.archive.parent) == ["shop"]


@pytest.mark.parametrize("_shared_sandbox", ["debian"], indirect=True)
@pytest.mark.parametrize(
    ("files", "size", "reason"), [(5000, 1, "too-many-files"), (25, 2 * MIB, "archive-full")]
)
async def test_a_full_archive_still_takes_the_runs_artifact(inside, sync, files, size, reason):
    inside.project.write("agents.output/0-binary.md", b"\0" * size)
    for number in range(files):
        inside.project.write(f"agents.output/{number:04}.md", b"x" * size)
    artifact = inside.project.write("agents.output/parallel-agents/a.md", b"x" * size)

    left_out = await sync(first={artifact})

    assert left_out == {
        "agents.output/0-binary.md": "binary",
        f"agents.output/{files - 1:04}.md": reason,
    }
    assert (len(inside.archived()), artifact in inside.archived()) == (files, True)


@pytest.mark.parametrize("path", ["wiki/../../x.md", "/etc/x.md", "wiki//x.md", "app/x.md", "wiki"])
def test_a_listing_cannot_name_a_place_outside_the_archive(path):
    assert exclusions.excluded_entry(path, Entry(0o100644, 1, 0, "")) == "unsafe-name"


def test_a_reader_never_finds_the_archive_missing_or_half_written(tmp_path):
    folder, texts = tmp_path / "shop", [b"a" * 100_000, b"b" * 100_000]
    swap.replace_folder(folder, {"wiki/a.md": texts[0]}, ["wiki"])

    def rewrite():
        for number in range(100):
            swap.replace_folder(folder, {"wiki/a.md": texts[number % 2]}, ["wiki"])

    writer = threading.Thread(target=rewrite)
    writer.start()
    while writer.is_alive():
        assert folder.is_dir()
        # The folder may be swapped out and removed in the midst of one look-up.
        with contextlib.suppress(FileNotFoundError):
            assert (folder / "wiki/a.md").read_bytes() in texts
    assert (folder / "wiki/a.md").read_bytes() == texts[1]


def test_a_failed_sync_leaves_the_last_archive_whole(tmp_path):
    folder = tmp_path / "shop"
    swap.replace_folder(folder, {"wiki/a.md": b"old"}, ["wiki"])

    with pytest.raises(StorageError, match="too long"):
        swap.replace_folder(folder, {"wiki/a.md": b"new", "wiki/" + "n" * 300: b""}, ["wiki"])

    assert ((folder / "wiki/a.md").read_bytes(), os.listdir(tmp_path)) == (b"old", ["shop"])
