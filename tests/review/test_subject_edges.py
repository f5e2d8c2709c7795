"""Requests at which a gate could claim more than was reviewed."""

import pytest

from tests.support.installation import APPROVE


@pytest.mark.parametrize("rule", ["scratch/", "*"])
def test_a_project_that_git_ignores_is_reviewed_whole(daemon, project, rule):
    project.write(".git/info/exclude", f"{rule}\n")
    project.write("scratch/tool/main.py", "x = 1\n")
    daemon.lanes(a=f"cat main.py; {APPROVE}")
    run = daemon.review(project.path / "scratch/tool")

    assert (run["gate"], run["subject"]["kind"]) == ("continue", "workspace")
    assert daemon.transcript(run, run["lanes"][0]) == "x = 1\n"
    assert not run["subject"]["stale"]
