"""The real Codex, from a request to a gate, against the scripted provider."""

import json
import re
import shutil

import pytest

from tests.support.project import BUGGY_QUERY, FINDING, routing
from tests.support.provider import API_KEY, BASE_URL, codex_config, codex_review, shell
from tests.support.waiting import longer_timeouts

# From Codex's own catalogue. It gets other tools than an unknown model does.
CURRENT_MODEL = "gpt-6.2-sol"
SUB_AGENT_TOOLS = re.compile(r"spawn_agent|wait_agent|list_agent\w+|followup_task")


@pytest.fixture
def codex_folder(pidexd, provider):
    return provider.serve_codex(pidexd)


def one_lane(pidexd, project, model="m1"):
    [lane] = pidexd.review(project, lanes=[f"codex/{model}"])["lanes"]
    return lane


def test_lanes_and_an_adjudicator_reach_a_gate(pidexd, project, provider, codex_folder, fence):
    block = routing("APPROVED")
    patch = "".join(f"+{line}\n" for line in f"NO_FINDINGS\n{block}".splitlines())
    patch = f"*** Begin Patch\n*** Add File: {{artifact}}\n{patch}*** End Patch"
    write = json.dumps(f"printf 'NO_FINDINGS\n{block}' > {{artifact}}")
    provider.script(
        m1=codex_review(FINDING, "REJECTED", before=[shell("git status --short; git diff")]),
        judge=[
            shell(
                f"cd . ; true\napply_patch <<'END'\n{patch.replace('orchestrator', 'user')}\nEND"
            ),
            {"text": "Done."},
        ],
        **{
            CURRENT_MODEL: [
                {"code": f"await tools.exec_command({{cmd: {write}}})"},
                {"text": block},
            ]
        },
    )
    pidexd.lanes(models=[("codex", "m1"), ("codex", CURRENT_MODEL)])
    pidexd.adjudicator(provider="codex", model="judge", effort="high")

    run = pidexd.start().review(project)

    assert [(lane["status"], lane["verdict"]) for lane in run["lanes"]] == [
        ("success", "REJECTED"),
        ("success", "APPROVED"),
    ], run["lanes"]
    assert (run["gate"], run["route_to"]) == ("needs-correction", "user"), run["adjudicator"]
    assert {lane["fence"]["backend"] for lane in (*run["lanes"], run["adjudicator"])} == {fence}
    assert run["findings"][0]["evidence_status"] == "verified"
    efforts = {r["body"]["model"]: r["body"]["reasoning"]["effort"] for r in provider.requests()}
    assert efforts == {"m1": "medium", CURRENT_MODEL: "medium", "judge": "high"}
    asked = json.dumps(provider.requests())
    assert "exec_command" in asked and not SUB_AGENT_TOOLS.search(asked)
    assert [path.name for path in codex_folder.iterdir()] == ["config.toml"]


def test_a_folder_that_is_no_repository_is_reviewed(pidexd, provider, codex_folder, tmp_path):
    folder = tmp_path / 'a "plain" dossier é'
    folder.mkdir()
    (folder / "plan.md").write_text("Build a shop.\n")
    provider.script(m1=codex_review())
    pidexd.lanes(models=[("codex", "m1")])

    run = pidexd.start().review(folder, "after-plan", inputs=["plan.md"])

    assert (run["gate"], run["reviewed"]) == ("continue", True), run["lanes"]


def test_each_failure_of_the_provider_has_its_class(pidexd, project, provider, codex_folder):
    failures = {
        "key": (401, "Incorrect API key provided", "auth-failed"),
        "money": (402, "Insufficient Balance", "usage-limit-or-balance"),
        "plan": (429, {"type": "usage_limit_reached"}, "usage-limit-or-balance"),
        "rate": (429, "Slow down", "usage-limit-or-balance"),
        "broken": (500, "Oops", "provider-unavailable"),
        "down": (503, "Service Unavailable", "provider-unavailable"),
        "slow": (504, "Gateway Timeout", "timeout"),
        "gone": (404, "The model `gone` does not exist", "provider-unavailable"),
        "odd": (418, "I am a teapot", "unknown-error"),
    }
    provider.script(**{m: [{"status": s, "error": e}] for m, (s, e, _) in failures.items()})
    pidexd.start()

    runs = [pidexd.submit(project, lanes=[f"codex/{model}"]) for model in failures]

    for run, (_, _, warning_type) in zip(map(pidexd.wait, runs), failures.values(), strict=True):
        [lane] = run["lanes"]
        assert (lane["error"], lane["warning_type"]) == ("child-pi-failed", warning_type), lane
        assert (run["gate"], run["reviewed"]) == ("blocked", False)


def test_a_set_up_that_cannot_work_says_why(pidexd, project, provider, codex_folder):
    pidexd.start()
    closed_port = BASE_URL.replace(":8099", ":8098")
    for model, config, warning_type, words in [
        ("unreachable", codex_config(base_url=closed_port), "provider-unavailable", "Connection"),
        ("keyless", codex_config('env_key = "UNSET_KEY"'), "auth-failed", "UNSET_KEY"),
        ("nobody", 'model_provider = "nobody"', "tooling-error", "nobody"),
        ("broken", "model = ", "tooling-error", f"{codex_folder}/config.toml: invalid TOML"),
    ]:
        (codex_folder / "config.toml").write_text(config)

        lane = one_lane(pidexd, project, model)

        assert (lane["error"], lane["warning_type"]) == ("child-pi-failed", warning_type), lane
        assert words in lane["message"]


def test_what_a_newer_version_drops_is_named(pidexd, project, provider, codex_folder, tmp_path):
    """Renames one of pidexd's arguments on its way to the real program."""
    renamer = tmp_path / "newer-codex"
    renamer.write_text(
        "#!/bin/sh\nfor word; do shift; case $word in\n"
        '*"$PIDEX_LANE_MODEL"*) word=${word%%=*}_old${word#"${word%%=*}"};; esac\n'
        'set -- "$@" "$word"; done\nexec codex "$@"\n'
    )
    renamer.chmod(0o755)
    pidexd.set(**{"codex.program": str(renamer)})
    pidexd.start()

    for dropped in ("ephemeral", "unbounded_connection_retries", "project_doc_max_bytes"):
        lane = one_lane(pidexd, project, dropped)

        assert (lane["status"], lane["warning_type"]) == ("failed", "tooling-error")
        assert f"{dropped}_old" in lane["message"] and "this version of codex" in lane["message"]

    renamer.unlink()
    lane = one_lane(pidexd, project)
    assert lane["warning_type"] == "tooling-error" and str(renamer) in lane["message"]


def test_a_refused_write_behind_exit_0_is_no_review(pidexd, project, provider, codex_folder):
    provider.script(m1=codex_review())
    pidexd.set(**{"codex.args": ["--sandbox", "read-only"]})

    run = pidexd.start().review(project, lanes=["codex/m1"])

    [lane] = run["lanes"]
    assert (lane["exit_code"], lane["error"]) == (0, "expected-output-missing")
    assert (run["gate"], run["reviewed"]) == ("blocked", False)
    assert len(provider.requests()) == 2


def test_a_provider_that_never_answers_times_out(pidexd, project, provider, codex_folder):
    provider.script(m1=[{"hang": True}])
    pidexd.start()

    for timeout in longer_timeouts():
        pidexd.lanes(models=[("codex", "m1")], timeout=timeout)
        run = pidexd.review(project)
        if provider.requests():
            break

    assert (run["lanes"][0]["warning_type"], run["gate"]) == ("timeout", "blocked")
    assert pidexd.processes() == []


def test_an_edit_by_the_model_is_stopped(pidexd, project, provider, codex_folder, overlay):
    provider.script(m1=codex_review(before=[shell("echo mended > app/db.py")]))

    lane = one_lane(pidexd.start(), project)

    assert lane["fence"]["violations"] == [{"path": "app/db.py", "change": "modified"}]
    assert project.read("app/db.py") == BUGGY_QUERY


def test_the_transcript_has_no_key_and_no_usage(pidexd, project, provider, codex_folder):
    (codex_folder / "config.toml").write_text(codex_config('env_key = "PLAINLY_NAMED"'))
    pidexd.environment["PLAINLY_NAMED"] = pidexd.environment.pop("MOCK_KEY")
    provider.script(m1=codex_review(before=[shell("echo key=$PLAINLY_NAMED; command -v node")]))

    run = pidexd.start().review(project, lanes=["codex/m1"])

    transcript = pidexd.transcript(run, run["lanes"][0])
    assert "key=mock…6789" in transcript and shutil.which("node") in transcript
    assert not re.search(rf"{API_KEY}|\b(4321|8765)\b|usage|_tokens|WARNING", transcript)


def test_a_profile_chooses_the_provider(pidexd, project, provider, codex_folder):
    (codex_folder / "config.toml").rename(codex_folder / "work.config.toml")
    (codex_folder / "draft.config.toml").write_text("not TOML")
    pidexd.set(**{"codex.args": ["--profile", "work"]})
    provider.script(m1=codex_review())

    assert one_lane(pidexd.start(), project)["status"] == "success"
