"""A fix of a pull request's run, and the artifacts that such runs keep in pidexd's state."""

import json
import re
from pathlib import Path

from pidexd.config.places import Places
from pidexd.records.run import Run
from pidexd.server.dashboard.artifacts import read_artifact
from tests.forge.team import BUGGY_CART, PROVEN, UNPROVEN, rejects
from tests.support.installation import APPROVE, writes
from tests.support.project import routing
from tests.support.waiting import until


def shown(machine, run, path):
    """The artifact's text on the dashboard."""
    return read_artifact(Run.model_validate(run), path, Places(str(machine.folder)))["text"]


def listing(checkout):
    """Every file and folder, git's too, with each file's bytes."""
    return {path: path.is_file() and path.read_bytes() for path in checkout.path.rglob("*")}


def test_it_stays_untrusted_and_touches_neither_the_checkout_nor_the_forge(team, forge):
    team.push({"cart.py": BUGGY_CART})
    reviewer = f"if grep -q 'name.upper()$' cart.py; then\n{rejects(PROVEN, UNPROVEN)}else\n"
    machine = team.machine(f"{reviewer}git diff HEAD | grep -q strip || exit\n{APPROVE}fi")
    fixer = f'test -z "${forge.variable}" && sed -i "s/upper()/upper().strip()/" cart.py'
    fixer += " && echo Done. >$PIDEX_LANE_ARTIFACT"
    machine.set(**{"runners.fixer.command": ["sh", "-c", fixer]})
    before = listing(machine.checkout)
    review, posted = team.review(machine=machine), forge.posted()
    assert listing(machine.checkout) == before

    done = machine.cli("fix", "last", "--lane", "fixer", "--json", cwd=machine.checkout.path)

    result = json.loads(done.stdout)
    assert (done.returncode, result["open"]) == (0, []), done.stderr
    assert set(result["fixed"]) == {finding["fingerprint"] for finding in review["findings"]}
    for name in ("run_id", "fix_run_id"):
        run = json.loads(machine.cli("runs", result[name], "--json").stdout)
        assert (run["untrusted"], len(run["lanes"][0]["fence"]["isolated"])) == (True, 3)
        assert shown(machine, run, run["lanes"][0]["artifact"])
        assert team.post(machine, result[name], "--pr", 1).returncode != 0
    refused = machine.cli("fix", "last", "--apply", cwd=machine.checkout.path)
    assert (refused.returncode, "check out its branch" in refused.stderr) == (1, True)
    listed = machine.cli("runs", cwd=machine.checkout.path).stdout
    assert f"pull request 1 at {review['pull_request']['head'][:7]}" in listed
    assert (forge.posted(), listing(machine.checkout)) == (posted, before)
    for path in (review["lanes"][0]["artifact"], review["merge_artifact"]):
        assert "Labels keep their spaces" in shown(machine, review, path)


def test_the_artifacts_of_a_pull_request_go_with_their_run(team, forge):
    team.push({"cart.py": BUGGY_CART})
    machine = team.machine(rejects(UNPROVEN))
    old = team.review(machine=machine, flags=())
    folder = Path(old["artifact_root"])
    assert machine.cli("runs").returncode == 0
    assert (folder / old["lanes"][0]["artifact"]).is_file()

    machine.set(retention_days=1e-6)

    until(lambda: machine.cli("runs").returncode == 0 and not folder.exists())
    assert list(folder.parent.iterdir()) == []


def test_a_message_names_an_artifact_by_a_path_that_leads_to_it(team, forge):
    team.push({"cart.py": BUGGY_CART})
    machine = team.machine()
    answers = {"vague": "The cart gives me pause.\n", "misrouted": routing("APPROVED", "pidex-qa")}
    for name, answer in answers.items():
        machine.set(**{f"runners.{name}.command": ["sh", "-c", writes(answer)]})
    machine.set(lanes=["inline/model", *answers])

    run = team.review(machine=machine, flags=())

    said = "\n".join([run["message"], *run["warnings"]])
    blocking, vague, misrouted = re.findall(r"; (?:see|read) (\S+)$", said, re.MULTILINE)
    assert blocking == vague
    assert "gives me pause" in (machine.checkout.path / vague).read_text()
    assert "pidex-qa" in (machine.checkout.path / misrouted).read_text()
