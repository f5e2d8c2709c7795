"""Ordinary changes are shown whole, or left out in a way that is no gap."""

import os
import re

from tests.support.installation import APPROVE
from tests.support.pins import commit_file
from tests.support.project import Project


def table(lines):
    return "".join(f"rate_{number} = compute({number})\n" for number in range(lines))


def test_one_large_file_is_split_unasked_except_in_a_pipeline(daemon, project):
    project.write("app/rates.py", table(1500))
    daemon.set(**{"limits.inline_kb": 16})
    daemon.lanes(a=f"grep -E '^[+]rate_|continued'; {APPROVE}")
    alone = daemon.review(project)
    seen = daemon.transcript(alone, alone["lanes"][0])
    in_a_pipeline = daemon.review(project, primary_artifact=project.primary())

    assert (alone["gate"], alone["subject"]["parts"]) == ("continue", 3)
    assert alone["subject"]["omitted"] == []
    assert "".join(re.findall(r"^\+(.*\n)", seen, re.MULTILINE)) == table(1500)
    # Line N of the file is rate_{N-1}.
    assert len(re.findall(r"after line (\d+)\n\+rate_\1 ", seen)) == 2
    assert in_a_pipeline["subject"]["parts"] == 1


def test_everyday_changes_leave_no_gap(daemon, project, tmp_path):
    library = Project.empty(tmp_path / "library")
    commit_file(library, "lib.py")
    project.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(library))
    for name in ("app/old.py", "app/moved.py", "app/long.py"):
        project.write(name, f"# {name}\n{table(3000)}".replace("rate", name[4:7]))
    project.write("app/tool.py", "x = 1\n")
    project.commit()

    project.git("rm", "--quiet", "app/old.py")
    project.git("mv", "app/moved.py", "app/[id] (new).py")
    project.write("app/long.py", project.read("app/long.py") + "last = 1\n")
    project.write("app/empty.py", "")
    project.write("logo.svg", f"<svg>{'<g/>' * 50_000}</svg>")
    (project.path / "app/latin.py").write_bytes(b"name = 'caf\xe9'\r\n")
    (project.path / "shot.png").write_bytes(b"\x89PNG\0" + bytes(range(256)))
    (project.path / "helper").write_bytes(b"\x7fELF" + bytes(2_000_000))
    for name in ("app/tool.py", "shot.png", "helper"):
        os.chmod(project.path / name, 0o755)
    os.symlink("app/db.py", project.path / "link")
    inner = Project(project.path / "library")
    moved = commit_file(inner, "later.py")
    inner.write("__pycache__/lib.pyc", "")
    daemon.set(**{"limits.inline_kb": 8})
    daemon.lanes(a=f"grep Subproject; {APPROVE}")
    run = daemon.review(project, require_coverage=True)

    assert {item["path"]: item["reason"] for item in run["subject"]["omitted"]} == {
        "app/old.py": "deleted",
        "helper": "binary",
        "logo.svg": "generated",
        "shot.png": "binary",
    }
    assert (run["gate"], run["subject"]["parts"]) == ("continue", 1)
    assert f"+Subproject commit {moved}" in daemon.transcript(run, run["lanes"][0])
