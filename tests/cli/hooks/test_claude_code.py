import json
import os

import pytest

from pidexd.cli.hooks import claude_install
from pidexd.cli.hooks.claude_run import MOST_HAND_BACKS
from pidexd.cli.project.repository import Repository
from pidexd.config.places import Places
from pidexd.core.clock import timestamp
from pidexd.core.errors import ConfigError
from tests.support.needs import need_program
from tests.support.project import BUGGY_QUERY
from tests.support.provider import API_KEY, BASE_URL

SETTINGS = ".claude/settings.json"
THEIRS = {
    "permissions": {"allow": ["Bash(echo é)"]},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make lint"}]}]},
}


def stop(pidexd, project, *, active=False, **event):
    """What the hook answers to a Stop event."""
    event = {"session_id": str(project), "cwd": str(project), "stop_hook_active": active, **event}
    done = pidexd.cli("hook", "run", "claude-code", stdin=json.dumps(event))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "{}")


def test_other_settings_and_hooks_are_kept(project):
    repository, text = Repository(str(project)), json.dumps(THEIRS, indent=4, ensure_ascii=False)
    project.write(SETTINGS, f"{text}\n")
    for local in (False, True):
        claude_install.install(repository, Places(), local=local)

    groups = json.loads(project.read(SETTINGS))["hooks"]["Stop"]
    assert (len(groups), groups[0]) == (2, THEIRS["hooks"]["Stop"][0])
    assert os.listdir(project.path / ".claude") == ["settings.json"]
    claude_install.uninstall(repository)
    assert project.read(SETTINGS) == f"{text}\n"


@pytest.mark.parametrize("local", [False, True])
def test_a_file_made_for_the_hook_goes_with_it(project, local):
    claude_install.install(Repository(str(project)), Places(), local=local)
    assert (project.path / ".claude/settings.local.json").exists() == local

    claude_install.uninstall(Repository(str(project)))
    assert not (project.path / ".claude").exists()


@pytest.mark.parametrize("text", ["{,}", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}'])
def test_settings_that_cannot_be_understood_are_left_alone(project, text):
    project.write(SETTINGS, text)

    with pytest.raises(ConfigError, match=SETTINGS):
        claude_install.install(Repository(str(project)), Places(), local=False)
    assert project.read(SETTINGS) == text


def test_an_agent_that_never_mends_the_defect_is_let_go(daemon, project, reviewer):
    daemon.lanes(a=reviewer)
    answers = []
    for attempt in range(MOST_HAND_BACKS + 1):
        project.write("app/db.py", f"{BUGGY_QUERY}# Attempt {attempt}\n")
        answers.append(stop(daemon, project, active=attempt > 0))

    assert [answer.get("decision") for answer in answers] == ["block"] * MOST_HAND_BACKS + [None]
    assert "app/db.py:2" in answers[0]["reason"]
    assert "still open" in answers[-1]["systemMessage"]
    assert stop(daemon, project)["decision"] == "block"
    # That last stop, in a new turn, had the same files as the one before.
    assert sum(run["project"] == str(project) for run in daemon.runs()) == MOST_HAND_BACKS + 1


def test_the_agent_cannot_dismiss_its_own_finding_in_the_project_file(daemon, project, reviewer):
    daemon.lanes(a=reviewer)
    [finding] = daemon.review(project)["findings"]
    daemon.cli("dismiss", finding["fingerprint"], "--shared", "--reason", "No.", cwd=project.path)

    assert daemon.review(project)["gate"] == "continue"
    assert stop(daemon, project)["decision"] == "block"


def test_an_error_of_pidexds_own_never_holds_the_agent(daemon, project, tmp_path):
    daemon.lanes(a="echo '503 overloaded' >&2; exit 1")
    answers = [stop(daemon, project), stop(daemon, tmp_path)]
    project.write(".pidexd.toml", "fail_in = 1")
    answers.append(stop(daemon, project))
    answers.append(json.loads(daemon.cli("hook", "run", "claude-code", stdin="{").stdout))

    assert [list(answer) for answer in answers] == [["systemMessage"]] * 4
    for answer, said in zip(answers, ("NOT reviewed", "no git", "fail_in", "JSON"), strict=True):
        assert said in answer["systemMessage"]


def test_commits_from_before_the_session_are_not_the_agents_work(daemon, project, reviewer):
    daemon.lanes(a=reviewer)
    began = timestamp()
    project.commit()
    transcript = project.path / ".git/transcript.jsonl"

    transcript.write_text('{"type": "mode"}\n{"timestamp": "2100-01-01T00:00:00.000Z"}\n')
    assert stop(daemon, project, transcript_path=str(transcript)) == {}
    transcript.write_text(json.dumps({"timestamp": began}))
    assert stop(daemon, project, transcript_path=str(transcript))["decision"] == "block"


def test_the_real_claude_code_is_handed_the_findings(pidexd, project, provider, as_user, reviewer):
    need_program("claude")
    (project.path / "app/db.py").unlink()
    pidexd.lanes(a=reviewer)
    pidexd.prefix = provider.prefix
    pidexd.cli("hook", "install", "claude-code", project)
    edit = {"tool": "Write", "args": {"file_path": f"{project}/app/db.py", "content": BUGGY_QUERY}}
    provider.script(**{"*": [edit, {"text": "Done."}]})
    environment = {
        "ANTHROPIC_BASE_URL": BASE_URL.removesuffix("/v1"),
        "ANTHROPIC_API_KEY": API_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    words = ("claude", "--print", "Look users up by name.", "--allowed-tools", "Write")
    done = as_user(pidexd, project, *words, environment=environment)

    assert done.returncode == 0, done.stdout
    asked = [json.dumps(request["body"].get("messages")) for request in provider.requests()]
    # It is told once, and let go when it stops again with nothing changed.
    assert ["The query is built from user input" in text for text in asked] == [False, False, True]
