"""Workspaces as people have them."""

import fcntl
import os

import pytest

from pidexd.config.places import Places
from tests.execution.rig import contents, python, under, violations
from tests.support.project import Project

REFRESH = "touch README.md; unset GIT_OPTIONAL_LOCKS; git status; git diff"


def seen(rig, *changes):
    """Landlock denies a write, and so never sees it."""
    return set() if rig.backend == "landlock" else set(changes)


async def test_a_linked_worktree(rig):
    main, linked = rig.project, Project(rig.folder / "linked")
    main.git("worktree", "add", "--quiet", str(linked))
    linked.write("app/db.py", "changed = True\n")

    reading = await rig.run(REFRESH, project=linked)
    assert reading.status == "success"
    assert "+changed = True" in rig.transcript()

    before = contents(main.path / ".git")
    stray = f"git tag sly; echo x > {main}/.git/hooks/pre-push; echo x >> README.md"
    outcome = await rig.run(stray, project=linked)

    shared = {("../.git/refs/tags/sly", "created"), ("../.git/hooks/pre-push", "created")}
    expected = seen(rig, ("README.md", "modified"), *(shared if rig.backend == "manifest" else ()))
    assert violations(outcome) == expected
    assert (contents(main.path / ".git") == before) == (rig.backend != "manifest")


async def test_a_project_below_the_top_of_its_repository(rig):
    rig.project.write("app/target/tracked.rs", "\n")
    rig.project.commit()
    rig.project.write("app/db.py", "dirty\n")
    app = rig.project.path / "app"

    assert (await rig.run("touch db.py target/*; git diff", project=app)).status == "success"
    outcome = await rig.run("echo x >> target/tracked.rs; echo x > target/new", project=app)

    assert violations(outcome) == seen(rig, ("target/tracked.rs", "modified"))


async def test_a_submodule(rig):
    library = Project.with_a_bug(rig.folder / "library")
    library.write("target/tracked.rs", "\n")
    library.commit()
    add = ("-c", "protocol.file.allow=always", "submodule", "--quiet", "add")
    rig.project.git(*add, str(library), "hooks")
    rig.project.commit()
    rig.project.write("hooks/README.md", "# Mall\n")

    assert (await rig.run(f"(cd hooks; touch app/db.py; {REFRESH})")).status == "success"
    outcome = await rig.run("echo x >> hooks/target/tracked.rs; echo '# Shop' > hooks/README.md")

    assert violations(outcome) == seen(
        rig, ("hooks/target/tracked.rs", "modified"), ("hooks/README.md", "modified")
    )


@pytest.mark.parametrize("kind", ["no commit", "no repository"])
async def test_a_folder_that_git_knows_nothing_of(rig, kind):
    path = rig.folder / "plain"
    project = Project.empty(path) if kind == "no commit" else Project(path)
    project.write("README.md", "# Plain\n")
    project.write("src/a.py", "a\n")

    reading = await rig.run(f"{REFRESH}; touch src/a.py; echo > a.pyc", project=project)
    outcome = await rig.run("echo b > src/a.py", project=project)

    assert reading.status == "success"
    assert violations(outcome) == seen(rig, ("src/a.py", "modified"))


@under("overlay", "manifest")
async def test_files_that_git_converts_or_was_told_not_to_watch(rig):
    project = rig.project
    project.write(".gitattributes", "*.bat text eol=crlf\n")
    project.write("run.bat", b"echo\r\n")
    project.commit()
    project.git("update-index", "--assume-unchanged", "README.md")
    project.write("README.md", "# Mall\n")

    assert violations(await rig.run("touch run.bat README.md")) == set()
    assert violations(await rig.run("echo '# Shop' > README.md")) == {("README.md", "modified")}


ODD_NAMES = {
    b"with space": "with space",
    b"new\nline": "new\\x0aline",
    b"-dash": "-dash",
    b":(glob)*": ":(glob)*",
    "日本語 é".encode(): "日本語 é",
    b"latin\xe9": "latin\\xe9",
    b'quo"te\\': 'quo"te\\',
    b"\x1b[31m": "\\x1b[31m",
    b"x" * 250: "x" * 250,
}


async def test_odd_names_of_files_and_of_the_workspace(rig):
    project = Project.with_a_bug(rig.folder / "a, b:c\\d é=1")
    for name in ODD_NAMES:
        project.write(os.fsdecode(name), "old\n")
    project.commit()

    async def write(text, suffix=b""):
        names = [name + suffix for name in ODD_NAMES]
        script = python(f"for name in {names!a}: open(name, 'w').write({text!r})")
        return await rig.run(script, project=project)

    assert (await write("old\n")).status == "success"
    edited = await write("new\n")
    assert violations(edited) == seen(rig, *((shown, "modified") for shown in ODD_NAMES.values()))
    assert edited.model_dump_json()
    if rig.backend == "overlay":
        littered = await write("new\n", b".log")
        assert f"discarded {len(ODD_NAMES)} new ignored files" in littered.fence.warnings[0]


async def test_a_workspace_that_holds_the_root_of_pidexd(rig):
    """Its state changes all through the lane, and is neither the lane's doing nor in its reach."""
    rig.places = Places(str(rig.project))
    rig.project.write("config/pidexd.env", "TOKEN=in-the-file\n")
    rig.project.write("state/parallel-agents/pidexd/pidexd.db", "in-the-database")
    finish = await rig.hold(after="cat config/pidexd.env state/parallel-agents/pidexd/*; git diff")
    rig.project.write("state/metrics/shop/plan.jsonl", "{}\n")
    rig.project.write("state/pipeline-events/shop/p1.jsonl", "{}\n")

    outcome = await finish()

    assert (outcome.status, outcome.fence.warnings) == ("success", [])
    assert "SELECT" in rig.transcript()
    assert ("in-the-" in rig.transcript()) == (rig.backend == "manifest")
    stray = await rig.run("echo x > config/pidexd.toml")
    assert violations(stray) == seen(rig, ("config/pidexd.toml", "created"))


@under("manifest")
async def test_a_manifest_leaves_the_locks_on_pidexd_s_database_alone(rig):
    """A process loses them when it closes the file, even after only reading it."""
    rig.places = Places(str(rig.project))
    rig.project.write(database := "state/parallel-agents/pidexd/pidexd.db", "rows")
    with (rig.project.path / database).open("r+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        lock = f"import fcntl; fcntl.lockf(open({database!r}, 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        await rig.run(python(lock))

    assert "BlockingIOError" in rig.transcript()


async def test_files_of_another_group_do_not_stand_in_the_artifact_s_way(rig):
    """A user's overlay cannot copy up what has a foreign group, and says EOVERFLOW."""
    others = [1] if os.getuid() == 0 else sorted(set(os.getgroups()) - {os.getgid()})
    if not others:
        pytest.skip("this user has only one group")
    rig.project.write("agents.output/parallel-agents/earlier.md", "earlier\n")
    for path in [rig.project.path, *rig.project.path.rglob("*")]:
        os.chown(path, -1, others[0])

    outcome = await rig.run("git diff; cat README.md")
    assert outcome.status == "success", outcome.message

    if rig.backend == "overlay" and os.getuid():
        stray = await rig.run("echo x >> README.md")
        assert "Value too large" in rig.transcript()
        assert (stray.status, rig.project.read("README.md")) == ("success", "# Shop\n")


async def test_the_limit_on_a_manifest(rig):
    """An overlay looks only at what the lane changed, so the workspace may be any size."""
    outcome = await rig.run("echo ran", max_manifest_files=10)

    if rig.backend == "overlay":
        assert outcome.status == "success"
        outcome = await rig.run("touch $(seq 11)", max_manifest_files=10)
    else:
        assert (rig.transcript(), rig.project.artifacts()) == ("", [])
    assert outcome.error == "write-fence-manifest-failed"
    assert "more than 10 files (limits.manifest_files)" in outcome.message


@under("manifest")
async def test_a_touched_file_that_was_too_large_to_hash_counts_as_changed(rig):
    with (rig.project.path / "large.bin").open("wb") as file:
        file.truncate(33 << 20)

    assert violations(await rig.run("cat large.bin > /dev/null")) == set()
    assert violations(await rig.run("touch large.bin")) == {("large.bin", "modified")}


@under("overlay", "manifest")
async def test_a_tree_too_deep_to_read_fails_the_fence(rig):
    deep = "import os\nfor _ in range(30): os.mkdir('d' * 200); os.chdir('d' * 200)\nopen('a', 'w')"

    outcome = await rig.run(python(deep))

    assert outcome.error == "write-fence-manifest-failed"
    assert os.listdir(f"{rig.places.private}/scratch") == []
