"""Real git runs the installed scripts. A stub takes pidexd's place, to record how it is called."""

import os
import subprocess
import sys

import pytest

from pidexd.cli.hooks.git_install import install, uninstall
from pidexd.cli.project.repository import LocalRepository
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError
from tests.support.disk import room_for
from tests.support.needs import need_program
from tests.support.project import GIT_ENVIRONMENT, Project


class Hooks:
    def __init__(self, folder, project):
        self.project, self.log = project, folder / "log"
        self.stub = folder / "o'dd $name/python"
        self.places = Places(str(folder / "my root"))
        self.folder = project.path / ".git/hooks"
        write(self.stub, '#!/bin/sh\necho "review $6" >> "$LOG"; cat >> "$LOG"; exit "$GATE"\n')

    def install(self, kind, project=None):
        return " ".join(install(kind, LocalRepository(str(project or self.project)), self.places))

    def uninstall(self, kind, project=None):
        return " ".join(uninstall(kind, LocalRepository(str(project or self.project)), self.places))

    def git(self, *words, gate=0, project=None):
        """Whether git succeeded, and what was logged."""
        self.log.write_text("")
        environment = {"PATH": "/usr/bin:/bin", "LOG": str(self.log), "GATE": str(gate)}
        done = subprocess.run(
            ["git", *words],
            cwd=str(project or self.project),
            env=environment | GIT_ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.stderr = done.stderr
        return done.returncode == 0, self.log.read_text().splitlines()

    def commit(self, **options):
        return self.git("commit", "--allow-empty", "-m", "Work", **options)


def write(path, text, mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def state(folder):
    paths = (path for path in folder.rglob("*") if "hooks" in str(path.relative_to(folder)))
    return {
        path: (path.lstat().st_mode, path.is_file() and path.read_bytes(), path.resolve())
        for path in paths
    }


@pytest.fixture
def hooks(tmp_path, project, monkeypatch):
    made = Hooks(tmp_path, project)
    monkeypatch.setattr(sys, "executable", str(made.stub))
    for name, value in GIT_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return made


def script(text):
    return lambda path: write(path, text)


def link_to_a_dispatcher(path):
    write(path.with_name("pre-commit.d") / "lint", '#!/bin/sh\necho old >> "$LOG"\n')
    dispatcher = path.parents[2] / "scripts/dispatch"
    write(dispatcher, '#!/bin/sh\nexec "$(dirname "$0")/$(basename "$0").d/lint"\n')
    path.symlink_to("../../scripts/dispatch")


EXISTING = {
    "ends in exit": script('#!/bin/sh -eu\necho old >> "$LOG"\nexit 0'),
    "uses its name": script(
        "#!/usr/bin/env bash\n[[ ${0##*/} = pre-commit ]] && echo old >>$LOG\n"
    ),
    "another language": script(
        f"#!{sys.executable}\nimport os\nopen(os.environ['LOG'], 'a').write('old\\n')\n"
    ),
    "no shebang": script('echo old >> "$LOG"\n'),
    "a link to a dispatcher": link_to_a_dispatcher,
}


@pytest.mark.parametrize("make", EXISTING.values(), ids=EXISTING)
def test_an_existing_hook_runs_first_and_is_put_back_as_it_was(hooks, make):
    make(hooks.folder / "pre-commit")
    before = state(hooks.project.path / ".git")
    hooks.install("pre-commit")
    hooks.install("pre-commit")

    assert hooks.commit() == (True, ["old", "review pre-commit"])
    assert hooks.commit(gate=3) == (False, ["old", "review pre-commit"])
    hooks.uninstall("pre-commit")
    assert state(hooks.project.path / ".git") == before


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_teams_hook_that_would_have_to_move_is_left_alone(hooks, is_committed):
    EXISTING["another language"](hooks.project.path / ".githooks/pre-commit")
    if is_committed:
        hooks.project.commit()
    hooks.project.git("config", "core.hooksPath", ".githooks")
    before = state(hooks.project.path)

    with pytest.raises(PidexdError, match="pidexd hook run pre-commit"):
        hooks.install("pre-commit")
    hooks.uninstall("pre-commit")
    assert state(hooks.project.path) == before


def test_a_hook_that_lefthook_would_rewrite_is_left_alone(hooks):
    script = '#!/bin/sh\ncall_lefthook run "pre-commit" "$@"\n'
    hook = hooks.folder / "pre-commit"
    hook.write_text(script)
    hook.chmod(0o755)

    with pytest.raises(PidexdError, match="Have lefthook call `pidexd hook run pre-commit`"):
        hooks.install("pre-commit")
    assert hook.read_text() == script


def test_a_hook_is_put_back_if_there_is_no_room_for_ours(hooks):
    EXISTING["another language"](hooks.folder / "pre-commit")
    before = state(hooks.project.path / ".git")

    with pytest.raises(PidexdError, match="cannot write"), room_for(20):
        hooks.install("pre-commit")
    assert state(hooks.project.path / ".git") == before


def test_a_script_under_two_names_gets_the_review_under_one(hooks):
    EXISTING["ends in exit"](hooks.folder / "pre-commit")
    os.link(hooks.folder / "pre-commit", hooks.folder / "post-commit")
    hooks.install("pre-commit")

    assert hooks.commit() == (True, ["old", "review pre-commit", "old"])


def test_a_hook_that_refuses_saves_the_review(hooks):
    write(hooks.folder / "pre-commit", "#!/bin/sh\nexit 1\n")
    hooks.install("pre-commit")

    assert hooks.commit() == (False, [])


def test_a_disabled_hook_stays_disabled(hooks):
    write(hooks.folder / "pre-commit", "#!/bin/sh\nexit 1\n", 0o644)
    before = state(hooks.project.path / ".git")
    hooks.install("pre-commit")

    assert hooks.commit() == (True, ["review pre-commit"])
    hooks.uninstall("pre-commit")
    assert state(hooks.project.path / ".git") == before


@pytest.mark.parametrize("kind", ["pre-commit", "post-commit", "pre-push"])
def test_a_new_hook_passes_shellcheck_and_leaves_nothing_behind(hooks, kind):
    need_program("shellcheck")
    before = state(hooks.project.path / ".git")
    hooks.install(kind)
    subprocess.run(["shellcheck", "--severity=warning", hooks.folder / kind], check=True)

    assert "Removed" in hooks.uninstall(kind)
    assert "is not in" in hooks.uninstall(kind)
    assert state(hooks.project.path / ".git") == before


def test_lines_added_after_the_install_outlive_the_uninstall(hooks):
    hooks.install("post-commit")
    with (hooks.folder / "post-commit").open("a") as file:
        file.write('echo later >> "$LOG"; exit 1\n')

    assert hooks.commit() == (True, ["later", "review post-commit"])
    hooks.uninstall("post-commit")
    assert hooks.commit() == (True, ["later"])


def test_both_pre_push_hooks_get_the_refs(hooks, tmp_path):
    hooks.project.git("init", "--quiet", "--bare", str(tmp_path / "remote"))
    write(hooks.folder / "pre-push", '#!/bin/sh\necho "old $1" >> "$LOG"; cat >> "$LOG"\n')
    hooks.install("pre-push")
    refs = f"refs/heads/main {hooks.project.git('rev-parse', 'HEAD')} refs/heads/main {'0' * 40}"
    log = ["old ../remote", refs, "review pre-push", refs]

    assert hooks.git("push", "../remote", "main", gate=3) == (False, log)
    assert hooks.git("push", "../remote", "main") == (True, log)
    assert hooks.git("push", "../remote", "main") == (True, ["old ../remote"])


def test_a_hook_installed_from_a_worktree_serves_them_all(hooks, tmp_path):
    hooks.project.git("worktree", "add", "--quiet", str(tmp_path / "side"))
    hooks.install("pre-commit", tmp_path / "side/app")

    assert (
        hooks.commit() == hooks.commit(project=tmp_path / "side") == (True, ["review pre-commit"])
    )


def test_core_hooks_path_is_followed_and_a_tracked_hook_is_pointed_out(hooks):
    write(hooks.project.path / ".githooks/pre-commit", '#!/bin/sh\necho old >> "$LOG"\n')
    hooks.project.commit()
    hooks.project.git("config", "core.hooksPath", ".githooks")

    assert "Git tracks this file" in hooks.install("pre-commit", hooks.project.path / "app")
    assert hooks.commit() == (True, ["old", "review pre-commit"])
    hooks.uninstall("pre-commit")
    assert hooks.project.git("status", "--short") == ""


def test_a_hooks_folder_that_repositories_share_lists_those_that_asked(hooks, tmp_path):
    other = Project.with_a_bug(tmp_path / "other's @ one")
    for project in (hooks.project, other):
        project.git("config", "core.hooksPath", str(tmp_path / "everyone"))
        hooks.install("pre-commit", project)

    assert f"stays for: {other}/.git" in hooks.uninstall("pre-commit")
    assert str(hooks.project) not in (tmp_path / "everyone/pre-commit").read_text()
    hooks.uninstall("pre-commit", other)
    assert not os.listdir(tmp_path / "everyone")


def test_once_pidexd_is_gone_commits_go_on_and_say_so(hooks):
    hooks.install("pre-commit")
    hooks.stub.unlink()

    assert hooks.commit() == (True, [])
    assert "NOT reviewed" in hooks.stderr


def test_a_hook_that_other_worktrees_will_lack_is_warned_of(hooks):
    assert "NOT" not in hooks.install("pre-commit")
    hooks.project.git("config", "core.hooksPath", ".githooks")
    assert "do NOT get this hook until you commit it" in hooks.install("pre-commit")
    hooks.project.git("config", "core.hooksPath", ".husky/_")
    hooks.project.write(".husky/_/.gitignore", "*\n")
    assert "add `pidexd hook run pre-push`" in hooks.install("pre-push")


def test_hooks_that_are_switched_off_are_named_as_such(hooks):
    hooks.project.git("config", "core.hooksPath", os.devnull)
    with pytest.raises(PidexdError, match="git runs no hooks here"):
        hooks.install("pre-commit")
