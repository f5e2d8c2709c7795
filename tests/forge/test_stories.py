"""Whole stories of a pull request, on a real Gitea and on the stand-ins."""

import pytest

from pidexd.forge.memory import read_memory
from tests.forge.team import (
    BUGGY_CART,
    CART,
    GITEA,
    OUTSIDE,
    PROVEN,
    UNPROVEN,
    on,
    rejects,
    summary_of,
    threads_of,
)
from tests.support.installation import writes

FAILED = {"github": "failure", "gitea": "failure", "gitlab": "failed"}


def states(run):
    return sorted(finding["state"] for finding in run["findings"] + run["gone_findings"])


@on("github", "gitlab", GITEA)
def test_three_pushes_each_reviewed_on_a_fresh_machine(team, forge):
    first = team.push({"cart.py": BUGGY_CART})
    machine = team.machine(rejects(PROVEN, UNPROVEN, OUTSIDE))
    run = team.review(machine=machine)

    assert (run["exit"], run["untrusted"], run["subject"]["files"]) == (3, True, ["cart.py"])
    assert run["pull_request"]["post"] == "posted", run["stderr"]
    summary, (proven, unproven) = summary_of(forge), threads_of(forge)
    assert summary.body.split("\n")[1] == f"## pidexd: Needs correction at {first[:10]}"
    assert "A cart's text runs as code." in summary.body
    assert (proven.path, proven.line, unproven.line) == ("cart.py", 2, 6)
    assert "Every order is charged too little." in proven.body
    assert "<details><summary>Proof and patch" in proven.body
    assert "this worked before your change" in proven.body
    assert "this worked before" not in unproven.body
    is_suggested = "```suggestion" in proven.body and "\n    return sum(prices)\n```" in proven.body
    assert is_suggested == (forge.kind != "gitea")

    before = forge.posted()
    assert team.post(machine, "last", "--pr", 1).returncode == 0
    assert (forge.posted(), forge.states(first)) == (before, [FAILED[forge.kind]])

    # A rebase and a force-push move the lines. The lane has nothing to say this time.
    author = team.author
    author.git("checkout", "--quiet", "main")
    author.write("cart.py", f'"""A cart."""\n\n\n{CART}')
    author.commit()
    author.git("push", "--quiet", forge.remote, "main")
    author.git("checkout", "--quiet", "-B", "search")
    second = team.push({"cart.py": f'"""A cart."""\n\n\n{BUGGY_CART}'})
    run = team.review(rejects(UNPROVEN.replace("keep their spaces", "are not stripped")))

    assert (run["exit"], sum(found["blocking"] for found in run["findings"])) == (3, 2)
    assert [thread.id for thread in threads_of(forge)] == [proven.id, unproven.id]
    assert (summary_of(forge).id, forge.states(second)) == (summary.id, [FAILED[forge.kind]])

    before = forge.posted()
    late = team.post(machine, "last")
    assert (late.returncode, forge.posted()) == (0, before)
    assert f"{second[:10]} has been pushed since" in late.stderr

    third = team.push({"cart.py": f'"""A cart."""\n\n\n{CART}\nRATE = 2\n'})
    run = team.review()

    assert (run["exit"], states(run)) == (0, ["fixed", "fixed"])
    assert forge.states(third) == ["success"]
    assert f"## pidexd: Passed at {third[:10]}" in summary_of(forge).body
    assert "**Closed:** fixed: its proof passes now" in threads_of(forge)[0].body
    for thread in threads_of(forge):
        assert ("**Closed:**" in thread.body, thread.resolved) == (True, forge.can_resolve)


@on("github", "gitlab", GITEA)
def test_a_forks_finding_is_dismissed_by_the_owner_and_not_by_a_stranger(team, forge):
    head = team.push({"cart.py": BUGGY_CART}, from_a_fork=True)
    [finding] = team.review(rejects(UNPROVEN))["findings"]
    command = f"/pidexd dismiss {finding['fingerprint']} The printer trims them."

    forge.say("stranger", command)
    assert team.review(rejects(UNPROVEN))["exit"] == 3

    said = forge.say("owner", command, reply_to=threads_of(forge)[0])
    run = team.review(rejects(UNPROVEN))

    assert (run["exit"], run["findings"][0]["dismissed"]) == (0, "The printer trims them.")
    assert forge.states(head)[-1] == "success"
    [thread] = threads_of(forge)
    assert "dismissed by a person: The printer trims them." in thread.body
    assert thread.resolved == forge.can_resolve

    forge.unsay(said)
    assert team.review()["exit"] == 3
    [thread] = threads_of(forge)
    assert ("**Closed:**" in thread.body, thread.resolved) == (False, False)


@on("github", GITEA)
def test_the_token_and_the_checkout_stay_out_of_it(team, forge):
    head = team.push({"cart.py": BUGGY_CART})
    machine = team.machine(f"env; git config -l; git log --format=%H; cat; {rejects(PROVEN)}")
    checkout = machine.checkout
    checkout.write("cart.py", "# An edit of the user's own.\n")
    status = checkout.git("status", "--porcelain")
    stamps = {path: path.lstat().st_mtime_ns for path in checkout.path.glob(".git/**/*")}

    run = team.review(machine=machine.start())

    assert (run["findings"][0]["proof_status"], len(threads_of(forge))) == ("proven", 1)
    transcript = machine.transcript(run, run["lanes"][0])
    assert "Search by name\n\nLets people search." in transcript
    assert "PIDEX_LANE_ARTIFACT=" in transcript
    assert f"\n{head}\n" in transcript
    assert forge.variable not in transcript
    assert {path: path.lstat().st_mtime_ns for path in checkout.path.glob(".git/**/*")} == stamps
    assert checkout.git("status", "--porcelain") == status
    assert checkout.read("cart.py") == "# An edit of the user's own.\n"
    files = [path for path in machine.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if forge.token.encode() in path.read_bytes()]


@on("github", "gitlab", GITEA)
def test_a_finding_on_removed_lines_has_its_thread_on_the_old_side(team, forge):
    start = CART.replace("def total", "import os\n\n\ndef total")
    team.push({"cart.py": start.replace("def label(name):\n    return name.strip()\n", "")})
    quote = "\n  ```\n  def label(name):\n      return name.strip()\n  ```"
    removal = UNPROVEN.replace(" `return name.upper()`", quote).replace("line: 6", "line: 5-6")

    machine = team.machine(rejects(removal))
    run = team.review(machine=machine)

    [finding], [thread] = run["findings"], threads_of(forge)
    assert (finding["line"], finding["end_line"], finding["removal_line"]) == (5, 6, 8)
    assert (thread.path, thread.is_removed, thread.line) == ("cart.py", True, 6)
    printed = " ".join(machine.cli("runs", run["run_id"]).stdout.split())
    assert all("in code that was removed" in text for text in (thread.body, printed))


@on("github", "gitlab", GITEA)
def test_a_merged_pull_request_is_reviewed_as_it_was_merged(team, forge):
    head = team.push({"cart.py": BUGGY_CART, ".pidexd.toml": 'exclude = ["cart.py"]\n'})
    forge.merge()
    team.author.write("later.py", "x = 1\n")
    team.author.commit()
    team.author.git("push", "--quiet", forge.remote, "search")

    run = team.review(rejects(PROVEN))

    subject = run["subject"]
    assert (run["exit"], subject["head"], subject["files"]) == (
        3,
        head,
        [".pidexd.toml", "cart.py"],
    )
    assert run["findings"][0]["proof"]["on_base"] == "passes"
    assert (forge.states(head), len(threads_of(forge))) == ([FAILED[forge.kind]], 1)


@pytest.mark.slow
def test_renaming_a_file_that_the_pull_request_adds_clears_nothing(team):
    team.push({"labels.py": "def label(name):\n    return name.upper()\n"})
    team.review(rejects(UNPROVEN.replace("cart.py", "labels.py")))
    team.author.git("mv", "labels.py", "names.py")
    team.push({})

    run = team.review()

    assert (run["exit"], [found["file"] for found in run["findings"]]) == (3, ["names.py"])


@pytest.mark.slow
@pytest.mark.parametrize("part", [("--path", "web"), ("--path", "none"), ("--exclude", "cart.py")])
def test_a_review_of_one_part_does_not_pass_over_a_finding_in_another(team, forge, part):
    head = team.push({"cart.py": BUGGY_CART, "web/page.py": "x = 1\n"})
    team.review(rejects(UNPROVEN))

    run = team.review(flags=("--post", *part))

    assert (run["exit"], set(forge.states(head))) == (3, {"failure"})


@pytest.mark.slow
def test_no_path_of_the_reviewing_machine_is_posted(team, forge):
    team.push({"cart.py": BUGGY_CART})
    machine = team.machine(rejects(PROVEN.replace("python3 -B", "pwd; echo $TMPDIR; python3 -B")))
    machine.set(**{"runners.vague.command": ["sh", "-c", writes("The cart gives me pause.\n")]})
    machine.set(**{"runners.broken.command": ["sh", "-c", "echo no $PWD/key >&2; exit 1"]})
    machine.set(lanes=["inline/model", "vague", "broken"])

    run = team.review(machine=machine)

    posted = "".join(comment.body for comment in forge.posted())
    posted += read_memory([summary_of(forge)], []).model_dump_json()
    assert str(machine.folder) in run["findings"][0]["proof"]["before"]
    assert "no ./key" in posted
    assert str(machine.folder) not in posted
