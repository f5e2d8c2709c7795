"""Requests at which a gate could claim more than was reviewed."""

import pytest

from pidexd.findings.answer.reading import joined, read_answer
from tests.support.installation import APPROVE, writes
from tests.support.needs import need_fence
from tests.support.project import FINDING, routing


@pytest.mark.parametrize("rule", ["scratch/", "*"])
def test_a_project_that_git_ignores_is_reviewed_whole(daemon, project, rule):
    project.write(".git/info/exclude", f"{rule}\n")
    project.write("scratch/tool/main.py", "x = 1\n")
    daemon.lanes(a=f"cat main.py; {APPROVE}")
    run = daemon.review(project.path / "scratch/tool")

    assert (run["gate"], run["subject"]["kind"]) == ("continue", "workspace")
    assert daemon.transcript(run, run["lanes"][0]) == "x = 1\n"
    assert not run["subject"]["stale"]


def test_a_dot_folder_does_not_make_a_cache_of_new_source(daemon, project):
    source = [".github/target/run.py", "build/.ci/deploy.sh", "target/.cargo/config.toml"]
    caches = [".tox/py/lib/x.py", "build/__pycache__/x.pyc", "web/.next/page.js", ".coverage"]
    for path in (*source, *caches):
        project.write(path, "x = 1\n")
    daemon.lanes(a=APPROVE)

    assert daemon.review(project)["subject"]["files"] == sorted([*source, "app/db.py"])


@pytest.mark.parametrize(
    ("path", "asked", "stale"),
    [
        ("build/tracked.py", {}, True),
        ("build/new.py", {"staged": True}, True),
        ("build/plan.md", {"trigger": "after-plan", "inputs": ["build/plan.md"]}, True),
        ("build/new.py", {}, False),
    ],
)
def test_only_new_build_output_leaves_a_live_subject_fresh(daemon, project, path, asked, stale):
    need_fence("landlock")
    project.write("build/tracked.py", "x = 1\n")
    project.write("build/plan.md", "# Plan\n")
    project.commit()
    project.git("add", project.write("app/new.py", "x = 1\n"))
    daemon.set(fence="landlock")
    daemon.lanes(a=daemon.held_until("go") + APPROVE)
    run = daemon.submit(project, **asked)
    daemon.until_holding(run)
    project.write(path, "x = 2\n")
    if asked.get("staged"):
        project.git("add", path)
    daemon.release("go")

    assert daemon.wait(run)["subject"]["stale"] is stale


def test_a_plan_that_nobody_named_is_not_reused(daemon, project):
    daemon.lanes(a=APPROVE)
    project.write("agents.output/plan.md", "first\n")
    first = daemon.review(project, "after-plan")
    project.write("agents.output/plan.md", "second\n")

    assert daemon.review(project, "after-plan", reuse=True)["run_id"] != first["run_id"]


def test_a_working_tree_does_not_join_a_commits_run(daemon, project):
    project.commit()
    daemon.lanes(a=daemon.held_until("go") + APPROVE)
    first = daemon.submit(project, pipeline_id="p", commit="HEAD")
    second = daemon.submit(project, pipeline_id="p", require_fresh=True)
    project.write("app/later.py", "x = 1\n")
    daemon.release("go")

    assert second["subject"]["tree"] == first["subject"]["tree"]
    assert daemon.wait(first)["gate"] == "continue"
    assert daemon.wait(second)["error"] == "subject-changed"


def test_a_run_under_adjudication_is_joined_only_by_a_request_that_adds_nothing(daemon, project):
    daemon.lanes(a=writes(FINDING + routing("REJECTED")))
    daemon.adjudicator(daemon.held_until("go") + writes(routing("APPROVED", "pidex-security")))
    first = daemon.submit(project, pipeline_id="p")
    daemon.until(first, lambda run: run["state"] == "adjudicating")
    again = daemon.submit(project, pipeline_id="p")
    rejection = project.primary("REJECTED", "pidex-implementer")
    rejected = daemon.submit(project, pipeline_id="p", primary_artifact=rejection)
    stricter = daemon.submit(project, pipeline_id="p", require_lanes=2)
    daemon.release("go")

    assert daemon.wait(again)["run_id"] == first["run_id"]
    assert daemon.wait(rejected)["skipped"] == "primary-failed"
    assert daemon.wait(stricter)["error"] == "too-few-lanes"


def test_a_folder_of_plans_that_was_not_read_whole_is_a_gap(daemon, project):
    for number in range(201):
        project.write(f"plans/{number}.md", "step\n")
    daemon.lanes(a=APPROVE)
    run = daemon.review(project, "after-plan", inputs=["plans"], require_coverage=True)

    assert run["subject"]["omitted"] == [{"path": "plans", "reason": "too-large"}]
    assert run["error"] == "incomplete-review"


def test_a_plan_without_text_does_not_pass_but_a_stray_nul_does_no_harm(daemon, project):
    daemon.lanes(a=APPROVE)
    errors = []
    for data in (b" \n", b"%PDF-1.7\n" + bytes(range(256)) * 4, b"# Plan\0\n" + b"A step.\n" * 9):
        (project.path / "plan.md").write_bytes(data)
        asked = {"plan": "plan.md", "inputs": ["README.md"], "require_coverage": True}
        errors.append(daemon.review(project, "after-plan", **asked)["error"])

    assert errors == ["incomplete-review", "incomplete-review", None]


def test_a_demand_for_lanes_holds_when_it_comes_with_the_awaited_primary(daemon, project):
    daemon.lanes(a=APPROVE)
    first = daemon.submit(project, pipeline_id="p", await_primary=True)
    daemon.until(first, lambda run: run["state"] == "waiting-for-primary")
    asked = {"primary_artifact": project.primary(), "require_lanes": 2}
    run = daemon.review(project, pipeline_id="p", **asked)

    assert (run["run_id"], run["error"]) == (first["run_id"], "too-few-lanes")


def test_a_stash_that_is_popped_under_a_live_lane_is_warned_of(daemon, project):
    need_fence("landlock")
    daemon.set(fence="landlock")
    daemon.lanes(a=daemon.held_until("go") + APPROVE)
    run = daemon.submit(project)
    daemon.until_holding(run)
    project.git("stash", "--quiet")
    project.git("stash", "pop", "--quiet")
    daemon.release("go")
    run = daemon.wait(run)
    again = daemon.review(project, reuse=True)

    assert not run["subject"]["stale"]
    assert run["warnings"][-1].endswith("were rewritten meanwhile: app/db.py")
    assert again["run_id"] != run["run_id"]
    assert again["subject"]["reuse_key"]


@pytest.mark.parametrize("pattern", ["app/[id]", "app/\\[id]/*.py", "{project}/app/[id]/page.py"])
def test_a_path_may_be_absolute_or_hold_brackets(daemon, project, pattern):
    project.write("app/[id]/page.py", "x = 1\n")
    daemon.lanes(a=APPROVE)
    run = daemon.review(project, path=[pattern.format(project=project)])

    assert run["reviewed"]
    assert run["subject"]["omitted"] == [{"path": "app/db.py", "reason": "excluded"}]


def test_a_serious_remark_in_one_part_is_not_lost_in_the_whole():
    remark = "There is a critical security hole in the login.\n"
    whole = joined([read_answer(remark), read_answer("NO_FINDINGS\n")])

    assert (whole.rejects, whole.is_unexplained) == (True, True)
