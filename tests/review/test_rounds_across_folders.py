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


def accepted(daemon, folder):
    return daemon.ok("GET", f"/v1/lanes?project={folder}")["lanes"][0]["share_accepted"]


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


def test_a_finding_beyond_the_folder_is_fixed_when_its_code_is_gone(review, project):
    project.write("app/db.py", "x = 1\n")
    project.write("lib/new.py", BUGGY_QUERY)
    review("", writes(FINDING.replace("app/db.py", "lib/new.py")), exclude=["lib/"])
    assert review("app")["gate"] == STOPS

    project.write("lib/new.py", SAFE_QUERY)
    run = review("app")
    assert (run["gate"], run["gone_findings"][0]["file"]) == ("continue", "../lib/new.py")
    project.write("lib/new.py", BUGGY_QUERY)
    assert review("")["gate"] == STOPS


@pytest.mark.parametrize("between", [[], [""]])
def test_it_follows_a_folder_that_is_renamed(review, project, listed, between):
    review("app", rejects("app"))
    (project.path / "app").rename(project.path / "shop")
    for folder in (*between, "shop"):
        run = review(folder)
        assert (run["gate"], len(run["findings"]), len(listed())) == (STOPS, 1, 1)

    project.write("shop/db.py", SAFE_QUERY)
    assert review("shop")["gate"] == review("")["gate"] == "continue"


@both_ways
def test_it_follows_a_function_that_moved_before_the_other_folder_saw_it(
    review, project, first, second
):
    review(first, rejects(first))
    project.write("app/db.py", "x = 1\n")
    project.write("app/queries.py", BUGGY_QUERY)
    assert review(second)["gate"] == review(first)["gate"] == STOPS


@pytest.mark.parametrize("flags", [[], ["--shared"]])
def test_a_dismissal_is_known_under_the_other_name(review, daemon, project, listed, flags):
    runs = review("app", rejects("app")), review("")
    names = [run["findings"][0]["fingerprint"] for run in runs]
    daemon.script("fixer", "false")
    for dismissed, other in (names, reversed(names)):
        daemon.cli("dismiss", dismissed, "--reason", "Trusted.", *flags, cwd=project.path)
        for run in runs:
            done = daemon.cli("fix", run["run_id"], "--apply")
            assert (done.returncode, "not mended" in done.stderr) == (0, False)
            done = daemon.cli("fix", run["run_id"], "--lane", "script/fixer")
            assert "has been dismissed since" in done.stderr
        assert accepted(daemon, project.path / "app") == 0
        assert daemon.cli("dismiss", other, "--undo", cwd=project.path).returncode == 0
        assert len(listed()) == 1


@both_ways
def test_a_withdrawal_counts_in_its_lanes_record(review, daemon, project, first, second):
    review(first, rejects(first))
    assert accepted(daemon, project.path / first) == 1
    review(second, answers("withdrawn: The name is fixed."))
    assert accepted(daemon, project.path / first) == 0


def test_the_post_commit_hook_knows_a_finding_that_the_folder_listed_last(review, daemon, project):
    project.commit()
    review("", rejects(""), commit="HEAD")
    review("app", commit="HEAD")
    project.commit(project.write("notes.md", "Notes\n"))
    done = daemon.cli("hook", "run", "post-commit", cwd=project.path)
    assert "the last background review" in done.stderr


def test_a_folder_keeps_a_patch_that_only_the_root_can_try(review, project):
    need_fence("overlay")
    good, bad = 'echo "$(($1 + $2))"', 'echo "$(($1 - $2))"'
    project.commit(project.write("lib/add.sh", f"{bad}\n"))
    project.write("app/db.py", "x = 1\n")
    finding = (
        f"### [high] The sum subtracts\n- file: lib/add.sh\n- evidence: `{bad}`\n"
        '- proof:\n  ```sh\n  [ "$(sh lib/add.sh 1 2)" = 3 ]\n  ```\n'
        f"- patch:\n  ```diff\n  -{bad}\n  +{good}\n  ```\n"
    )
    patch = review("", writes(finding))["fix"]["patch"]
    assert (good in patch, review("app")["gate"]) == (True, STOPS)
    assert review("")["fix"]["patch"] == patch
