"""What a lane cannot reach. Every socket and secret here is one that the test made."""

import os
import socket
import tempfile
from pathlib import Path

import pytest

from pidexd.execution.fence import kernel
from tests.execution.rig import python, under
from tests.support.installation import APPROVE
from tests.support.project import Project

TOKEN = "123456:stand-in-bot-token-0123456789abcdefghi"


def connect(address):
    return python(
        f"import socket; socket.socket(socket.AF_UNIX).connect({address!a}); print('connected')"
    )


def hides_sockets(backend):
    return backend == "overlay" or (backend == "landlock" and kernel.landlock_version() >= 9)


@pytest.fixture
def short_folder():
    """A socket's address holds only 108 bytes."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.mark.parametrize(
    ("variable", "value", "hidden"),
    [
        ("XDG_RUNTIME_DIR", "{folder}", True),
        ("DOCKER_HOST", "unix://{folder}/socket", True),
        ("TMUX", "{folder}/socket,1,0", True),
        ("SOME_OTHER_SERVICE", "{folder}/socket", False),
    ],
)
async def test_sockets_that_run_commands(rig, monkeypatch, short_folder, variable, value, hidden):
    monkeypatch.setenv(variable, value.format(folder=short_folder))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{short_folder}/socket")
        listener.listen()

        await rig.run(connect(f"{short_folder}/socket") + "echo tried")

    lines = rig.transcript().splitlines()
    assert "tried" in lines
    assert ("connected" not in lines) == (hidden and hides_sockets(rig.backend))


async def test_the_network_and_the_user_s_files_are_within_reach(rig):
    (rig.home / "notes").write_text("the user's notes\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.create_connection({listener.getsockname()}); print('online')"
        await rig.run(python(code) + 'cat "$HOME/notes"')

    assert rig.transcript().splitlines() == ["online", "the user's notes"]


async def test_one_lane_cannot_read_another_s_files(rig):
    finish = await rig.hold('echo "first draft" > "$TMPDIR/draft"')
    [draft] = Path(rig.places.private).glob("scratch/*/tmp/draft")

    await rig.run(f"cat {draft}", project=Project.with_a_bug(rig.folder / "other"))

    assert ("first draft" in rig.transcript()) == (rig.backend == "manifest")
    await finish()


@under("overlay", "landlock")
async def test_a_workspace_inside_a_hidden_folder_still_hides_what_is_in_it(rig, monkeypatch):
    runtime = rig.folder / "runtime"
    project = Project.with_a_bug(runtime / "shop")
    (runtime / "beside").write_text("secret beside\n")
    project.write("credentials/token", "secret inside\n")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(runtime))
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", f"{project}/credentials")

    outcome = await rig.run("cat README.md ../beside credentials/token", project=project)

    assert outcome.status == "success"
    assert "# Shop" in rig.transcript()
    assert "secret" not in rig.transcript()


@under("overlay", "landlock")
async def test_a_program_that_is_linked_from_the_runtime_folder_is_still_found(rig, monkeypatch):
    (rig.home / "bin").mkdir()
    (rig.home / "bin/tool").write_text("#!/bin/sh\necho the tool ran\n")
    (rig.home / "bin/tool").chmod(0o755)
    (rig.folder / "runtime").mkdir()
    (rig.folder / "runtime/bin").symlink_to(rig.home / "bin")
    monkeypatch.setenv("XDG_RUNTIME_DIR", f"{rig.folder}/runtime")
    monkeypatch.setenv("PATH", f"{rig.folder}/runtime/bin:{os.environ['PATH']}")

    await rig.run("tool")

    assert rig.transcript() == "the tool ran\n"


def test_the_daemon_s_secrets_never_reach_a_lane(pidexd, project, fence):
    credentials = pidexd.folder / "credentials"
    credentials.mkdir()
    files = [credentials / "other", pidexd.config / "pidexd.env"]
    files += [pidexd.config / "telegram-bot-token", pidexd.private / "stand-in"]
    pidexd.private.mkdir(parents=True, mode=0o700)
    for path in files:
        path.write_text("stand-in-secret\n")
    pidexd.environment |= {
        "TELEGRAM_BOT_TOKEN": TOKEN,
        "COPY_OF_IT": f"bot{TOKEN}",
        "CREDENTIALS_DIRECTORY": str(credentials),
        "PROVIDER_SETTING": "kept",
    }
    pidexd.set(**{"telegram.api_base": "http://127.0.0.1:9"})
    pidexd.start()
    # Counted in the lane, since the transcript would redact what it printed.
    pidexd.lanes(
        nosy=f"""
        echo "variables $(env | grep -c -e stand-in-bot -e CREDENTIALS_DIR) $PROVIDER_SETTING"
        echo "files $(cat {" ".join(map(str, files))} | grep -c stand-in-secret)"
        echo "daemon $(cat /proc/{pidexd.process.pid}/environ | grep -c stand-in-bot)"
        \n{APPROVE}"""
    )

    run = pidexd.review(project)

    lines = pidexd.transcript(run, run["lanes"][0]).splitlines()
    assert "variables 0 kept" in lines
    assert f"files {len(files) if fence == 'manifest' else 0}" in lines
    if fence != "manifest" or os.getuid():
        assert "daemon 0" in lines
