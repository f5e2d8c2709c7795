"""`pidexd install-extension`, and how the installed extension finds pidexd."""

import hashlib
import json
import subprocess
import sys

import pytest

from tests.support.installation import APPROVE


def contents(folder):
    paths = [folder] if folder.is_file() else folder.iterdir()
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def edit_record(folder, change):
    record = json.loads((folder / "installation.json").read_text())
    change(record)
    (folder / "installation.json").write_text(json.dumps(record))


@pytest.fixture
def folder(pidexd):
    return pidexd.home / ".pi/agent/extensions/pidexd"


def test_a_second_install_changes_nothing(pidexd, folder):
    assert pidexd.cli("install-extension").stdout.startswith(f"Installed: {folder}\n")
    before = contents(folder)

    assert pidexd.cli("install-extension").stdout.startswith("Already up to date")
    assert contents(folder) == before


def test_an_outdated_extension_is_told_to_install_again(pidexd, folder):
    def ask(*words):
        command = [sys.executable, "-m", "pidexd.cli.extension_link", *words]
        done = subprocess.run(command, env=pidexd.environment, capture_output=True, input=b"")
        return json.loads(done.stdout)

    pidexd.cli("install-extension")
    assert ask(folder, "--describe")["lanes"] == []

    edit_record(folder, lambda record: record["files"].update({"index.ts": "0" * 64}))
    # The last two are how the extension of the first releases called.
    for words in ([folder, "--describe"], ["--describe", "/p", "0"], []):
        assert "pidexd install-extension" in ask(*words)["error"]["message"]


def test_an_upgrade_replaces_and_removes_only_its_own_files(pidexd, folder):
    pidexd.cli("install-extension")
    current = (folder / "index.ts").read_text()
    for name in ("index.ts", "retired.ts", "notes.txt"):
        (folder / name).write_text("old")
    old = dict.fromkeys(["index.ts", "retired.ts"], hashlib.sha256(b"old").hexdigest())
    edit_record(folder, lambda record: record["files"].update(old))

    assert pidexd.cli("install-extension").returncode == 0

    assert (folder / "index.ts").read_text() == current
    assert ((folder / "retired.ts").exists(), (folder / "notes.txt").exists()) == (False, True)


def test_an_interrupted_install_is_completed(pidexd, folder):
    pidexd.cli("install-extension")
    names = contents(folder).keys()
    for name in ("index.ts", "installation.json"):
        (folder / name).unlink()

    assert pidexd.cli("install-extension").returncode == 0
    assert contents(folder).keys() == names


@pytest.mark.parametrize(
    ("installed_first", "name"),
    [
        (True, "guard.ts"),
        (False, "index.ts"),
        (False, "index.js"),
        (False, "installation.json"),
        (False, ""),
    ],
)
def test_a_file_that_is_not_its_own_stops_it(pidexd, folder, installed_first, name):
    if installed_first:
        pidexd.cli("install-extension")
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("[]")
    before = contents(folder)

    done = pidexd.cli("install-extension", "--root", "/another/root")

    assert (done.returncode, f"{folder / name} did not come from pidexd" in done.stderr) == (
        1,
        True,
    )
    assert contents(folder) == before


def test_it_follows_pis_folder_variable(pidexd, folder):
    pidexd.cli("install-extension", environment={"PI_CODING_AGENT_DIR": "~/my pi"})

    assert (pidexd.home / "my pi/extensions/pidexd/index.ts").is_file()
    assert not folder.exists()


def test_pi_finds_a_deep_root_whatever_its_folder_holds(pidexd, project, open_pi, tmp_path):
    pidexd.lanes(a=APPROVE)
    deep = tmp_path / ("корень " * 12)
    deep.symlink_to(pidexd.root)
    pidexd.start().cli("install-extension", "--root", deep.name, cwd=tmp_path)
    for decoy in ("json.py", "pidexd/__init__.py"):
        project.write(decoy, "raise SystemExit('the project ran')")

    _, text = open_pi().command("/pdparallel status")

    assert text.startswith("pidexd: parallel lanes are enabled")
    assert f"The daemon listens on {deep}/state/parallel-agents/pidexd.sock" in text


def test_a_root_in_pis_environment_wins_and_its_faults_are_named(installed, open_pi, tmp_path):
    settings = tmp_path / "other/config/pidexd.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text("fence = ")

    level, text = open_pi(PIDEXD_ROOT=str(tmp_path / "other")).command("/pdparallel status")

    assert (level, text.startswith(f"pidexd: {settings}: invalid TOML")) == ("error", True)


def test_a_pidexd_that_has_moved_says_what_to_do(installed, open_pi):
    edit_record(installed, lambda record: record.update(python="/gone/bin/python"))

    level, text = open_pi().command("/pdparallel status")

    assert level == "error"
    assert "/gone/bin/python" in text
    assert "Run `pidexd install-extension` again" in text
