"""The pinned subject, from a request to its gate."""

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.project import BUGGY_LINE, BUGGY_QUERY, FINDING, SAFE_QUERY, routing

PROMPT = f'cat > "$TMPDIR/prompt"; grep -o "MARK_[a-z]*" "$TMPDIR/prompt" | sort -u; {APPROVE}'


def said(pidexd, run):
    return pidexd.transcript(run, run["lanes"][0])


def marked(project, folder, name):
    project.write(f"{folder}/{name}.py", f"MARK_{name} = 1\n" + "x = 1\n" * 80)


def test_a_running_lane_sees_the_subject_whatever_happens_to_the_files(daemon, project):
    project.write("node_modules/x.js", "module\n")
    project.write("gone/old.py", "")
    project.git("add", "gone")
    project.git("commit", "--quiet", "--message", "Pinned head")
    project.git("rm", "--quiet", "-r", "gone")
    look = "cat app/db.py node_modules/x.js; ls; git log -1 --format=%s; git diff --name-only"
    daemon.lanes(a=f"{daemon.held_until('go')}{look}\n{writes(FINDING + routing('REJECTED'))}")
    run = daemon.submit(project, require_fresh=True)
    daemon.until_holding(run)
    project.write("app/db.py", SAFE_QUERY)
    project.write("later.py", "")
    project.commit("Later head")
    daemon.release("go")
    run = daemon.wait(run)

    assert f"{BUGGY_QUERY}module\n" in said(daemon, run)
    assert said(daemon, run).endswith("Pinned head\napp/db.py\n")
    assert not {"gone", "later.py"} & set(said(daemon, run).split())
    assert run["findings"][0]["evidence_status"] == "verified"
    assert (run["gate"], run["error"], run["subject"]["stale"]) == (
        "blocked",
        "subject-changed",
        True,
    )


@pytest.mark.parametrize("fence", ["overlay", "manifest"])
def test_a_staged_subfolder_of_a_linked_worktree_is_what_lanes_read(daemon, project, fence):
    linked = type(project)(project.path.parent / "linked")
    project.git("worktree", "add", "--quiet", "-b", "topic", str(linked))
    linked.write("app/db.py", BUGGY_QUERY)
    linked.git("add", "app")
    linked.write("app/db.py", "unstaged\n")
    daemon.set(fence=fence)
    daemon.lanes(a=f"cat db.py ../README.md; git diff --cached --name-only; {APPROVE}")
    run = daemon.review(linked.path / "app", staged=True)

    assert said(daemon, run) == f"{BUGGY_QUERY}# Shop\napp/db.py\n"
    assert (run["gate"], run["subject"]["stale"]) == ("continue", False)
    assert (run["subject"]["prefix"], run["subject"]["branch"]) == ("app/", "topic")
    assert (linked.path / "app" / run["lanes"][0]["artifact"]).exists()


def test_a_plan_is_read_as_it_was_accepted(daemon, project):
    plan = project.write("agents.output/plan.md", "first\n")
    daemon.lanes(a=f"{daemon.held_until('go')}cat {plan}; {APPROVE}")
    run = daemon.submit(project, "after-plan", inputs=[plan])
    daemon.until_holding(run)
    project.write(plan, "second\n")
    daemon.release("go")
    run = daemon.wait(run)

    assert said(daemon, run).endswith("first\n")
    assert (run["gate"], run["subject"]["stale"]) == ("continue", True)


def test_a_large_change_is_split_or_its_gaps_are_named(daemon, project):
    for folder, name in (("one", "a"), ("two", "b"), ("tests", "c")):
        marked(project, folder, name)
    daemon.set(**{"limits.inline_kb": 1})
    reject = writes(FINDING + routing("REJECTED"))
    daemon.lanes(a=f'{PROMPT}\nif grep -q "^+.*SELECT" "$TMPDIR/prompt"; then\n{reject}\nfi')
    cut = daemon.review(project, pipeline_id="p", require_coverage=True, parts=1)
    alone = daemon.review(project, parts=1)
    split = daemon.review(project, require_coverage=True, parts=5)

    assert (cut["gate"], cut["error"]) == ("blocked", "incomplete-review")
    assert alone["gate"] == "needs-correction", "a finding that stops the run outranks its gap"
    assert {"path": "tests/c.py", "reason": "too-large"} in cut["subject"]["omitted"]
    assert (split["subject"]["parts"], split["subject"]["omitted"]) == (3, [])
    assert sorted(said(daemon, split).split()) == ["MARK_a", "MARK_b", "MARK_c"]
    assert (split["gate"], len(split["lanes"])) == ("needs-correction", 1)
    assert [finding["evidence"] for finding in split["findings"]] == [BUGGY_LINE]


def test_a_lane_that_fails_in_one_part_has_not_reviewed(daemon, project):
    for folder, name in (("one", "a"), ("two", "b")):
        marked(project, folder, name)
    daemon.set(**{"limits.inline_kb": 1})
    daemon.lanes(a=f'grep -q "part 2 of" && exit 1\n{APPROVE}')
    run = daemon.review(project, parts=2, require_lanes=1)

    assert (run["gate"], run["error"]) == ("blocked", "too-few-lanes")
    assert run["lanes"][0]["message"].startswith("part 2 of 2: ")


def test_only_the_same_review_is_reused(daemon, project):
    daemon.lanes(a=writes(FINDING + routing("REJECTED")))
    first = daemon.review(project)

    def is_reused(**fields):
        return daemon.review(project, reuse=True, **fields)["run_id"] == first["run_id"]

    assert is_reused()
    assert not is_reused(task="Mind the locks")
    assert not is_reused(fail_on="critical")
    project.write("app/new.py", "x = 1\n")
    assert not is_reused()
    (project.path / "app/new.py").unlink()
    assert is_reused()
    daemon.cli(
        "dismiss", first["findings"][0]["fingerprint"], "--reason", "Known", cwd=project.path
    )
    assert daemon.review(project, reuse=True)["gate"] == "continue"


def test_requests_join_and_keys_match_only_like_with_like(daemon, project):
    daemon.lanes(a=daemon.held_until("go") + APPROVE)
    first = daemon.submit(project, pipeline_id="p", idempotency_key="k")

    def joins(**fields):
        return daemon.submit(project, pipeline_id="p", **fields)["run_id"] == first["run_id"]

    assert joins()
    assert not joins(fail_on="low")
    project.write("app/new.py", "x = 1\n")
    assert not joins()
    assert joins(idempotency_key="k")
    body = {"project": str(project), "trigger": "after-implementation", "idempotency_key": "k"}
    status, answer = daemon.http("POST", "/v1/runs", body)
    assert (status, answer["error"]["code"]) == (409, "idempotency-conflict")
    assert not joins(trigger="after-plan", idempotency_key="k")
    daemon.release("go")


def test_an_empty_change_passes_a_demand_for_lanes_only_if_allowed(daemon, project):
    daemon.lanes(a=APPROVE)
    asked = {"staged": True, "require_lanes": 1}

    assert daemon.review(project, **asked)["error"] == "too-few-lanes"
    assert daemon.review(project, allow_empty=True, **asked)["gate"] == "continue"


def test_a_private_checkout_and_a_live_run_share_the_last_slot(pidexd, project):
    pidexd.set(fence="manifest", max_concurrency=1)
    pidexd.lanes(a=pidexd.held_until("go") + APPROVE)
    project.git("add", "--all")
    private = pidexd.until_holding(pidexd.start().submit(project, staged=True))
    live = pidexd.until(pidexd.submit(project), lambda run: run["fence"])

    pidexd.release("go")

    assert [pidexd.wait(run)["reviewed"] for run in (private, live)] == [True, True]
