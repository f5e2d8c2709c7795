"""`review --pr`, `post` and their fields on the socket, where something is out of the ordinary."""

import json
import signal

import pytest

from pidexd.core.errors import UsageError
from pidexd.records.request import ReviewRequest, parse_request
from tests.cli.mcp.test_server import call, connect
from tests.forge.stand_in import Refusal
from tests.forge.team import BUGGY_CART, CART, PROVEN, UNPROVEN, rejects, summary_of, threads_of
from tests.support.installation import APPROVE
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"post": True}, "post: it needs `pr`"),
        ({"pr": 1, "staged": True}, "staged and pr cannot"),
        ({"pr": 1, "base": "main"}, "pr and base cannot"),
        ({"pr": 1, "pipeline_id": "p"}, "pr and pipeline_id cannot"),
        ({"pr": 1, "reuse": True}, "pr and reuse cannot"),
        ({"pr": 1, "trigger": "after-plan"}, "a plan's review"),
        ({"pr": ""}, "pr: "),
    ],
)
def test_a_request_that_cannot_be_meant_is_refused(fields, cause):
    with pytest.raises(UsageError, match=cause):
        parse_request(ReviewRequest, {"project": "/p", "trigger": "after-implementation"} | fields)


def test_a_read_only_token_costs_neither_the_gate_nor_the_review(team, forge):
    team.push({"cart.py": BUGGY_CART})
    forge.read_only = True
    machine = team.machine(rejects(UNPROVEN))

    run = team.review(machine=machine)

    assert (run["exit"], run["pull_request"]["post"], forge.posted()) == (3, "failed", [])
    assert f"may not write there; to try again: pidexd post {run['run_id']}" in run["stderr"]
    assert team.post(machine, run["run_id"]).returncode == 1

    forge.read_only = False
    assert team.post(machine, run["run_id"]).returncode == 0
    stored = json.loads(machine.cli("runs", run["run_id"], "--json").stdout)
    assert (stored["pull_request"]["post"], len(threads_of(forge))) == ("posted", 1)


def test_no_review_starts_while_the_memory_cannot_be_read(team, forge):
    team.push({"cart.py": BUGGY_CART})
    forge.fail("GET", "/issues/1/comments", Refusal(403))
    machine = team.machine()

    done = machine.cli("review", "--pr", 1, "--post", cwd=machine.checkout.path)

    assert (done.returncode, machine.checkout.artifacts(), forge.statuses) == (1, [], [])
    assert "answered 403 to GET" in done.stderr


def test_a_finding_is_open_again_when_its_code_is_pushed_back(team, forge):
    team.push({"cart.py": BUGGY_CART})
    team.review(rejects(UNPROVEN))
    team.push({"cart.py": f"{CART}RATE = 2\n"})
    assert team.review()["exit"] == 0

    team.push({"cart.py": BUGGY_CART, "other.py": "x = 1\n"})

    assert team.review()["exit"] == 3
    assert [thread.resolved for thread in threads_of(forge)] == [False]


def test_the_socket_takes_an_address_and_posts_a_change_with_nothing_to_review(team, forge):
    head = team.push({"README.md": "Hello.\n"})
    machine = team.machine().start()
    fields = {"pr": f"{forge.url}/team/shop/pull/1/files", "post": True}
    request = {"project": str(machine.checkout), "trigger": "after-implementation", **fields}

    preview = machine.ok("POST", "/v1/previews", request)
    assert (preview["subject"]["head"], forge.posted()) == (head, [])
    run = machine.review(machine.checkout, **fields)

    assert (run["pull_request"]["post"], forge.states(head)) == ("posted", ["success"])
    assert "## pidexd: Nothing to review" in summary_of(forge).body


async def test_an_agent_that_waits_over_mcp_hears_of_the_post(team, forge):
    team.push({"cart.py": BUGGY_CART})
    forge.fail("POST", "/reviews", Refusal(429, headers={"Retry-After": 1}))
    machine = team.machine(rejects(UNPROVEN))
    request = {"project": str(machine.checkout), "trigger": "after-implementation"}

    async with connect(machine, machine.checkout) as client:
        started = await call(client, "start_review", request | {"pr": 1, "post": True})
        run = await call(client, "wait_for_run", {"run_id": started["run_id"]})

    assert (run["pull_request"]["post"], len(threads_of(forge))) == ("posted", 1)


def test_a_daemon_that_restarts_during_the_review_still_posts_it(team, forge):
    team.push({"cart.py": BUGGY_CART})
    machine = team.machine("echo holding; sleep 100").start()
    run = machine.submit(machine.checkout, pr=1, post=True)
    machine.until_holding(run)
    machine.stop()
    machine.set(**{"runners.inline.command": ["sh", "-c", rejects(PROVEN)]})

    run = machine.start().wait(run)

    assert (run["pull_request"]["post"], run["findings"][0]["proof_status"]) == ("posted", "proven")


def test_an_interrupt_during_a_rate_limit_leaves_the_gate(team, forge):
    team.push({"cart.py": BUGGY_CART})
    forge.fail("POST", "/issues/1/comments", Refusal(429, headers={"Retry-After": 250}))
    machine = team.machine(rejects(UNPROVEN))

    with machine.spawn("review", "--pr", 1, "--post", cwd=machine.checkout.path) as command:
        until(lambda: any(request.method == "POST" for request in forge.requests), "the post")
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == 3

    assert team.post(machine, "last").returncode == 0
    assert len(threads_of(forge)) == 1


def test_a_local_run_is_posted_only_if_it_reviewed_the_whole_pull_request(team, forge):
    team.push({"cart.py": BUGGY_CART})
    head = team.push({"other.py": "x = 1\n"})
    machine, author = team.machine(rejects(UNPROVEN)), team.author
    author.git("remote", "add", "origin", f"{forge.url}/team/shop.git")

    def review_and_post(*flags):
        machine.cli("review", *flags, cwd=author.path)
        return machine.cli("post", "last", "--pr", 1, cwd=author.path)

    assert "did not review the whole" in review_and_post("--commit", "HEAD").stderr
    of_a_part = review_and_post("--range", "main..HEAD", "--path", "other.py")
    assert "did not review the whole" in of_a_part.stderr
    author.write("other.py", "x = 2\n")
    assert "did not review the whole" in review_and_post().stderr
    assert forge.posted() == []
    assert review_and_post("--range", "main..HEAD").returncode == 0
    assert (forge.states(head), len(threads_of(forge))) == (["failure"], 1)


def test_a_fix_of_a_pull_request_stays_untrusted_and_is_not_posted(team, forge):
    team.push({"cart.py": BUGGY_CART})
    mends = "sed -i 's/upper/strip/' cart.py; echo Done. >$PIDEX_LANE_ARTIFACT"
    reviews = f"if grep -q upper cart.py; then {rejects(UNPROVEN)} else {APPROVE} fi"
    machine = team.machine(f"if [ $PIDEX_LANE_ROLE = fix ]; then {mends}; else {reviews}; fi")
    team.review(machine=machine)
    before = forge.posted()

    done = machine.cli("fix", "last", "--lane", "inline/model", "--json", cwd=machine.checkout.path)

    assert done.returncode == 0, done.stderr
    assert "+    return name.strip()" in json.loads(done.stdout)["patch"]
    runs = json.loads(machine.cli("runs", "--json").stdout)["runs"]
    assert ([run["untrusted"] for run in runs], forge.posted()) == ([True] * 3, before)
    assert "did not review the whole" in team.post(machine, runs[0]["run_id"], "--pr", 1).stderr


def test_a_fault_in_the_bases_project_file_is_named(team, forge):
    team.author.write(".pidexd.toml", "fail_on = 3\n")
    team.author.commit()
    team.author.git("push", "--quiet", forge.remote, "HEAD:main")
    team.push({"cart.py": BUGGY_CART})
    machine = team.machine()

    done = machine.cli("review", "--pr", 1, cwd=machine.checkout.path)

    assert (done.returncode, "fail_on" in done.stderr) == (1, True), done.stderr


def test_a_local_dismissal_gives_the_comment_that_dismisses_it_on_the_pull_request(team, forge):
    team.push({"cart.py": BUGGY_CART})
    machine = team.machine(rejects(UNPROVEN))
    run = team.review(machine=machine)
    words = ("dismiss", run["findings"][0]["fingerprint"][:8], "--reason", "It is\ntrimmed later.")

    for flags in ((), ("--shared",)):
        done = machine.cli(*words, *flags, cwd=machine.checkout.path)
        assert f"This does not affect {run['pull_request']['url']}" in done.stdout, done.stderr
    assert team.review(machine=machine)["exit"] == 3

    forge.say("owner", done.stdout.splitlines()[-1])
    assert team.review(machine=machine)["findings"][0]["dismissed"].startswith("It is trimmed")
