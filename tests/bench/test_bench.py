import json
import signal
import subprocess
import sys
import venv

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.project import Project, routing
from tests.support.provider import bash, pi_review
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("overlay")

BROKEN, SOUND = "    return sum(prices[1:])", "    return sum(prices)  # mended-later"
PROOF = "python -c 'import cart; assert cart.total([2, 3]) == 5'"


def report(proof=PROOF, line=BROKEN):
    text = "### [high] The first price is lost\n- file: src/cart.py\n"
    return text + f"- evidence: `{line.strip()}`\n- proof:\n  ```sh\n  {proof}\n  ```\n"


def finding(proof=PROOF, line=BROKEN):
    """A lane that reports the defect, and approves the control."""
    rejects = writes(report(proof, line) + routing("REJECTED"))
    return f"if test -e tax.py; then\n{APPROVE}else\n{rejects}fi\n"


def cart(line):
    return f"CURRENCY = 'EUR'\n\n\ndef total(prices):\n{line}\n"


@pytest.fixture
def shop(tmp_path):
    """A defect, a control and the fix, with an editable install of today's code."""
    project = Project.empty(tmp_path / "shop")
    project.write(".gitignore", ".venv/\nnode_modules/\nlib/\n")
    project.commit("Start")
    project.write("src/cart.py", cart(BROKEN))
    project.defect = project.commit("Add totals")
    project.write("tax.py", "tax_rate = 19\n")
    project.write("src/cart.py", "# Shifted\n" + cart(BROKEN))
    project.control = project.commit("Add taxes")
    project.write("src/cart.py", "# Shifted\n" + cart(SOUND))
    project.fix = project.commit("Fix the total")
    venv.create(project.path / ".venv", symlinks=True)
    project.site = ".venv/lib/python{}.{}/site-packages".format(*sys.version_info)
    project.write(f"{project.site}/cart.pth", f"{project}/src\n")
    return project


def bench(pidexd, shop, *lanes, flags=(), code=0, **options):
    words = [word for lane in lanes for word in ("--lane", lane)]
    done = pidexd.cli("bench", shop, *words, "--yes", "--json", *flags, **options)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def only_the_defect(pidexd, shop):
    path = pidexd.folder / "cases.jsonl"
    path.write_text(json.dumps({"commit": shop.defect, "fix_commit": shop.fix}))
    return ["--from", path]


def counts(answer, *names):
    return {lane["name"]: tuple(lane[name] for name in names) for lane in answer["lanes"]}


def calls(pidexd):
    """How often a lane was started for each script."""
    lanes = [lane for run in pidexd.runs() for lane in run["lanes"] if lane["attempts"]]
    return {lane["model"]: sum(la["model"] == lane["model"] for la in lanes) for lane in lanes}


def test_lanes_are_graded_by_the_real_fix_and_leave_no_mark(pidexd, shop):
    sharp = pidexd.script("sharp", finding())
    blind, down = pidexd.script("blind", APPROVE), pidexd.script("down", "echo 429 >&2; exit 1")
    astray = pidexd.script("astray", finding("exit 1", "CURRENCY = 'EUR'"))
    pidexd.set(**{f"fallbacks.{json.dumps(down)}": blind})
    pidexd.adjudicator("exit 1")
    pidexd.start()
    before = shop.git("status", "--ignored", "--short"), shop.git("count-objects")

    answer = bench(pidexd, shop, sharp, astray, down)

    cases = [(case["commit"], case["fix_commit"]) for case in answer["cases"]]
    assert cases == [(shop.defect, shop.fix), (shop.control, None)]
    assert counts(answer, "cases", "located", "confirmed", "controls", "failed") == {
        sharp: (1, 1, 1, 1, 0),
        astray: (1, 0, 0, 1, 0),
        down: (0, 0, 0, 0, 2),
    }
    assert answer["recommended"] == [sharp]
    assert pidexd.ok("GET", f"/v1/benches?project={shop}")["benches"] == [answer]
    replay = pidexd.get(answer["cases"][0]["results"][0])
    assert replay["subject"]["head"] == shop.defect
    assert "Next:" not in pidexd.cli("runs", replay["run_id"]).stdout
    assert "replays an old commit" in pidexd.cli("fix", replay["run_id"], "--lane", sharp).stderr
    assert "1/1 (21–100%)" in pidexd.cli("runs", answer["bench_id"]).stdout

    # One more lane costs only that lane's calls.
    shown = pidexd.cli("bench", "--lane", sharp, "--lane", blind, "--yes", cwd=shop.path).stdout
    assert calls(pidexd) == {"sharp": 2, "astray": 2, "down": 2, "blind": 2}
    assert "1/1 (21–100%)" in shown
    assert f"too few cases to tell {sharp} from {blind}" in shown
    assert shown.endswith(f'lanes = ["{sharp}"]\n')
    pidexd.set(**{"runners.script.command": ["sh", "-c", "another program"]})
    assert bench(pidexd, shop, sharp, flags=["--dry-run"])["calls"] == 2

    assert pidexd.ok("GET", "/v1/lanes")["lanes"] == []
    assert json.loads(pidexd.cli("findings", "--all", "--json").stdout) == {"findings": []}
    assert not (pidexd.state / "parallel-agents/status.json").exists()
    assert pidexd.metric_rows() == []
    assert pidexd.cli("runs", "last").returncode == 1
    assert (shop.git("status", "--ignored", "--short"), shop.git("count-objects")) == before
    assert list(pidexd.private.glob("replays/*/*/*/.git")) == []


@pytest.mark.parametrize("isolate", [False, True])
def test_a_lane_sees_the_past_and_the_dependencies_and_nothing_later(pidexd, shop, isolate):
    other = pidexd.folder / "other"
    shop.git("worktree", "add", "--quiet", "-b", "later", str(other))
    shop.git("tag", "v2")
    shop.git("gc", "--quiet")
    for path in ("lib/built.py", "lib/bin/tool", "node_modules/.cache/cart.js"):
        shop.write(path, SOUND)
    shop.write("node_modules/left-pad/index.js", "pad")
    (shop.path / "node_modules/cart").symlink_to("../src")
    shop.write(f"{shop.site}/copied/__init__.py", SOUND)
    shop.write(f"{shop.site}/copied-1.dist-info/RECORD", "copied/__init__.py,,\n")
    shop.write(f"{shop.site}/copied-1.dist-info/direct_url.json", f'{{"url": "file://{shop}"}}')
    shop.write(
        ".venv/bin/tool", f"#!{shop}/.venv/bin/python\nimport cart; print(cart.total([2, 3]))"
    )
    (shop.path / ".venv/bin/tool").chmod(0o755)
    later = "-e 'mended-[l]ater' -e 'tax_[r]ate'"
    looks = f"""
        echo "commits: $(git log --all --format=%s | xargs)"
        echo "objects: $(git cat-file --batch-all-objects --batch | grep -ac {later})"
        echo "files: $(grep -Rls {later} . {shop} {other} {pidexd.private} | xargs)"
        echo "history: $(git -C {shop} log -1 2>/dev/null)"
        echo "reviews: $(ls agents.output/parallel-agents | xargs)"
        echo "total: $(tool)"
        echo "packages: $(cat node_modules/left-pad/index.js) $(ls node_modules/cart/cart.py)"
    """
    command = ["sh", "-c", f"{looks}\n{APPROVE}"]
    pidexd.set(**{"runners.spy.command": command, "runners.spy.isolate": isolate})
    pidexd.set(max_concurrency=1)
    path = {"PATH": f"{pidexd.environment['PATH']}:{shop}/lib/bin"}

    flags = only_the_defect(pidexd, shop)
    answer = bench(pidexd, shop, "spy/one", "spy/two", flags=flags, environment=path)

    for result in answer["cases"][0]["results"]:
        [log] = (pidexd.private / "transcripts" / result["run_id"]).iterdir()
        assert [line.strip() for line in log.read_text().splitlines()] == [
            *("commits: Add totals Start", "objects: 0", "files:", "history:", "reviews:"),
            *("total: 3", "packages: pad node_modules/cart/cart.py"),
        ]


@pytest.mark.parametrize(
    ("script", "test_command", "not_confirmable"),
    [
        (finding("python -c 'import cart, uninstalled'"), None, 1),
        (finding("exit 1"), "python -c 'import cart'", 0),
        (APPROVE, "test -e today.txt", 1),
        (APPROVE, "exit 1", 0),
    ],
    ids=["no proof runs", "only the proof is bad", "tests pass only today", "tests never pass"],
)
@pytest.mark.slow
def test_old_code_that_cannot_run_is_not_confirmable(
    pidexd, shop, script, test_command, not_confirmable
):
    shop.write("today.txt", "")
    if test_command:
        shop.write(".pidexd.toml", f"test_command = {json.dumps(test_command)}\n")
    shop.commit("Go on")
    lane = pidexd.script("lane", script)
    answer = bench(pidexd, shop, lane, flags=only_the_defect(pidexd, shop))
    assert counts(answer, "confirmed", "not_confirmable") == {lane: (0, not_confirmable)}


def test_a_folder_of_a_shallow_clone_can_be_the_project(pidexd, shop):
    clone = pidexd.folder / "clone"
    shop.git("clone", "--quiet", "--depth=4", f"file://{shop}", str(clone))
    proof = PROOF.replace("python", "python3")
    lane = pidexd.script("lane", finding(proof).replace("src/cart.py", "cart.py"))
    answer = bench(pidexd, clone / "src", lane, flags=only_the_defect(pidexd, shop))
    assert counts(answer, "located", "confirmed") == {lane: (1, 1)}


@pytest.mark.slow
def test_a_real_agent_works_on_the_old_code(pidexd, shop, provider):
    provider.serve_pi(pidexd)
    look = bash(f"python -c 'import cart; print(\"total\", cart.total([20, 30]))'; ls {shop}/src")
    provider.script(m1=pi_review(report(), "REJECTED", before=[look]))

    answer = bench(pidexd, shop, "mock/m1", flags=only_the_defect(pidexd, shop))

    assert counts(answer, "located", "confirmed") == {"mock/m1": (1, 1)}
    seen = json.dumps(provider.requests())
    assert ("total 30" in seen, "No such file" in seen, "mended-later" in seen) == (
        True,
        True,
        False,
    )


def held_lanes(pidexd):
    """One lane that answers at once, and one that waits for the latch `go`."""
    slow = pidexd.script("slow", pidexd.held_until("go") + finding())
    return [pidexd.script("quick", finding()), slow]


def until_only_the_slow_lane_is_left(pidexd):
    def is_so():
        runs = json.loads(pidexd.cli("runs", "--json").stdout)["runs"]
        states = {run["lanes"][0]["model"]: run["state"] for run in runs if run["lanes"]}
        return states == {"quick": "finished", "slow": "running"}

    until(is_so, "the quick lane's run")


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 4), (signal.SIGKILL, -9)])
@pytest.mark.slow
def test_an_interrupted_command_goes_on_without_paying_twice(pidexd, shop, number, code):
    quick, slow = held_lanes(pidexd)
    flags = only_the_defect(pidexd, shop)
    words = ["bench", shop, "--lane", quick, "--lane", slow, "--yes", *flags]
    with pidexd.spawn(*words, stdout=subprocess.DEVNULL) as command:
        until_only_the_slow_lane_is_left(pidexd)
        command.send_signal(number)
        assert command.wait(60) == code
    pidexd.release("go")

    answer = bench(pidexd, shop, quick, slow, flags=flags)

    assert counts(answer, "confirmed") == {quick: (1,), slow: (1,)}
    assert calls(pidexd.start()) == {"quick": 1, "slow": 2}


@pytest.mark.slow
def test_a_bench_outlives_its_daemon_and_a_second_one_waits_for_it(pidexd, shop):
    given = [{"commit": shop.defect, "fix_commit": shop.fix}]
    request = {"project": str(shop), "lanes": held_lanes(pidexd), "given": given}
    first = pidexd.start().ok("POST", "/v1/benches", request)
    until_only_the_slow_lane_is_left(pidexd)
    assert pidexd.until(first, lambda run: run["progress"] == "1 of 2 reviews")
    second = pidexd.ok("POST", "/v1/benches", request)
    assert pidexd.stop() == 0
    pidexd.release("go")

    assert [pidexd.start().wait(second)["gate"], pidexd.wait(first)["gate"]] == ["continue"] * 2
    answer = pidexd.ok("GET", f"/v1/benches/{second['run_id']}")
    assert [lane["confirmed"] for lane in answer["lanes"]] == [1, 1]
    assert calls(pidexd) == {"quick": 1, "slow": 1}


def test_a_bench_that_is_cancelled_while_the_daemon_is_down_pays_for_no_review(pidexd, shop):
    given = [{"commit": shop.defect, "fix_commit": shop.fix}]
    request = {"project": str(shop), "lanes": held_lanes(pidexd), "given": given}
    run = pidexd.start().ok("POST", "/v1/benches", request)
    until_only_the_slow_lane_is_left(pidexd)
    pidexd.stop(signal.SIGKILL)
    pidexd.cli("cancel", run["run_id"])
    reviews = [review for review in pidexd.start().runs() if review["lanes"]]
    gates = {review["lanes"][0]["model"]: review["gate"] for review in reviews}
    assert gates == {"quick": "needs-correction", "slow": "cancelled"}


@pytest.mark.slow
def test_a_review_that_was_cancelled_during_its_proofs_is_not_asked_for_again(pidexd, shop):
    lane = pidexd.script("lane", finding("sleep 60"))
    given = [{"commit": shop.defect, "fix_commit": shop.fix}]
    request = {"project": str(shop), "lanes": [lane], "given": given}
    first = pidexd.start().ok("POST", "/v1/benches", request)
    until(lambda: any(run["progress"] == "running 1 proof" for run in pidexd.runs()), "the proof")
    assert pidexd.cli("cancel", first["run_id"]).returncode == 0
    assert [run["gate"] for run in pidexd.runs()] == ["cancelled"] * 2

    pidexd.set(**{"proofs.timeout_seconds": 0.2})
    assert counts(bench(pidexd, shop, lane, flags=only_the_defect(pidexd, shop)), "located") == {
        lane: (1,)
    }
    assert calls(pidexd) == {"lane": 1}


def test_nothing_is_spent_unasked_or_on_bad_input(pidexd, shop):
    pidexd.lanes(one=APPROVE)
    cases = pidexd.folder / "cases.jsonl"
    plan = pidexd.cli("bench", shop, "--dry-run").stdout
    assert f"{shop.defect[:10]}  blame" in plan
    assert "1 case and 1 control take 2 model calls" in plan
    refusals = [
        ([], None, "take 2 model calls"),
        (["--since", "soon"], None, "since: "),
        (["--from", cases], '\n{"commit": "HEAD~2", "fix": "HEAD"}', "line 2: fix_commit"),
        (["--from", cases], '{"commit": "gone", "fix_commit": null}', "gone names no commit"),
        (["--from", cases], "\n", "names no case"),
    ]
    for flags, text, cause in refusals:
        cases.write_text(text or "")
        done = pidexd.cli("bench", shop, *flags)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr

    pidexd.set(fence="manifest")
    assert "needs the overlay fence" in pidexd.cli("bench", shop, "--yes").stderr
    assert calls(pidexd.start()) == {}
