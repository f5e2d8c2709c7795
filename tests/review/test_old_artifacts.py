import json
import os

from pidexd.engine.jobs import lane_artifact, merge_artifact
from pidexd.records.run import ARTIFACT_FOLDER, Run
from pidexd.review.old_artifacts import prune_artifacts
from pidexd.source.host import HostWorkspace
from tests.support.installation import APPROVE


def artifacts_of(project, number):
    """Five runs within one second, whose ids sort against their age."""
    run = Run(run_id=f"20260101-120000-0000000{9 - number}", project="/p", trigger="after-plan")
    paths = [lane_artifact(run, "pidex-critic.script.a"), merge_artifact(run)]
    for path in paths:
        os.utime(project.path / project.write(path, "A review."), (number, number))
    return run.run_id, [os.path.basename(path) for path in paths]


async def test_only_pidexds_own_old_artifacts_go(project):
    old, tracked, unfinished, newer, newest = (artifacts_of(project, n) for n in range(5))
    project.git("add", "--force", f"{ARTIFACT_FOLDER}/{tracked[1][0]}")
    others = ["notes.md", f"{old[0]}-my-notes.md", f"{old[1][0]}.bak", f"{old[0]}-task.patch"]
    for name in others:
        project.write(f"{ARTIFACT_FOLDER}/{name}", "Mine.")

    await prune_artifacts(HostWorkspace(str(project)), 2, [unfinished[0]])

    kept = [tracked[1][0], *unfinished[1], *newer[1], *newest[1], *others]
    assert project.artifacts() == sorted(kept)


async def test_no_link_is_followed(project, tmp_path):
    for number in range(3):
        artifacts_of(project, number)
    (project.path / "agents.output").rename(tmp_path / "elsewhere")
    (project.path / "agents.output").symlink_to(tmp_path / "elsewhere")

    await prune_artifacts(HostWorkspace(str(project)), 1, [])

    assert len(project.artifacts()) == 6


def test_skipped_changes_pass_with_the_file_that_init_writes(pidexd, project):
    project.git("checkout", "--quiet", ".")
    lane = pidexd.script("a", APPROVE)
    assert pidexd.cli("init", project, "--lane", lane, "--yes").returncode == 0
    project.commit("Set pidexd up")

    reworded = pidexd.cli("review", project, "--staged", "--json")
    project.write("README.md", "# The shop\n")
    docs_only = pidexd.cli("review", project, "--json")

    runs = [json.loads(done.stdout) for done in (reworded, docs_only)]
    assert [(run["gate"], run["skipped"]) for run in runs] == [
        ("continue", "no-diff"),
        ("continue", "docs-only"),
    ]
