"""`pidexd install-service`, and the units in systemd/."""

import codecs
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pidexd.cli.install.unit_files import render_units
from pidexd.config.places import Places
from tests.cli.install.units import as_systemd_reads
from tests.support.needs import need_program

SHIPPED = Path(__file__).parents[3] / "systemd"
NAMES = ("pidexd.service", "pidexd.socket")


@pytest.fixture
def units(pidexd):
    return [pidexd.home / ".config/systemd/user" / name for name in NAMES]


def install(pidexd, *words, **environment):
    done = pidexd.cli("install-service", *words, environment=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def command_line(read):
    """The dump quotes as a shell does. At the start, systemd turns $$ into $."""
    words = shlex.split(read["Command Line"][0].replace("\\$", "$"))
    assert not any("$" in word.replace("$$", "") for word in words)
    return [word.replace("$$", "$") for word in words]


def variables(read):
    return dict(assignment.split("=", 1) for assignment in read["Environment"])


def test_the_shipped_units_are_sound_as_they_are(tmp_path):
    (tmp_path / ".local/bin").mkdir(parents=True)
    (tmp_path / ".local/bin/pidexd").symlink_to(sys.executable)
    copies = [shutil.copy(SHIPPED / name, tmp_path) for name in NAMES]
    read = as_systemd_reads(*copies, home=tmp_path)
    assert (read["Type"], read["NotifyAccess"], read["Restart"]) == (
        ["notify"],
        ["main"],
        ["on-failure"],
    )
    assert (read["WatchdogSec"], read["KillMode"][0]) == (["1min"], "mixed")
    assert (read["SocketMode"], read["DirectoryMode"]) == (["0600"], ["0700"])
    assert read["EnvironmentFile"] == [f"-{tmp_path}/.config/pidexd/pidexd.env"]


def test_with_the_xdg_folders(pidexd, tmp_path):
    shell = {"XDG_CONFIG_HOME": f"{tmp_path}/c", "XDG_STATE_HOME": f"{tmp_path}/s"}
    said = install(
        pidexd,
        **shell,
        PIDEXD_ROOT="",
        XDG_RUNTIME_DIR="/run/user/4242",
        CODEX_HOME="~/cx",
        DEEPSEEK_API_KEY="a-secret-of-the-shell",
    )
    written = [tmp_path / "c/systemd/user" / name for name in NAMES]
    read = as_systemd_reads(*written, home=pidexd.home)

    assert command_line(read) == [sys.executable, "-P", "-m", "pidexd", "serve"]
    assert read["ListenStream"] == ["/run/user/4242/pidexd/pidexd.sock"]
    assert variables(read) | {"PATH": ""} == {
        "PATH": "",
        "CODEX_HOME": f"{pidexd.home}/cx",
        **shell,
    }
    assert "not in that file: DEEPSEEK_API_KEY." in said
    assert "a-secret" not in said + written[0].read_text()
    assert "\nLoadCredential" not in written[0].read_text()


@pytest.mark.parametrize("name", ["my root", "100%h $HOME", """it's "q" \\n;[*]é """])
def test_a_root_with_any_characters(pidexd, units, name):
    root = pidexd.folder / name
    (root / "config").mkdir(parents=True)
    (root / "config/telegram-bot-token").touch()
    install(pidexd, "--root", root, PIDEX_STATE_DIR=f"{root}/kept")
    read = as_systemd_reads(*units, home=pidexd.home)

    assert command_line(read)[-3:] == ["serve", "--root", str(root)]
    assert variables(read)["PIDEX_STATE_DIR"] == f"{root}/kept"
    # The dump shows an address with C's escapes.
    paths = read.get("Symlinks") or [codecs.escape_decode(read["ListenStream"][0])[0].decode()]
    assert paths == [f"{root}/kept/parallel-agents/pidexd.sock"]
    pattern = read["EnvironmentFile"][0]
    assert re.sub(r"\\(.)", r"\1", pattern) == f"-{root}/config/pidexd.env"
    assert not re.search(r"[*?\[]", re.sub(r"\\.", "", pattern))
    credential = f"\nLoadCredential=telegram-bot-token:{root}/config/telegram-bot-token\n"
    assert credential.replace("%", "%%") in units[0].read_text()


@pytest.mark.parametrize("folder", ["my 100% venv", "o'brien $x"])
def test_a_python_in_an_odd_folder(tmp_path, folder):
    python = tmp_path / folder / "python"
    python.parent.mkdir()
    python.symlink_to(sys.executable)
    for name, text in render_units(Places(str(tmp_path)), str(python)).items():
        (tmp_path / name).write_text(text)
    read = as_systemd_reads(*(tmp_path / name for name in NAMES), home=tmp_path)
    assert command_line(read)[-7:-4] == [str(python), "-P", "-m"]


def test_a_deep_root_listens_in_the_runtime_folder_behind_a_link(pidexd, units):
    root = pidexd.folder / ("""deep 1%h "q" \\n' """ * 10)
    install(pidexd, "--root", root)
    read = as_systemd_reads(*units, home=pidexd.home)
    assert re.fullmatch(r".*/run-\w+/pidexd/\w{12}\.sock", read["ListenStream"][0])
    assert read["Symlinks"] == [f"{root}/state/parallel-agents/pidexd.sock"]


def test_a_path_that_a_unit_cannot_hold_is_refused(pidexd, units):
    done = pidexd.cli("install-service", "--root", pidexd.folder / "two\nlines")
    assert (done.returncode, units[0].parent.exists()) == (1, False)
    assert "two\\x0alines" in done.stderr


@pytest.mark.slow
def test_the_units_own_command_and_environment_find_every_program(pidexd, units, provider):
    need_program("pi", "node", "codex", "bwrap")
    # As a version manager arranges it: a link that goes when the shell does.
    fleeting = pidexd.folder / "fnm_multishells/1234"
    fleeting.parent.mkdir()
    fleeting.symlink_to(Path(shutil.which("node")).parent)
    (pidexd.home / "tools").symlink_to(Path(shutil.which("pi")).parent)
    others = [os.path.dirname(shutil.which(name)) for name in ("codex", "bwrap", "git")]
    install(pidexd, PATH=":".join([str(fleeting), "tools", ".", "", "/gone", *others]))
    fleeting.unlink()
    (pidexd.home / "json.py").write_text("raise SystemExit('imported from the home folder')")

    read = as_systemd_reads(*units, home=pidexd.home)
    folders = variables(read)["PATH"].split(":")
    assert all(os.path.isabs(folder) and os.path.isdir(folder) for folder in folders)
    assert str(pidexd.home) not in folders
    command = ["doctor" if word == "serve" else word for word in command_line(read)]
    done = subprocess.run(
        [shutil.which(provider.prefix[0]), *provider.prefix[1:], *command, "--json"],
        env={"HOME": str(pidexd.home), **variables(read)},
        cwd=pidexd.home,
        capture_output=True,
    )
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert all(" at /" in checks[name]["message"] for name in ("pi", "codex", "git"))
    assert checks["fence"]["message"].startswith("overlay is in use")


def test_only_pidexds_own_units_are_replaced_unasked(pidexd, units, path_with):
    service, socket = units
    assert "ListenStream=" in install(pidexd, "--dry-run")
    assert not service.parent.exists()
    install(pidexd, PATH=path_with("git"))
    assert f"Wrote {service}" in install(pidexd)
    assert install(pidexd).count("is up to date") == 2

    edited = socket.read_text() + "# mine\n"
    socket.write_text(edited)
    before = service.read_text()
    done = pidexd.cli("install-service", "--root", pidexd.folder / "other")
    assert (done.returncode, service.read_text(), socket.read_text()) == (1, before, edited)
    assert str(socket) in done.stderr and "--force" in done.stderr

    install(pidexd, "--force")
    socket.write_text("mine again")
    install(pidexd, "--force")
    assert [path.read_text() for path in sorted(socket.parent.glob("*.bak"))] == [
        edited,
        "mine again",
    ]
    assert "ListenStream=" in socket.read_text()


def test_nothing_is_written_through_a_link(pidexd, units):
    dotfile = pidexd.folder / "dotfile"
    dotfile.write_text("mine")
    units[0].parent.mkdir(parents=True)
    units[0].symlink_to(dotfile)
    assert pidexd.cli("install-service").returncode == 1
    install(pidexd, "--force")
    assert (dotfile.read_text(), units[0].is_symlink()) == ("mine", False)
