"""Real commits and pushes, reviewed by real runs."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.installation import APPROVE, PIDEXD
from tests.support.project import BUGGY_QUERY, Project
from tests.support.waiting import until

CHECKOUT = Path(__file__).parents[3]


@pytest.fixture
def git(daemon, project, as_user, reviewer):
    daemon.lanes(a=reviewer)
    return lambda *words, where=project: as_user(daemon, where, "git", *words)


def runs_of(daemon, project):
    return [run for run in daemon.runs() if run["project"] == str(project)]


def with_a_remote(project, tmp_path):
    project.git("clone", "--quiet", "--bare", ".", str(tmp_path / "remote"))
    project.git("remote", "add", "origin", str(tmp_path / "remote"))
    project.git("fetch", "--quiet")


def test_pre_commit_judges_what_the_commit_will_hold(daemon, project, git, tmp_path):
    daemon.cli("hook", "install", "pre-commit", project)
    project.git("worktree", "add", "--quiet", str(tmp_path / "side"))
    side = Project(tmp_path / "side")
    side.write("app/db.py", BUGGY_QUERY)

    refused = git("commit", "--all", "--message", "A defect", where=side)
    assert refused.returncode == 1
    assert "The query is built from user input" in refused.stdout
    assert "git commit --no-verify" in refused.stdout
    assert "Next: git commit" in refused.stdout

    side.git("add", side.write("app/other.py", "x = 1\n"))
    daemon.cli("hook", "install", "post-commit", project)
    passed = git("commit", "--message", "Beside an unstaged defect", where=side)
    assert (passed.returncode, "was already reviewed: continue" in passed.stdout) == (0, True)


def test_a_providers_failure_refuses_a_commit_unless_no_lane_is_required(daemon, project, git):
    daemon.lanes(a="echo '503 overloaded' >&2; exit 1")
    project.write(".pidexd.toml", "require_lanes = 0\n")
    daemon.cli("hook", "install", "pre-commit", project)

    refused = git("commit", "--all", "--message", "A defect")
    assert refused.returncode == 1
    for said in ("too-few-lanes", "`require_lanes = 0` in .pidexd.toml", "git commit --no-verify"):
        assert said in refused.stdout
    assert git("commit", "--amend", "--message", "Only the message").returncode == 0

    project.git("add", ".pidexd.toml")
    project.git("commit", "--no-verify", "--message", "Require no lane")
    passed = git("commit", "--all", "--message", "Unreviewed")
    assert (passed.returncode, "NOT reviewed" in passed.stdout) == (0, True)


def test_pre_push_refuses_what_no_lane_was_shown(daemon, project, git, tmp_path):
    with_a_remote(project, tmp_path)
    project.write("app/db.py", "x = 1\n" * 2000)
    project.write("app/other.py", "x = 1\n")
    project.commit()
    daemon.set(**{"limits.inline_kb": 1})
    daemon.cli("hook", "install", "pre-push", project)

    refused = git("push", "origin", "main")
    assert refused.returncode == 1
    for said in ("incomplete-review", "`allow_partial = true`", "git push --no-verify"):
        assert said in refused.stdout


def test_pre_push_reviews_the_pushed_ref_whatever_is_checked_out(daemon, project, git, tmp_path):
    with_a_remote(project, tmp_path)
    project.git("checkout", "--quiet", "-b", "bad")
    project.commit()
    project.git("checkout", "--quiet", "-b", "good", "main")
    project.write("app/other.py", "x = 1\n")
    project.commit()
    daemon.cli("hook", "install", "pre-push", project)

    assert [git("push", "origin", ref).returncode for ref in ("bad", "good", ":good")] == [1, 0, 0]
    subjects = [run["subject"] for run in runs_of(daemon, project)]
    assert [subject["files"] for subject in subjects] == [["app/db.py"], ["app/other.py"]]
    assert [subject["branch"] for subject in subjects] == ["bad", "good"]


@pytest.mark.parametrize("terminal", [False, True])
def test_pre_push_without_refs_reviews_the_branch(daemon, project, git, tmp_path, terminal):
    with_a_remote(project, tmp_path)
    project.commit()
    ours, theirs = os.openpty()
    source = os.ttyname(theirs) if terminal else os.devnull
    hook = project.path / ".git/hooks/pre-push"
    hook.write_text(f"#!/bin/sh\n{shlex.join(PIDEXD)} hook run pre-push <{source}\n")
    hook.chmod(0o755)

    refused = git("push", "origin", "main")
    os.close(ours)
    os.close(theirs)

    assert (refused.returncode, "use_stdin" in refused.stdout) == (1, True)
    assert [run["subject"]["files"] for run in runs_of(daemon, project)] == [["app/db.py"]]


def test_a_push_of_nothing_is_not_refused_for_the_branch(daemon, project, git, tmp_path):
    project.git("branch", "pushed")
    with_a_remote(project, tmp_path)
    project.commit()
    daemon.cli("hook", "install", "pre-push", project)

    assert (git("push", "origin", "pushed").returncode, runs_of(daemon, project)) == (0, [])


def test_pre_push_to_an_empty_remote_reviews_the_first_commit_too(daemon, project, git, tmp_path):
    project.git("commit", "--quiet", "--all", "--amend", "--no-edit")
    project.commit()
    project.git("init", "--quiet", "--bare", str(tmp_path / "empty"))
    daemon.cli("hook", "install", "pre-push", project)

    assert "The query is built from user input" in git("push", "../empty", "main").stdout


def test_post_commit_starts_one_run_for_each_piece_of_new_work(daemon, project, git, reviewer):
    daemon.lanes(a=daemon.held_until("go") + reviewer)
    project.git("checkout", "--quiet", "-b", "work")
    daemon.cli("hook", "install", "post-commit", project)

    assert "in the background: pidexd wait" in git("commit", "-am", "A defect").stdout
    git("commit", "--amend", "--message", "Only the message")
    project.write("app/db.py", f"{BUGGY_QUERY}# More.\n")
    git("commit", "--all", "--amend", "--no-edit")
    assert daemon.wait(runs_of(daemon, project)[0])["gate"] == "cancelled"
    daemon.release("go")
    assert daemon.cli("wait", "HEAD", cwd=project.path).returncode == 3

    project.write("app/other.py", "x = 1\n")
    project.git("add", "app/other.py")
    assert "needs-correction" in git("commit", "--message", "Next").stdout
    assert git("rebase", "--force-rebase", "main").returncode == 0
    assert len(runs_of(daemon, project)) == 3
    assert daemon.cli("wait", "last", cwd=project.path).returncode == 0


def test_post_commit_needs_no_daemon_and_does_not_hold_git(pidexd, project, as_user, reviewer):
    pidexd.lanes(a=pidexd.held_until("go") + reviewer)
    pidexd.cli("hook", "install", "post-commit", project)

    assert as_user(pidexd, project, "git", "commit", "-am", "A defect").returncode == 0
    pidexd.release("go")
    waited = pidexd.cli("wait", "last", "--json", cwd=project.path)
    assert json.loads(waited.stdout)["gate"] == "needs-correction"
    until(lambda: not pidexd.processes(), "the background review to end")


def test_a_shared_hooks_folder_spares_other_repositories(daemon, project, git, tmp_path):
    other = Project.with_a_bug(tmp_path / "other")
    for repository in (project, other):
        repository.git("config", "core.hooksPath", str(tmp_path / "everyone"))
    daemon.cli("hook", "install", "pre-commit", project)

    assert git("commit", "-am", "A defect", where=other).returncode == 0
    assert git("commit", "-am", "A defect").returncode == 1


@pytest.mark.slow
def test_the_pre_commit_framework_runs_the_shipped_hooks(daemon, project, git, as_user, tmp_path):
    source = Project.empty(tmp_path / "source")
    shutil.copy(CHECKOUT / ".pre-commit-hooks.yaml", source.path)
    hooks = [{"id": f"pidexd{suffix}"} for suffix in ("", "-pre-push", "-post-commit")]
    config = {"repos": [{"repo": str(source), "rev": source.commit(), "hooks": hooks}]}
    project.git("add", project.write(".pre-commit-config.yaml", json.dumps(config)))
    project.git("commit", "--quiet", "--message", "Use pre-commit")
    with_a_remote(project, tmp_path)
    kinds = [f"--hook-type={kind}" for kind in ("pre-commit", "pre-push", "post-commit")]
    assert as_user(daemon, project, "pre-commit", "install", *kinds).returncode == 0

    refused = git("commit", "--all", "--message", "A defect")
    assert (refused.returncode, "The query is built" in refused.stdout) == (1, True)
    forced = git("commit", "--all", "--no-verify", "-m", "A defect")
    assert "was already reviewed: needs-correction" in forced.stdout
    refused = git("push", "origin", "main:first")
    assert (refused.returncode, "The query is built" in refused.stdout) == (1, True)


def test_a_hook_has_its_own_lanes_and_says_when_it_reuses_a_run(daemon, project):
    daemon.lanes(slow=APPROVE)
    daemon.set(**{"hooks.pre-commit.lanes": [daemon.script("quick", APPROVE)]})
    project.git("add", "--all")

    first, second = (daemon.cli("hook", "run", "pre-commit", cwd=project.path) for _ in range(2))
    assert ["script/quick" in first.stdout, "script/slow" in first.stdout] == [True, False]
    assert ["Reused" in done.stdout for done in (first, second)] == [False, True]
    assert [lane["model"] for lane in daemon.review(project)["lanes"]] == ["slow"]


def test_a_hook_with_only_a_linter_names_the_lane_that_can_clear_a_finding(
    daemon, project, reviewer
):
    daemon.lanes(model=reviewer)
    daemon.set(**{"runners.lint.command": ["true"], "runners.lint.kind": "linter"})
    daemon.set(**{"hooks.pre-commit.lanes": ["lint"]})
    daemon.review(project)
    project.git("add", project.write("app/db.py", f"{BUGGY_QUERY}# The caller checks it now.\n"))

    refused = daemon.cli("hook", "run", "pre-commit", cwd=project.path)
    assert "Next: pidexd review --staged --lane script/model " in refused.stdout
    daemon.lanes(model=APPROVE)
    daemon.cli("review", "--staged", "--lane", "script/model", cwd=project.path)
    assert daemon.cli("hook", "run", "pre-commit", cwd=project.path).returncode == 0
