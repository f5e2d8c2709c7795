"""What a pin holds, and what it leaves alone."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from pidexd.core.errors import UsageError
from pidexd.source.host import HostWorkspace
from pidexd.source.pin import capture
from pidexd.source.pin.inputs import inputs_tree
from pidexd.source.pin.pin import Pin
from tests.support.pins import commit_file, left_out
from tests.support.project import BUGGY_QUERY, SAFE_QUERY, Project

ODD_NAMES = ["with space.py", 'quo"te.py', "tab\there.py", "new\nline.py", "ünï.py", ":colon", "*"]


def state_of(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def tree_that_git_would_commit(project):
    project.git("add", "--all")
    return project.git("write-tree")


def encrypt(project, pattern):
    project.git("config", "filter.vault.clean", "base64")
    project.git("config", "filter.vault.smudge", "base64 -d")
    project.write(".gitattributes", f"{pattern} filter=vault\n")


def objects_text(pin):
    command = ["git", f"--git-dir={pin.snapshot.git_dir}", "cat-file", "--batch-all-objects"]
    return subprocess.check_output([*command, "--batch"])


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
async def test_the_tree_is_the_one_that_git_would_commit(pins, tmp_path, object_format):
    project = Project(tmp_path / "project")
    project.path.mkdir()
    project.git("init", "--quiet", f"--object-format={object_format}")
    for name in ("to-folder", "to-file/a", "to-link", "gone/a", "program", "kept", "uncached"):
        project.write(name, f"{name}\n")
    project.write("old-crlf.txt", "a\r\nb\r\n")
    project.commit()
    project.write(".gitattributes", "*.txt text=auto\n")
    for name in ("to-folder", "to-link"):
        (project.path / name).unlink()
    for name in ("to-file", "gone"):
        shutil.rmtree(project.path / name)
    for name in (*ODD_NAMES, os.fsdecode(b"latin-\xe9.py"), "to-folder/a", "to-file", "later"):
        project.write(name, "x = 1\n")
    for name in ("old-crlf.txt", "new-crlf.txt"):
        project.write(name, "a\r\nc\r\n")
    (project.path / "to-link").symlink_to("kept")
    (project.path / "program").chmod(0o755)
    project.git("add", "--intent-to-add", "later")
    project.git("rm", "--quiet", "--cached", "uncached")
    before = state_of(project.path / ".git")

    pin, staged = await pins.pin(project), await pins.pin(project, staged=True)
    files = await pins.files(pin)

    assert state_of(project.path / ".git") == before
    assert staged.snapshot.tree == project.git("write-tree")
    assert pin.snapshot.tree == tree_that_git_would_commit(project)
    assert all(file.patch and not file.omitted for file in files.values())
    assert {"new\\x0aline.py", "latin-\\xe9.py", "*", 'quo"te.py'} < files.keys()


async def test_a_pin_outlives_the_files_the_history_and_the_repository(pins, project):
    project.write("staged.py", "staged\n")
    project.git("add", "staged.py")
    first = await pins.pin(project)
    project.git("commit", "--quiet", "--all", "--message", "Two")
    commit_file(project, "three.py")
    second = await pins.pin(project, commit="HEAD")
    shutil.rmtree(project.path)

    first = await Pin.open(pins.storage, first.name, HostWorkspace(str(project)))
    assert await first.read(["app/db.py", "staged.py", "README.md", "three.py"], 1000) == {
        "app/db.py": BUGGY_QUERY.encode(),
        "staged.py": b"staged\n",
        "README.md": b"# Shop\n",
    }
    assert await first.read_base(["app/db.py"], 8) == {"app/db.py": SAFE_QUERY[:8].encode()}
    assert await second.read(["three.py"], 100) == {"three.py": b"three.py\n"}
    assert second.snapshot.baseline == first.snapshot.baseline


async def test_reading_follows_links_inside_and_leaves_out_ignored_files(pins, project):
    (project.path / "app/link.py").symlink_to("db.py")
    (project.path / "app/out").symlink_to("../../x\ny")
    project.write("app/node_modules/x.js", "old")
    pin = await pins.pin(project.path / "app")
    project.write("app/later.py", "")
    asked = ["out", "link.py", "./db.py", "node_modules/x.js", "later.py", "../README.md", "", "\0"]

    assert await pin.read(asked, 3) == {"link.py": b"def", "./db.py": b"def"}
    assert await pin.read(["README.md"], 99, from_top=True) == {"README.md": b"# Shop\n"}
    assert await pin.paths() == ["db.py", "link.py", "out"]


async def test_a_hooks_own_index_is_what_is_staged(pins, project):
    index = project.path / ".git/next-index.lock"
    shutil.copy(project.path / ".git/index", index)
    subprocess.run(["git", "add", "app"], cwd=project.path, env={"GIT_INDEX_FILE": index})

    assert await pins.change(project, staged=True, index_file=str(index)) == ("head", ["app/db.py"])
    with pytest.raises(UsageError, match=r"index_file: .*missing does not exist"):
        await pins.pin(project, staged=True, index_file=f"{project}/missing")


async def test_a_conflict_is_reviewed_in_the_files_but_cannot_be_staged(pins, project):
    project.git("switch", "--quiet", "--create", "side")
    project.commit()
    project.git("switch", "--quiet", "main")
    commit_file(project, "app/db.py")
    with pytest.raises(subprocess.CalledProcessError):
        project.git("merge", "side")

    assert "+=======" in (await pins.files(await pins.pin(project)))["app/db.py"].patch
    with pytest.raises(UsageError, match="unmerged"):
        await pins.pin(project, staged=True)


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
async def test_a_file_that_git_does_not_watch_is_still_read(pins, project, mark):
    project.git("update-index", mark, "README.md", ".gitignore")
    project.write("README.md", "edited\n")

    assert (await pins.change(project))[1] == ["README.md", "app/db.py"]


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
async def test_what_a_sparse_checkout_lacks_is_not_deleted(pins, project, index):
    commit_file(project, "other/x.py")
    project.git("sparse-checkout", "set", "--cone", index, "app")
    project.write("app/new.py", "x = 1\n")
    before = state_of(project.path / ".git")
    pin = await pins.pin(project)

    assert sorted(await pins.files(pin)) == ["app/new.py"]
    assert await pin.read(["other/x.py"], 99) == {"other/x.py": b"other/x.py\n"}
    assert state_of(project.path / ".git") == before


async def test_a_file_that_is_rewritten_all_the_time_does_not_fail_the_pin(pins, project):
    rewrite = (
        "import time\nend = time.time() + 30\nwhile time.time() < end:\n"
        "    open('busy.py', 'w').write('x = 1\\n' * 200_000); time.sleep(0.001)"
    )
    project.write("busy.py", "")
    with subprocess.Popen([sys.executable, "-c", rewrite], cwd=project.path) as writer:
        try:
            for _ in range(5):
                assert (await pins.change(project))[1] == ["app/db.py", "busy.py"]
        finally:
            writer.kill()


async def test_what_is_no_file_is_named_as_unreadable(pins, project):
    (project.path / "README.md").unlink()
    os.mkfifo(project.path / "README.md")
    Project.empty(project.path / "no-commit").write("a.py", "x = 1\n")
    files = await pins.files(await pins.pin(project))

    assert {path: file.omitted for path, file in files.items()} == {
        "README.md": "unreadable",
        "app/db.py": None,
        "no-commit": "unreadable",
    }


async def test_edits_in_a_submodule_are_named_and_make_a_pin_stale(pins, project, tmp_path):
    library = Project.empty(tmp_path / "library")
    commit_file(library, "lib.py")
    project.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(library))
    project.commit()
    commit_file(project, "last.py")
    clean = await pins.pin(project)
    project.write("library/lib.py", "edited\n")
    files = await pins.files(await pins.pin(project))

    assert sorted(await pins.files(clean)) == ["last.py"]
    assert {path: file.omitted for path, file in files.items()} == {"library": "unreadable"}
    assert await clean.moved_paths(left_out) == ["library"]


async def test_a_filtered_files_text_is_neither_stored_nor_quoted(pins, project):
    encrypt(project, "private/*")
    project.write("private/same", "same\n")
    project.write("private/edited", "before\n")
    project.commit()
    project.git("config", "filter.vault.clean", f"touch {project}/ran; base64")
    project.write("private/edited", "plain text\n")
    project.write("private/new", "plain text too\n")
    pin = await pins.pin(project)
    files = await pins.files(pin)

    assert {path: (file.omitted, file.patch) for path, file in files.items()} == {
        "private/edited": ("filtered", ""),
        "private/new": ("filtered", ""),
    }
    assert b"plain text" not in objects_text(pin)
    assert await pin.without_content(["private/same", "README.md"]) == {"private/same"}
    assert not (project.path / "ran").exists()


async def test_a_filter_that_the_change_sets_up_counts_only_for_trusted_code(pins, project):
    encrypt(project, "app/*")
    trusted, untrusted = await pins.pin(project), await pins.pin(project, trusted=False)

    assert (await pins.files(trusted))["app/db.py"].omitted == "filtered"
    assert trusted.snapshot.newly_filtered == ["app/db.py"]
    assert "SELECT" in (await pins.files(untrusted))["app/db.py"].patch


@pytest.mark.parametrize(
    "attribute",
    [
        "-diff",
        "binary",
        "linguist-generated",
        "filter=lfs",
        "ident",
        "working-tree-encoding=UTF-16LE",
    ],
)
async def test_a_change_cannot_hide_itself_with_attributes(pins, project, attribute):
    project.git("config", "filter.lfs.clean", "true")
    project.write("app/.gitattributes", f"* {attribute}\n")
    project.write("app/db.py", "'$Id: '; hidden(); '$'\n\n")
    file = (await pins.files(await pins.pin(project)))["app/db.py"]

    assert "hidden()" in file.patch
    assert (file.omitted, file.kind.name) == (None, "SOURCE")


@pytest.mark.parametrize(
    ("name", "content", "omitted"),
    [
        ("stray.py", b"x = 1 # \0\nmarked = 2\n", None),
        ("early.py", b"#\0\nmarked = 2\n", None),
        ("wide.py", "marked = 'é'\r\n".encode("utf-16"), None),
        ("latin.py", "marked = 'é'\n".encode("latin-1"), None),
        ("script.png", b"marked = 1\n", None),
        ("noise.py", bytes(range(256)) * 9, "unreadable"),
        ("noise.dat", bytes(range(256)) * 9, "binary"),
        ("logo.png", b"\x89PNG\0\0", "binary"),
        ("line.js", b"a" * 200_000 + b"\nmarked\n", "too-large"),
        ("uv.lock", b"a\n" * 200_000, "generated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_text_is_quoted_and_all_else_has_a_reason(pins, project, name, content, omitted):
    project.write(name, content)
    file = (await pins.files(await pins.pin(project)))[name]

    assert file.omitted == omitted
    assert ("\n+marked" in file.patch) == (omitted in (None, "too-large"))
    assert "\0" not in file.patch


async def test_a_huge_file_is_not_copied(pins, project, monkeypatch):
    monkeypatch.setattr(capture, "MAX_STORED_FILE_BYTES", 1000)
    project.write("dump.sql", "insert\n" * 1000)
    pin = await pins.pin(project)

    assert (await pins.files(pin))["dump.sql"].omitted == "too-large"
    assert b"insert" not in objects_text(pin)


async def test_only_a_change_of_content_makes_a_pin_stale(pins, project):
    plan = project.write("agents.output/plan.md", "# Plan\n")
    project.git("add", "app")
    live = await pins.pin(project, inputs=[plan])
    staged, commit = await pins.pin(project, staged=True), await pins.pin(project, commit="HEAD")

    async def moved():
        return [await pin.moved_paths(left_out) for pin in (live, staged, commit)]

    project.commit()
    project.write("app/db.py", BUGGY_QUERY)
    project.write("x.log", "ignored")
    assert await moved() == [[], [], []]
    project.write("app/new.py", "")
    project.write(plan, "# Another plan\n")
    assert await moved() == [[plan, "app/new.py"], [], []]
    project.git("add", "app")
    assert await moved() == [[plan, "app/new.py"], ["app/new.py"], []]


async def test_a_folder_outside_git_is_pinned_whole(pins, tmp_path):
    project = Project(tmp_path / "plain")
    project.write("a.py", "before")
    project.write("node_modules/x.js", "")
    pin = await pins.pin(project)
    project.write("a.py", "after!")

    assert await pin.paths() == ["a.py"]
    assert await pin.read(["a.py"], 99) == {"a.py": b"before"}
    assert await pin.moved_paths(left_out) == ["a.py"]
    assert not (project.path / ".git").exists()


async def test_the_inputs_tree_has_the_id_that_git_would_give_it(pins, project, tmp_path):
    other = Project.empty(tmp_path / "other")
    names = [each.write(name, name) for each in (project, other) for name in ("b.md", "a.md")]
    pin = await pins.pin(project, inputs=names[:2])

    assert inputs_tree(pin.inputs, str(project)) == tree_that_git_would_commit(other)


async def test_pruning_keeps_to_the_budget_but_spares_unfinished_runs(pins, project, tmp_path):
    other = Project.with_a_bug(tmp_path / "other")
    old, new, running = [await pins.pin(each) for each in (other, project, project)]
    for pin in (old, new):
        pins.storage.finish(pin.name)
    os.utime(old.folder, (1, 1))
    os.utime(old.snapshot.baseline, (1, 1))

    def kept():
        return [pin.folder.exists() for pin in (old, new, running)]

    pins.storage.prune(1 << 30, time.time() - 60, {running.name})
    assert kept() == [False, True, True]
    assert not os.path.exists(old.snapshot.baseline)
    pins.storage.prune(0, 0, {running.name})
    assert kept() == [False, False, True]
    shutil.rmtree(project.path)
    assert await running.read(["README.md"], 99) == {"README.md": b"# Shop\n"}
    pins.storage.finish(running.name)
    pins.storage.prune(0, 0, ())
    assert not list(pins.folder.rglob("*.pack"))


async def test_ignored_files_are_told_from_new_ones_in_new_folders_too(pins, project):
    project.write("node_modules/forced.js", "")
    project.git("add", "--force", "node_modules")
    project.write("cache/.gitignore", "*\n")
    for name in (".env", ":odd.log", "new/a.py", "new/deep/.env", "node_modules/x/i.js", "cache/x"):
        project.write(name, "x\n")
    pin = await pins.pin(project)

    assert pin.snapshot.tree == tree_that_git_would_commit(project)
    assert {".env", ":odd.log", "new/deep/.env", "node_modules/x/", "cache/"} <= {
        *pin.snapshot.ignored
    }


async def test_a_mark_that_is_set_between_two_pins_is_seen(pins, project):
    first = await pins.pin(project)
    project.git("update-index", "--assume-unchanged", "README.md")
    project.write("README.md", "edited\n")

    assert await first.moved_paths(left_out) == ["README.md"]
