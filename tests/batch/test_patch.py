"""Real tasks in a real overlay. Each patch, applied, must equal running the script in place."""

import os
import shutil
import stat
import subprocess

import pytest

from tests.batch.plans import DONE, agents, change, run_batch, submit
from tests.support.project import GIT_ENVIRONMENT, Project

pytestmark = pytest.mark.usefixtures("overlay")

BEFORE = r"""
mkdir -p tree/deep folder-to-file folder-to-link remade
printf 'one\ntwo\n' > text; printf 'a\r\nb\r\n' > crlf; printf 'end' > unended; : > empty
printf '\0\1\2' > binary; printf '\0gone' > binary-gone; echo x > to-empty
echo run > program; chmod +x program; echo run > script; echo x > tree/deep/leaf
echo x > file-to-folder; echo x > folder-to-file/x; echo x > file-to-link; echo x > folder-to-link/x
ln -s text link; ln -s text link-to-file; ln -s remade link-to-folder; ln -s nowhere link-gone
echo old > remade/old; echo same > remade/same; echo moved > before; echo x > 'spaced name'
"""
EDITS = r"""
printf 'trailing  \n' >> text; printf 'a\r\nB\r\nc\r\n' > crlf; printf ', more' >> unended
rm empty binary-gone link-gone; : > new-empty; : > to-empty; printf '\0\377' >> binary
printf '\0new' > new-binary; printf '\351t\351\n' > latin-1; chmod -x program; chmod +x script
rm -r tree; mv before after; rm -r remade; mkdir remade; echo same > remade/same
rm file-to-folder; mkdir file-to-folder; echo y > file-to-folder/y
rm -r folder-to-file; echo y > folder-to-file; rm -r folder-to-link; ln -s remade folder-to-link
ln -sf /etc/hostname file-to-link; ln -sf crlf link; rm link-to-file; echo y > link-to-file
rm link-to-folder; mkdir link-to-folder; echo y > link-to-folder/same; echo y >> 'spaced name'
for name in 'quo"te' 'back\slash' '-dash' ':colon' 'é 日本' 'end ' "$(printf 'new\nline\tand\377')"
do echo odd > "./$name"; done
"""


def shell(script, folder):
    environment = {**os.environ, **GIT_ENVIRONMENT}
    subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, check=True)


def snapshot(root, without=("agents.output", ".git")):
    found = {}
    for path in root.rglob("*"):
        name, mode = path.relative_to(root), path.lstat().st_mode
        if name.parts[0] in without or stat.S_ISDIR(mode):
            continue
        is_link = stat.S_ISLNK(mode)
        found[str(name)] = os.readlink(path) if is_link else (path.read_bytes(), mode & 0o100)
    return found


def check_round_trip(pidexd, workspace, script):
    expected = pidexd.folder / "expected"
    shutil.copytree(workspace, expected, symlinks=True)
    shell(script, expected)
    untouched = snapshot(workspace, without=["agents.output"])
    agents(pidexd, edit=f"set -e\n{script}\n{DONE}")

    run = run_batch(pidexd.start(), change("edit", workspace, "."), approve=["edit"])

    assert run["gate"] == "continue", run["lanes"]
    assert snapshot(workspace, without=["agents.output"]) == untouched
    shell(run["lanes"][0]["task"]["apply_command"], "/")
    assert snapshot(workspace) == snapshot(expected)
    return run


@pytest.mark.parametrize("layout", ["repository", "subfolder", "sha256", "no-repository"])
def test_every_kind_of_change_survives(pidexd, tmp_path, layout):
    top = tmp_path / "the shop"
    workspace = top / "sub földer" if layout == "subfolder" else top
    workspace.mkdir(parents=True)
    shell(BEFORE, workspace)
    if layout != "no-repository":
        hash_name = "sha256" if layout == "sha256" else "sha1"
        shell(f"git init -q --object-format={hash_name}; git add .; git commit -qm Start", top)
    shell("echo uncommitted >> text; printf '\\0' >> binary", workspace)

    check_round_trip(pidexd, workspace, EDITS)


@pytest.mark.parametrize(
    "setting", ["git config core.autocrlf true", "echo '* text=auto eol=crlf' > .gitattributes"]
)
def test_a_checkout_with_windows_line_ends(pidexd, tmp_path, setting):
    project = Project.empty(tmp_path / "shop")
    shell(setting, project.path)
    project.write("a.txt", "one\r\ntwo\r\n")
    project.commit()

    check_round_trip(pidexd, project.path, r"printf 'one\r\n2\r\nthree\r\n' > a.txt")


def test_no_program_named_by_git_config_runs(pidexd, project):
    trap = f"touch {pidexd.folder}/ran; cat"
    project.write(".gitattributes", "*.py filter=trap diff=trap\n")
    for key in ("filter.trap.clean", "diff.trap.textconv", "diff.external", "core.fsmonitor"):
        project.git("config", key, trap)
    project.git("config", "diff.noprefix", "true")
    agents(pidexd, edit=f"echo more >> app/db.py\n{DONE}")

    run = run_batch(pidexd.start(), change("edit", project, "app"), approve=["edit"])

    assert project.read(run["lanes"][0]["patch"]).startswith("diff --git a/app/db.py b/app/db.py")
    assert not (pidexd.folder / "ran").exists()


def test_a_filtered_file_applies_as_the_docs_say(pidexd, project):
    project.write(".gitattributes", "*.md filter=shout\n")
    project.git("config", "filter.shout.clean", "tr a-z A-Z")
    agents(pidexd, edit=f"echo more >> README.md; echo x > locked; chmod 0 locked\n{DONE}")

    run = run_batch(pidexd.start(), change("edit", project, "."), approve=["edit"])

    shell(f"GIT_DIR=/dev/null git apply {run['lanes'][0]['patch']}", project.path)
    assert (project.read("README.md"), project.read("locked")) == ("# Shop\nmore\n", "x\n")


def test_what_a_patch_cannot_hold_is_said(pidexd, project):
    agents(
        pidexd,
        pipe=f"mkfifo pipe\n{DONE}",
        large=f"truncate -s 65M large\n{DONE}",
        mode=f"chmod 600 README.md\n{DONE}",
    )
    tasks = (
        change("pipe", project, "pipe"),
        change("large", project, "large"),
        change("mode", project, "README.md"),
    )

    run = run_batch(pidexd.start(), *tasks, approve=["pipe", "large", "mode"])

    pipe, large, mode = run["lanes"]
    assert (pipe["error"], pipe["message"]) == (
        "patch-failed",
        "a patch cannot hold pipe: it is a pipe",
    )
    assert large["error"] == "patch-failed" and "64 MiB" in large["message"]
    assert (mode["status"], mode["patch"]) == ("success", None)
    assert "left out: README.md" in mode["fence"]["warnings"][0]
    assert run["gate"] == "needs-correction"


def test_a_patch_keeps_what_the_user_edited_meanwhile(pidexd, project):
    lines = "".join(f"{number}\n" for number in range(20))
    project.write("README.md", lines)
    agents(pidexd, edit=f"echo task >> README.md\n{pidexd.held_until('go')}{DONE}")
    run = submit(pidexd.start(), change("edit", project, "."), approve=["edit"])
    pidexd.until_holding(run)

    project.write("README.md", f"by the user\n{lines}")
    pidexd.release("go")

    project.git("apply", pidexd.wait(run)["lanes"][0]["patch"])
    assert project.read("README.md") == f"by the user\n{lines}task\n"


def test_a_target_may_be_a_link_or_look_like_a_cache(pidexd, project):
    (project.path / "current").symlink_to("app")
    script = "echo x > current/new.py; ln -sfn build current; mkdir build; echo x > build/rules.mk"
    agents(pidexd, edit=f"{script}\n{DONE}")

    run = run_batch(pidexd.start(), change("edit", project, "current", "build"), approve=["edit"])

    listed = project.git("apply", "--numstat", run["lanes"][0]["patch"]).splitlines()
    assert [line.split("\t")[2] for line in listed] == ["app/new.py", "build/rules.mk", "current"]
