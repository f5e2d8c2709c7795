import json
import os
import time

import pytest

from pidexd.cli.hooks import claude_install
from pidexd.cli.hooks.claude_run import MOST_HAND_BACKS
from pidexd.cli.hooks.transcript import read_transcript
from pidexd.cli.project.repository import LocalRepository
from pidexd.config.places import Places
from pidexd.core.clock import timestamp
from pidexd.core.errors import ConfigError
from tests.support.needs import need_program
from tests.support.project import BUGGY_QUERY, SAFE_QUERY, Project
from tests.support.provider import API_KEY, BASE_URL
from tests.support.waiting import until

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
    repository, text = (
        LocalRepository(str(project)),
        json.dumps(THEIRS, indent=4, ensure_ascii=False),
    )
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
    claude_install.install(LocalRepository(str(project)), Places(), local=local)
    assert (project.path / ".claude/settings.local.json").exists() == local

    claude_install.uninstall(LocalRepository(str(project)))
    assert not (project.path / ".claude").exists()


@pytest.mark.parametrize("kind", ["linked", "tracked"])
def test_an_empty_file_of_the_users_stays(project, tmp_path, kind):
    settings = project.path / project.write(SETTINGS, "{}\n")
    if kind == "linked":
        settings.symlink_to(settings.rename(tmp_path / "dotfile"))
    else:
        project.commit()

    claude_install.install(LocalRepository(str(project)), Places(), local=False)
    claude_install.uninstall(LocalRepository(str(project)))

    assert (settings.read_text(), settings.is_symlink()) == ("{}\n", kind == "linked")


@pytest.mark.parametrize("text", ["{,}", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}'])
def test_settings_that_cannot_be_understood_are_left_alone(project, text):
    project.write(SETTINGS, text)

    with pytest.raises(ConfigError, match=SETTINGS):
        claude_install.install(LocalRepository(str(project)), Places(), local=False)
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
    project.git("add", project.write(".pidexd.toml", "fail_in = 1"))
    project.git("commit", "--message", "A broken project file")
    answers.append(stop(daemon, project))
    answers.append(json.loads(daemon.cli("hook", "run", "claude-code", stdin="{").stdout))

    assert [list(answer) for answer in answers] == [["systemMessage"]] * 4
    causes = ("Blocked: 0 lanes succeeded", "no git", "fail_in", "JSON")
    for answer, said in zip(answers, causes, strict=True):
        assert said in answer["systemMessage"]


def test_an_agent_is_refused_a_dismissal_and_the_user_hears_of_their_own(daemon, project, reviewer):
    daemon.lanes(a=reviewer)
    [finding] = daemon.review(project)["findings"]
    words = ("dismiss", finding["fingerprint"], "--reason", "Trusted.", "--project", project)

    refused = daemon.cli(*words, environment={"CLAUDECODE": "1"})
    assert (refused.returncode, "only a person" in refused.stderr) == (1, True)
    assert stop(daemon, project)["decision"] == "block"
    daemon.cli(*words)
    assert "user input: dismissed by a person: Trusted." in stop(daemon, project)["systemMessage"]


class Session:
    """A transcript, which starts after all that the project holds so far."""

    def __init__(self, daemon, project):
        self.daemon, self.project, self.path = daemon, project, project.path / ".git/session.jsonl"
        # Commits are dated in whole seconds.
        second = int(time.time())
        until(lambda: time.time() > second + 1, "the next second")
        self.add(type="mode")
        self.add(timestamp=timestamp(second + 1))

    def add(self, **row):
        with self.path.open("a") as file:
            print(json.dumps(row), file=file)

    def turn(self, request, tool):
        self.add(type="user", message={"content": request})
        self.add(type="assistant", message={"content": [{"type": "tool_use", "name": tool}]})
        self.add(type="assistant", message={"content": f"I did this: {request}"})
        self.add(type="user", message={"content": "A hook said this."}, isMeta=True)
        return self.stop(f"I did this: {request}")

    def stop(self, final_message):
        event = {"transcript_path": str(self.path), "last_assistant_message": final_message}
        return stop(self.daemon, self.project, **event)


def test_the_agents_own_work_is_reviewed_with_the_users_request(daemon, project, reviewer):
    daemon.lanes(a=f"tee /dev/stderr | {{\n{reviewer}}}")
    project.write("my [old] notes.py", "x = 1\n")
    session = Session(daemon, project)
    assert session.turn("What does it do?", "Bash") == {}

    project.write("app/new.py", "y = 1\n")
    assert "Passed" in session.turn("Add y.", "Write")["systemMessage"]
    run = daemon.runs()[-1]
    assert [item["path"] for item in run["subject"]["omitted"]] == [
        "app/db.py",
        "my [old] notes.py",
    ]
    prompt = daemon.transcript(run, run["lanes"][0])
    assert "What does it do?\n\nAdd y." in prompt
    assert "A hook said" not in prompt

    assert session.turn("Why y?", "Read") == {}
    assert daemon.runs()[-1] == run


def test_the_users_edit_is_not_blamed_on_an_agent_that_only_read(daemon, project, reviewer):
    daemon.lanes(a=reviewer)
    session = Session(daemon, project)
    project.write("app/db.py", f"{BUGGY_QUERY}# Typed meanwhile\n")
    assert session.turn("What does it do?", "Read") == {}
    assert session.turn("Run the tests.", "Bash")["decision"] == "block"


def test_a_turn_that_the_transcript_does_not_hold_yet_is_reviewed(daemon, project, reviewer):
    daemon.lanes(a=reviewer)
    session = Session(daemon, project)
    assert session.turn("What does it do?", "Read") == {}
    project.write("app/db.py", f"{BUGGY_QUERY}# The agent's\n")
    assert session.stop("I have edited it.")["decision"] == "block"


def test_the_session_starts_at_its_earliest_row(tmp_path):
    rows = [("call-started", 5), ("attachment", 30), ("user", 20), ("assistant", 40)]
    path = tmp_path / "session.jsonl"
    path.write_text("\n".join(json.dumps({"type": t, "timestamp": timestamp(s)}) for t, s in rows))
    assert read_transcript(str(path)).started == 20


def test_a_repository_that_the_agent_began_is_reviewed_whole(daemon, reviewer, tmp_path):
    daemon.lanes(a=reviewer)
    project = Project.empty(tmp_path / "new")
    session = Session(daemon, project)
    assert session.turn("Look around.", "Bash") == {}
    project.commit(project.write("app/db.py", BUGGY_QUERY))
    project.commit(project.write("README.md", "# Shop\n"))
    project.write("app/new.py", "y = 1\n")

    assert session.turn("Start a shop.", "Bash")["decision"] == "block"
    files = daemon.runs()[-1]["subject"]["files"]
    assert sorted(files) == ["README.md", "app/db.py", "app/new.py"]
    project.git("switch", "--quiet", "--orphan", "pages")
    assert "on refs/heads/main" in session.turn("Start the pages.", "Bash")["reason"]


def test_every_branch_that_the_agent_has_left_is_reviewed_once(daemon, project, reviewer, tmp_path):
    def commit_on(branch, start, path, content="x = 1\n"):
        project.git("switch", "--quiet", "--create", branch, start)
        project.commit(project.write(path, content))

    def reviewed():
        return sorted(r["subject"]["files"] for r in daemon.runs() if r["project"] == str(project))

    daemon.lanes(a=reviewer)
    project.git("clone", "--quiet", "--bare", ".", str(tmp_path / "remote"))
    project.git("remote", "add", "origin", str(tmp_path / "remote"))
    session = Session(daemon, project)
    commit_on("topic", "main", "app/db.py", BUGGY_QUERY)
    commit_on("deleted", "main", "deleted.py")
    project.git("push", "--quiet", "origin", "topic", "deleted")
    commit_on("lower", "main", "lower.py")
    commit_on("upper", "lower", "upper.py")
    project.git("switch", "--quiet", "main")
    project.git("branch", "--delete", "--force", "deleted")
    project.write("here.py", "x = 1\n")
    changes = [["app/db.py"], ["deleted.py"], ["here.py"], ["lower.py", "upper.py"]]

    answer = session.turn("Open the pull requests.", "Bash")
    assert (answer["decision"], "heads/topic" in answer["reason"]) == ("block", True)
    assert (answer["systemMessage"].count("Passed"), reviewed()) == (3, changes)
    [told] = session.turn("Are you done?", "Read").values()
    assert ("topic: the agent was told" in told, reviewed()) == (True, changes)

    project.git("switch", "--quiet", "topic")
    project.write("app/db.py", SAFE_QUERY)
    project.git("commit", "--quiet", "--all", "--amend", "--allow-empty", "--no-edit")
    assert "decision" not in session.turn("Mend it.", "Bash")


@pytest.mark.parametrize("pull", ["--rebase", "--no-rebase"])
def test_pushed_commits_are_reviewed_and_pulled_ones_are_not(
    daemon, project, reviewer, tmp_path, pull
):
    daemon.lanes(a=reviewer)
    project.git("checkout", ".")
    project.git("clone", "--quiet", "--bare", ".", str(tmp_path / "remote"))
    clones = [Project(tmp_path / name) for name in ("agent", "colleague")]
    for clone in clones:
        project.git("clone", "--quiet", str(tmp_path / "remote"), str(clone))
    agent, colleague = clones
    session = Session(daemon, agent)

    def colleague_pushes(name):
        colleague.commit(colleague.write(name, "theirs = 1\n"))
        colleague.git("push", "--quiet")
        agent.git("pull", "--quiet", pull)

    colleague_pushes("first.py")
    assert session.turn("Pull.", "Bash") == {}
    agent.commit(agent.write("app/db.py", BUGGY_QUERY))
    agent.commit(agent.write("README.md", "# The shop\n"))
    colleague_pushes("second.py")
    agent.git("push", "--quiet")
    assert session.turn("Look users up.", "Bash")["decision"] == "block"
    assert sorted(daemon.runs()[-1]["subject"]["files"]) == ["README.md", "app/db.py"]


@pytest.mark.slow
def test_the_real_claude_code_is_handed_the_findings(pidexd, project, provider, as_user, reviewer):
    need_program("claude")
    (project.path / "app/db.py").unlink()
    pidexd.lanes(a=f"tee /dev/stderr | {{\n{reviewer}}}")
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
    [log] = pidexd.private.glob("transcripts/*/*.log")
    assert "Look users up by name." in log.read_text()
