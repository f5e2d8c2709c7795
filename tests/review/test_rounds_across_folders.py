"""A review of a repository and a review of one of its folders answer for the same findings."""

import contextlib
import sqlite3

import pytest

from tests.review.test_later_rounds import STOPS, answers
from tests.support.installation import APPROVE, writes
from tests.support.needs import need_fence
from tests.support.project import BUGGY_QUERY, FINDING, SAFE_QUERY

both_ways = pytest.mark.parametrize(("first", "second"), [("", "app"), ("app", "")])


def rejects(folder):
    return writes(FINDING.replace("app/", "") if folder else FINDING)


@pytest.fixture
def review(daemon, project):
    def run(folder, script=APPROVE, **fields):
        lanes = [daemon.script("lane", script)]
        return daemon.review(project.path / folder, lanes=lanes, **fields)

    return run


@pytest.fixture
def listed(daemon, project):
    def fingerprints():
        found = daemon.ok("GET", f"/v1/findings?project={project}")["findings"]
        return [finding["fingerprint"] for finding in found]

    return fingerprints


@both_ways
def test_a_finding_stops_the_other_folder_until_it_is_mended(
    review, project, listed, first, second
):
    review(second, reuse=True)
    review(first, rejects(first))
    run = review(second, reuse=True)
    [found] = run["findings"]
    assert (run["gate"], found["file"]) == (STOPS, "db.py" if second else "app/db.py")
    assert listed() == [found["fingerprint"]]
    [repeated] = review(second, rejects(second))["findings"]
    assert (repeated["fingerprint"], repeated["round"]) == (found["fingerprint"], "open")
    assert len(review(first)["findings"]) == len(listed()) == 1

    project.write("app/db.py", f"{SAFE_QUERY}# Mended\n")
    assert (len(review(second)["gone_findings"]), listed()) == (1, [])
    assert review(second)["gone_findings"] == review(first)["findings"] == []
    project.write("app/db.py", BUGGY_QUERY)
    assert [review(folder)["gate"] for folder in (first, second)] == [STOPS, STOPS]


@both_ways
def test_it_follows_its_code_to_a_new_branch_and_is_withdrawn_there_once(
    review, project, first, second
):
    review(first, rejects(first))
    project.git("switch", "--quiet", "--create", "topic")
    project.write("app/db.py", f"import os\n{BUGGY_QUERY}")
    assert review(second, answers("open"))["gate"] == STOPS
    review(second, answers("withdrawn: The name is fixed."))
    assert review(second)["findings"] == review(first)["findings"] == []


@both_ways
@pytest.mark.parametrize("flags", [[], ["--shared"]])
def test_a_dismissal_under_either_name_holds_in_both(
    review, daemon, project, listed, first, second, flags
):
    runs = review(first, rejects(first)), review(second)
    for name in [run["findings"][0]["fingerprint"] for run in runs]:
        daemon.cli("dismiss", name, "--reason", "Trusted.", *flags, cwd=project.path)
        assert listed() == []
        assert review(first)["gate"] == review(second)["gate"] == "continue"
        daemon.cli("dismiss", name, "--undo", cwd=project.path)
        assert len(listed()) == 1


def test_what_both_folders_stored_apart_is_one_finding(review, daemon, project, listed):
    """The first release kept each folder's findings to itself, with no repository."""
    for folder in ("", "app"):
        review(folder, rejects(folder), pipeline_id="apart")
    with contextlib.closing(sqlite3.connect(daemon.private / "pidexd.db")) as database, database:
        database.execute(
            "UPDATE findings SET series = 'branch:main', repository = NULL, prefix = NULL"
            " WHERE series = 'pipeline:apart'"
        )
    assert len(listed()) == 2

    assert len(review("")["findings"]) == len(listed()) == 1


def test_the_list_says_at_which_folder_a_path_starts(review, daemon, project):
    review("app", rejects("app"))
    assert f"{project}/app" in daemon.cli("findings", cwd=project.path).stdout


def test_the_same_code_in_two_folders_is_two_findings(review, daemon, project):
    project.write("admin/db.py", BUGGY_QUERY)
    for folder in ("app", "admin"):
        assert len(review(folder, rejects(folder))["findings"]) == 1
    names = {found["file"]: found["fingerprint"] for found in review("")["findings"]}
    daemon.cli("dismiss", names["app/db.py"], "--reason", "Trusted.", "--shared", cwd=project.path)

    assert [found["file"] for found in review("")["findings"]] == ["admin/db.py"]
    assert (review("app")["gate"], review("admin")["gate"]) == ("continue", STOPS)


def test_code_that_has_only_left_the_folder_is_still_open_at_the_root(review, project):
    review("", rejects(""))
    (project.path / "app/db.py").rename(project.path / "queries.py")
    assert review("app")["gate"] == "continue"

    run = review("")
    assert (run["gate"], run["findings"][0]["file"]) == (STOPS, "queries.py")


def test_a_finding_beyond_the_folder_stops_the_change_that_it_was_blamed_on(review, project):
    project.commit(project.write("lib/api.py", "x = 1\n"))
    project.write("lib/api.py", "x = 2\n")
    review("", rejects(""))
    project.write("lib/api.py", "x = 3\n")

    run = review("lib")
    assert (run["gate"], run["findings"][0]["file"]) == (STOPS, "../app/db.py")
    assert review("")["gate"] == STOPS


@both_ways
def test_a_proof_runs_in_the_folder_that_it_was_written_for(review, project, first, second):
    need_fence("overlay")
    path = "add.sh" if first else "app/add.sh"
    good, bad = 'echo "$(($1 + $2))"', 'echo "$(($1 - $2))"'
    script = f'[ "$(sh {path} 1 2)" = 3 ]'
    finding = (
        f"### [high] The sum subtracts\n- file: {path}\n- evidence: `{bad}`\n"
        f"- proof:\n  ```sh\n  {script}\n  ```\n- patch:\n  ```diff\n  -{bad}\n  +{good}\n  ```\n"
    )
    project.write("app/add.sh", f"{bad}\n")
    [proven] = review(first, writes(finding))["findings"]
    [carried] = review(second)["findings"]
    assert f"+++ b/{carried['file']}\n" in carried["proof"]["patch"]
    assert review(first)["findings"][0]["proof"] == proven["proof"]

    project.write("app/add.sh", "expr $1 - $2\n")
    assert review(second)["gate"] == STOPS
    project.write("app/add.sh", f"{good}\n")
    assert [gone["cleared_by"] for gone in review(second)["gone_findings"]] == ["its proof"]
