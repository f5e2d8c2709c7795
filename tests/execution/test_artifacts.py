"""Only a regular file within the limit is published, and only into the workspace."""

import os

import pytest

from pidexd.execution.lifecycle import run_lane
from pidexd.source.base import WorkspaceError
from tests.execution.rig import contents, under
from tests.support.installation import APPROVE

ARTIFACT = '"$PIDEX_LANE_ARTIFACT"'


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (f"ln -s ../../.env {ARTIFACT}", "is a link"),
        (f"mkfifo {ARTIFACT}", "is a pipe"),
        (f"mkdir {ARTIFACT} && echo x > {ARTIFACT}/inside", "is a folder"),
    ],
    ids=["link", "pipe", "folder"],
)
async def test_an_artifact_that_is_no_file_is_refused(rig, make, problem):
    rig.project.write(".env", "KEY=1\n")

    outcome = await rig.run(f"rm -f {ARTIFACT}; {make}", then="true")

    assert (outcome.error, outcome.artifact) == ("expected-output-missing", None)
    assert ("is missing or empty" if rig.backend == "landlock" else problem) in outcome.message
    # A folder that a lane really made may hold files that it moved there, so it stays.
    assert len(rig.project.artifacts()) == ((rig.backend, problem) == ("manifest", "is a folder"))
    assert rig.project.read(".env") == "KEY=1\n"


async def test_the_limit_on_an_artifact_is_exact(rig):
    fits = await rig.run(f"yes | head -c 4096 > {ARTIFACT}", then="", max_artifact_bytes=4096)
    over = await rig.run(f"yes | head -c 4097 > {ARTIFACT}", then="", max_artifact_bytes=4096)

    assert rig.project.read(fits.artifact) == "y\n" * 2048
    assert over.message == "the artifact is larger than 4 KiB (limits.artifact_kb)"
    assert rig.project.artifacts() == [os.path.basename(fits.artifact)]


async def test_a_failed_lane_s_artifact_is_not_published(rig):
    outcome = await rig.run(f"{APPROVE}echo 'out of luck' >&2; exit 1")

    assert (outcome.error, outcome.message) == ("child-pi-failed", "out of luck")
    assert rig.project.artifacts() == []


async def test_a_file_that_is_already_there_is_not_overwritten(rig):
    place, job = await rig.prepare("")
    rig.project.write(job.artifact, "the user's\n")

    assert (await run_lane(place, job)).error == "expected-output-exists"
    assert rig.project.read(job.artifact) == "the user's\n"


@pytest.mark.parametrize("link", ["agents.output", "agents.output/parallel-agents"])
async def test_an_output_folder_that_is_a_link_is_refused(rig, link):
    (rig.project.path / link).parent.mkdir(exist_ok=True)
    (rig.project.path / link).symlink_to(rig.home)

    with pytest.raises(WorkspaceError, match=f"{link} is a link"):
        await rig.run("")

    assert os.listdir(rig.home) == []


@under("overlay", "manifest")
async def test_a_lane_cannot_have_a_file_from_elsewhere_published_or_removed(rig):
    place, job = await rig.prepare(
        'rmdir agents.output/parallel-agents; ln -s "$HOME" agents.output/parallel-agents', then=""
    )
    bait = rig.home / os.path.basename(job.artifact)
    bait.write_text("NO_FINDINGS\n")

    outcome = await run_lane(place, job)
    await place.release(job)

    assert (outcome.error, outcome.artifact) == ("write-fence-violation", None)
    assert bait.exists()


@under("overlay")
async def test_a_link_that_appears_while_the_lane_runs_is_not_followed(rig):
    finish = await rig.hold()
    (rig.project.path / "agents.output").symlink_to(rig.home)

    outcome = await finish()

    assert (outcome.status, outcome.error) == ("failed", "write-fence-manifest-failed")
    assert "agents.output is a link" in outcome.message
    assert contents(rig.home) == {}


def test_a_run_says_that_the_output_folder_is_a_link(pidexd, project):
    (project.path / "agents.output").symlink_to(pidexd.folder / "latches")
    pidexd.lanes(lane=APPROVE)

    run = pidexd.start().review(project)

    assert (run["gate"], run["error"]) == ("blocked", "write-fence-manifest-failed")
    assert "agents.output is a link" in run["message"]
    assert os.listdir(pidexd.folder / "latches") == []
