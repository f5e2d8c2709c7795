"""Who gets the blame while other lanes, the primary reviewer and the user are at work."""

import asyncio
import shutil

import pytest

from pidexd.execution.locks import WorkspaceLocks
from tests.execution.rig import python, under, violations
from tests.support.installation import APPROVE
from tests.support.project import Project


def work_as_user_and_primary(project):
    project.write("app/db.py", "edited = True\n")
    project.write("app/new.py", "new = True\n")
    (project.path / "README.md").unlink()
    project.commit()
    project.primary()


@under("overlay", "landlock")
async def test_the_work_of_others_is_no_violation(rig):
    first = await rig.hold("git diff", "git status")
    second = await rig.hold()
    work_as_user_and_primary(rig.project)

    outcomes = [await first(), await second()]

    assert [(item.status, violations(item)) for item in outcomes] == [("success", set())] * 2
    for outcome in outcomes:
        said = [warning.partition(":")[0] for warning in outcome.fence.warnings]
        assert said == ["the workspace changed during the review"] * (rig.backend == "landlock")
    assert rig.project.read("app/db.py") == "edited = True\n"


@under("landlock")
async def test_the_warning_names_what_changed_but_not_other_lanes_or_caches(rig):
    finish = await rig.hold()
    assert (await rig.run("")).fence.warnings == []
    rig.project.write("README.md", "# Mall\n")
    rig.project.write("app/__pycache__/db.pyc", "")

    assert (await finish()).fence.warnings == ["the workspace changed during the review: README.md"]


@under("overlay")
async def test_each_stray_write_is_pinned_on_its_own_lane(rig):
    editor = await rig.hold("echo x >> app/db.py")
    maker = await rig.hold(after="echo x > made.py")
    reader = await rig.hold(after="cat app/db.py; ls")
    work_as_user_and_primary(rig.project)

    assert violations(await editor()) == {("app/db.py", "modified")}
    assert violations(await maker()) == {("made.py", "created")}
    assert (await reader()).status == "success"
    assert "made.py" not in rig.transcript()


@under("overlay")
async def test_a_file_that_the_lane_only_opened_may_be_edited_or_deleted(rig):
    finish = await rig.hold(": >> app/db.py; : >> README.md")
    work_as_user_and_primary(rig.project)

    assert violations(await finish()) == set()


@under("overlay")
async def test_the_lane_and_the_primary_may_run_the_same_tests(rig):
    """Each leaves the same ignored files, and neither had them at the start."""
    rig.project.write(".git/info/exclude", "reports/\n")
    finish = await rig.hold(
        "echo lane > test.log; mkdir reports; echo lane > reports/1", "echo lane >> later.log"
    )
    for path in ("test.log", "later.log", "reports/2"):
        rig.project.write(path, "primary\n")

    outcome = await finish()

    assert violations(outcome) == set()
    assert "discarded 3 new ignored files" in outcome.fence.warnings[0]
    assert rig.project.read("test.log") == "primary\n"


@under("overlay")
async def test_the_user_may_change_a_folder_in_which_the_lane_left_a_cache(rig):
    rig.project.write("docs/a.md", "a\n")
    finish = await rig.hold("echo > app/db.pyc; echo > docs/a.pyc")
    (rig.project.path / "app").chmod(0o750)
    shutil.rmtree(rig.project.path / "docs")

    assert violations(await finish()) == set()


@under("overlay")
async def test_the_user_may_stage_after_the_lane_refreshed_the_index(rig):
    finish = await rig.hold("touch README.md; GIT_OPTIONAL_LOCKS=1 git status")
    rig.project.git("add", "app/db.py")

    assert violations(await finish()) == set()


async def test_only_a_manifest_blames_the_lane_for_a_user_s_change_of_mode(rig):
    finish = await rig.hold('touch "$TMPDIR/own"; chmod 600 "$TMPDIR/own" && echo allowed')
    (rig.project.path / "README.md").chmod(0o755)
    outcome = await finish()

    blamed = {("README.md", "mode-changed")} if rig.backend == "manifest" else set()
    assert violations(outcome) == blamed
    assert "allowed" in rig.transcript()
    if rig.backend == "landlock":
        assert outcome.fence.warnings == ["the workspace changed during the review: README.md"]


@under("overlay", "landlock")
async def test_a_change_of_mode_is_pinned_on_one_of_two_lanes(rig):
    innocent = await rig.hold()
    guilty = await rig.run("chmod 700 README.md")

    assert violations(guilty) == {("README.md", "mode-changed")}
    assert violations(await innocent()) == set()


@under("landlock")
@pytest.mark.parametrize(
    "call",
    [
        "os.fchmod(os.open('README.md', os.O_RDONLY), 0o600)",
        "os.chmod('README.md', 0o600, dir_fd=os.open('.', os.O_RDONLY))",
        # An access list of the owner's rw- alone.
        "os.setxattr('README.md', 'system.posix_acl_access', "
        "struct.pack('<I' + 'HHi' * 3, 2, 1, 6, -1, 4, 0, -1, 32, 0, -1))",
    ],
)
async def test_a_mode_changed_by_another_call_is_still_the_lane_s(rig, call):
    outcome = await rig.run(python(f"import os, struct; {call}"))

    assert violations(outcome) == {("README.md", "mode-changed")}, rig.transcript()


@under("manifest")
async def test_a_manifest_blames_the_lane_for_a_user_s_edit_and_reverts_nothing(rig):
    finish = await rig.hold()
    rig.project.write("README.md", "# Mall\n")

    assert violations(await finish()) == {("README.md", "modified")}
    assert rig.project.read("README.md") == "# Mall\n"


@under("manifest")
async def test_lanes_take_turns_in_a_repository_but_not_between_repositories(rig):
    finish = await rig.hold()
    inner = asyncio.create_task(rig.run("", project=rig.project.path / "app"))
    elsewhere = await rig.run("", project=Project.with_a_bug(rig.folder / "other"))

    assert elsewhere.status == "success"
    assert not (rig.project.path / "app/agents.output").exists()
    assert [(await finish()).status, (await inner).status] == ["success"] * 2


async def test_turns_hold_between_processes(tmp_path):
    """Two instances share nothing but the lock in the file system."""
    order = []

    async def later():
        async with WorkspaceLocks().hold(str(tmp_path)):
            order.append("second")

    async with WorkspaceLocks().hold(str(tmp_path)):
        waiting = asyncio.create_task(later())
        await asyncio.wait([waiting], timeout=0.2)
        order.append("first")
    await waiting

    assert order == ["first", "second"]


def test_a_violation_blocks_the_run_and_spares_the_other_lane(pidexd, project, fence):
    pidexd.lanes(clean=APPROVE, stray=f"chmod +x app/db.py\n{APPROVE}")
    pidexd.set(max_concurrency=1)
    run = pidexd.start().submit(project, await_primary=True)
    run = pidexd.until(run, lambda run: run["state"] == "waiting-for-primary" or run["gate"])

    if fence == "manifest":
        assert [lane["status"] for lane in run["lanes"]] == ["queued"] * 2
        pidexd.ok(
            "POST", f"/v1/runs/{run['run_id']}/primary", {"primary_artifact": project.primary()}
        )
    run = pidexd.wait(run)

    assert (run["gate"], run["error"], run["fence"]) == ("blocked", "write-fence-violation", fence)
    assert [lane["fence"]["violations"] for lane in run["lanes"]] == [
        [],
        [{"path": "app/db.py", "change": "mode-changed"}],
    ]
    assert any("can only detect" in text for text in run["warnings"]) == (fence == "manifest")
