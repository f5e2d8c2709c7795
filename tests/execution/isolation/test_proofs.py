"""A script run as a proof: what it sees, what it leaves, and its limits."""

import os
import socket
import uuid

import pytest

from pidexd.execution.lifecycle import run_isolated
from pidexd.records.job import IsolatedJob
from pidexd.source.base import WorkspaceError
from tests.execution.rig import contents, under

PYTHON = "/usr/bin/python3"


async def prove(rig, script, **fields):
    place, _ = await rig.prepare("")
    name, workspace = f"proof-{uuid.uuid4().hex[:8]}", str(rig.project)
    return await run_isolated(
        place, IsolatedJob(name=name, workspace=workspace, script=script, **fields)
    )


@under("overlay")
async def test_it_runs_in_the_project_and_leaves_no_trace(rig):
    before = contents(rig.folder)
    script = """cat; cat README.md; git log --oneline | wc -l
        echo x > README.md; rm -r app; echo x > ~/a; echo x > /tmp/a; echo oops >&2; exit 3"""

    results = [await prove(rig, script) for _ in range(2)]

    assert [(r.exit_code, r.output, r.limit) for r in results] == [
        (3, "# Shop\n1\noops\n", None)
    ] * 2
    assert contents(rig.folder) == before


@under("overlay")
async def test_gos_build_cache_holds_what_the_first_job_of_that_name_left(rig):
    script = 'mkdir -p "$GOCACHE"; echo "$GOFLAGS" >> "$GOCACHE/log"; cat "$GOCACHE/log"'

    results = [await prove(rig, script, build_cache=f"r-{name}") for name in "abaa"]

    assert [result.output.count("-count=1") for result in results] == [1, 1, 2, 2]


@under("overlay")
async def test_files_are_laid_over_its_view(rig):
    (rig.project.path / "run.sh").write_text("exit 1\n")
    (rig.project.path / "run.sh").chmod(0o755)
    files = {"run.sh": b"cat new/deep/file\n", "new/deep/file": b"patched\n", "README.md": None}

    result = await prove(rig, "./run.sh && ! test -e README.md", files=files)

    assert (result.exit_code, result.output) == (0, "patched\n")
    with pytest.raises(WorkspaceError, match="does not lie inside"):
        await prove(rig, "", files={"../outside": b""})


@under("overlay")
async def test_it_sees_installed_packages_and_no_secret(rig, monkeypatch):
    project = rig.project.path
    (project / ".gitignore").write_text(".env\nnode_modules/\n*.pem\n")
    for path in (project / ".env", project / "app/a.pem", rig.home / ".netrc", rig.folder / "near"):
        path.write_text("hunter2\n")
    (project / "node_modules").mkdir()
    (project / "node_modules/package").write_text("installed\n")
    rig.project.git("remote", "add", "origin", "https://user:hunter2@example.invalid/shop")
    monkeypatch.setenv("ANY_NAME", "hunter2")

    result = await prove(
        rig, f"cat node_modules/package; env | grep hunter; grep -rs hunter {rig.folder}"
    )

    assert result.output == "installed\n"


@under("overlay")
async def test_it_finds_a_toolchain_in_the_home_folder(rig, monkeypatch):
    prefix = rig.home / "pythons/3/bin"
    prefix.mkdir(parents=True)
    (rig.home / "pythons/current").symlink_to("3")
    (rig.home / ".local/bin").mkdir(parents=True)
    (rig.project.path / ".venv/bin").mkdir(parents=True)
    for program in (prefix / "python3", rig.home / ".local/bin/tool"):
        program.write_text(f"#!/bin/sh\necho {program.name}\n")
        program.chmod(0o755)
    (rig.project.path / ".gitignore").write_text(".venv\n")
    (rig.project.path / ".venv/pyvenv.cfg").touch()
    (rig.project.path / ".venv/bin/python").symlink_to(rig.home / "pythons/current/bin/python3")
    monkeypatch.setenv("PATH", f"{rig.home}/.local/bin:{rig.home}:{os.environ['PATH']}")
    (rig.home / "notes").touch()

    result = await prove(rig, ".venv/bin/python; tool; ls -A ~")

    assert result.output == "python3\ntool\n.local\npythons\n"


@under("overlay")
async def test_its_loopback_is_its_own(rig):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        port = outside.getsockname()[1]
        code = f"""import socket
print(socket.socket().connect_ex(("127.0.0.1", {port})) != 0, socket.if_nameindex()[0][1])
own = socket.create_server(("127.0.0.1", {port}))
socket.create_connection(("localhost", {port}))"""

        result = await prove(rig, f"{PYTHON} -IS - <<'END'\n{code}\nEND")

    assert (result.exit_code, result.output) == (0, "True lo\n")


@under("overlay")
@pytest.mark.parametrize(
    ("script", "fields", "limit"),
    [
        ("sleep 60", {"timeout_seconds": 0.3}, "timed out after 0.3 s"),
        ("for n in $(seq 30); do sleep 60 & done; wait", {"processes": 10}, "10 processes"),
        (
            f"{PYTHON} -c 'import time; x = b\"x\" * (80 << 20); time.sleep(60)'",
            {"memory_mb": 40},
            "40 MiB of memory",
        ),
        ("head -c 20000000 /dev/zero; sleep 60", {}, "printed more than 16 MiB"),
        ("head -c 1500000 /dev/zero > /tmp/a; sleep 60", {"scratch_mb": 1}, "scratch space"),
        ("head -c 1500000 /dev/zero > a; sleep 60", {"scratch_mb": 1}, "scratch space"),
    ],
)
async def test_a_limit_stops_it(rig, script, fields, limit):
    result = await prove(rig, f"echo started; {script}", **{"timeout_seconds": 40, **fields})

    assert result.exit_code is None
    assert limit in result.limit


@under("landlock", "manifest")
async def test_it_is_never_run_without_isolation(rig):
    with pytest.raises(WorkspaceError, match=f"the {rig.backend} fence is in use"):
        await prove(rig, f"touch {rig.folder}/ran")

    assert not (rig.folder / "ran").exists()


@under("overlay")
async def test_secrets_inside_an_ignored_folder_are_hidden_too(rig):
    rig.project.write(".gitignore", "local/\nnode_modules/\n")
    for path in ("local/.env", "local/deploy/id_rsa", "local/client_secret.json"):
        rig.project.write(path, "hunter2\n")
    rig.project.write("local/secrets.js", "built\n")
    rig.project.write("node_modules/certs/ca.pem", "needed\n")

    result = await prove(rig, "grep -rh . local node_modules")

    assert result.output == "built\nneeded\n"


@under("overlay")
async def test_the_projects_own_tools_are_on_its_path(rig):
    rig.project.write(".gitignore", ".venv/\nnode_modules/\n")
    for path in (".venv/bin/python", "node_modules/.bin/own-tool"):
        rig.project.write(path, f"#!/bin/sh\necho {path}\n")
        (rig.project.path / path).chmod(0o755)

    result = await prove(rig, "python; own-tool")

    assert result.output == ".venv/bin/python\nnode_modules/.bin/own-tool\n"


@under("overlay")
async def test_a_script_that_is_written_for_bash_gets_it(rig):
    for script in (
        "set -euo pipefail; echo yes",
        "[[ a == a ]] && echo yes",
        "echo 'echo yes' > lib; source ./lib",
        "#!/usr/bin/env bash\n((2 > 1)) && echo yes",
    ):
        assert (await prove(rig, script)).output == "yes\n"
