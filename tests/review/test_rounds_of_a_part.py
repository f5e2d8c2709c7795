"""Rounds in which one run reviews the working tree, and the next only what is staged."""

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.project import BUGGY_QUERY, FINDING, SAFE_QUERY, routing


@pytest.fixture
def found(daemon, project):
    project.write("app/db.py", "import os\n" * 300 + BUGGY_QUERY)
    daemon.lanes(a=writes(FINDING + routing("REJECTED")))
    [finding] = daemon.review(project)["findings"]
    daemon.lanes(a=APPROVE)
    project.git("add", project.write("app/other.py", "x = 1\n"))
    return finding["fingerprint"]


def test_a_defect_that_is_not_staged_is_neither_gone_nor_forgotten(daemon, project, found):
    for _ in range(2):
        staged = daemon.review(project, staged=True)
        assert (staged["gate"], staged["findings"], staged["gone_findings"]) == ("continue", [], [])
        assert [old["fingerprint"] for old in staged["unseen_findings"]] == [found]
        [warning] = staged["warnings"]
        assert f"[{found}] is not in what was reviewed" in warning

    [finding] = daemon.review(project)["findings"]
    assert (finding["fingerprint"], finding["round"]) == (found, "unconfirmed")


def test_it_is_gone_once_it_is_mended(daemon, project, found):
    daemon.review(project, staged=True)
    project.write("app/db.py", SAFE_QUERY)

    staged = daemon.review(project, staged=True)
    assert ([old["fingerprint"] for old in staged["gone_findings"]], staged["warnings"]) == (
        [found],
        [],
    )
    assert daemon.review(project)["gone_findings"] == []
