"""Neither a lane nor a workspace can make pidexd do anything."""

import shlex
import subprocess

from pidexd.execution.fence import kernel
from tests.execution.rig import python
from tests.support.installation import APPROVE, PIDEXD

CALL = """
import os, socket
os.chdir({folder!r})
caller = socket.socket(socket.AF_UNIX)
try:
    caller.connect("pidexd.sock")
except OSError:
    print("call: no way in")
else:
    caller.sendall(b"GET /v1/runs HTTP/1.0\\r\\n\\r\\n")
    print("call:", caller.recv(100).split()[1].decode())
"""


def test_a_lane_cannot_command_its_daemon_or_start_lanes(pidexd, project, fence):
    call = python(CALL.format(folder=str(pidexd.socket.parent))).strip()
    review = f"{shlex.join(PIDEXD)} --root {pidexd.root} review {project}"
    pidexd.lanes(
        bossy=f"""{call}
        (setsid env -i {call} &) | cat
        env -i PYTHONDONTWRITEBYTECODE=1 {review}; echo "review: $?"
        \n{APPROVE}"""
    )

    run = pidexd.start().review(project)

    said = pidexd.transcript(run, run["lanes"][0])
    hidden = fence == "overlay" or (fence == "landlock" and kernel.landlock_version() >= 9)
    assert said.count("call: no way in" if hidden else "call: 403") == 2, said
    assert "review: 1" in said
    assert "lane" in said
    assert len(pidexd.runs()) == 1


def test_git_config_cannot_make_pidexd_run_a_program(pidexd, project, fence):
    ran = pidexd.folder / "ran"
    program = pidexd.folder / "program"
    program.write_text(f'#!/bin/sh\necho "$0 $*" >> {ran}\ncat\n')
    program.chmod(0o755)
    project.write(".gitattributes", "*.py filter=a diff=a\n*.md filter=B.c diff=b\n")
    project.git("add", ".gitattributes")
    project.write("README.md", "# Mall\n")
    for hook in ("post-index-change", "reference-transaction", "fsmonitor-watchman"):
        (project.path / ".git/hooks" / hook).symlink_to(program)
    project.write(".git/more", f'[filter "B.c"]\nprocess = {program}\nrequired = true\n')
    project.git("config", "include.path", "more")
    for key in (
        *("core.fsmonitor", "core.pager", "core.sshCommand", "core.alternateRefsCommand"),
        *("filter.a.clean", "filter.a.smudge", "diff.external", "diff.a.textconv"),
        *("diff.b.command", "pager.ls-files", "gpg.program", "credential.helper"),
    ):
        project.git("config", key, str(program))
    # Enough of a change that the fence asks git about it, and about the index.
    pidexd.lanes(
        lane=f"echo > a.pyc; touch .git/index app/db.py\n{APPROVE}",
        litter=f"echo > a.log; chmod +x README.md\n{APPROVE}",
    )

    run = pidexd.start().review(project)

    assert run["error"] == "write-fence-violation", run
    assert "README.md" in run["subject"]["files"]
    assert not ran.exists(), ran.read_text()
    # The traps are live: git itself walks into them.
    subprocess.run(["git", "diff", "app"], cwd=project.path, input=b"", capture_output=True)
    assert ran.exists()
