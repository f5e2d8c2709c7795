import itertools
import re
import shlex
import subprocess

import pytest

from pidexd import __version__
from pidexd.cli.main import main
from pidexd.cli.parser import COMMANDS, build_parser
from tests.support.installation import PIDEXD
from tests.support.needs import need_program


def printed_by(capsys, *words):
    with pytest.raises(SystemExit) as stopped:
        main(list(words))
    assert stopped.value.code == 0
    return capsys.readouterr().out


def test_version(capsys):
    assert printed_by(capsys, "--version") == f"pidexd {__version__}\n"


def test_the_help_starts_with_everyday_commands_and_names_pidex_only_to_its_users(pidexd):
    plain = pidexd.cli("--help").stdout
    flags = pidexd.cli("review", "--help").stdout
    (pidexd.root / "modules/pidex").mkdir(parents=True)

    assert plain.index("\n  review ") < plain.index("\n  doctor ") < plain.index("save-config")
    assert set(COMMANDS) <= set(re.findall(r"[\w-]+", plain))
    assert not re.search(r"(?i)pidex\b|trigger|pipeline|primary", plain)
    assert ("--project-id" in flags, "Sandbox" in flags) == (True, False)
    assert "Project Sandbox" in pidexd.cli("review", "--help").stdout
    assert "Pi extension for PIDEX" in pidexd.cli("--help").stdout
    assert (pidexd.cli().returncode, "every day:" in pidexd.cli().stderr) == (2, True)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_parse(capsys, command):
    examples = re.findall(r"^  pidexd (.*)$", printed_by(capsys, command, "--help"), re.MULTILINE)

    assert examples
    for example in examples:
        words = shlex.split(example.partition("  ")[0], comments=True)
        words = list(itertools.takewhile(lambda word: not re.match(r"\||\d?>|&&", word), words))
        assert build_parser(words).parse_args(words).command == command


@pytest.mark.parametrize("words", [["--root", "/r", "runs"], ["runs", "--root", "/r"]])
def test_the_root_may_come_before_or_after(words):
    assert build_parser(words).parse_args(words).root == "/r"


def test_bash_completes_commands_and_flags(pidexd):
    script = pidexd.cli("completion", "bash").stdout

    def complete(*words):
        ask = f"COMP_WORDS=(pidexd {' '.join(words)}); COMP_CWORD={len(words)}; _shtab_pidexd"
        program = f'{script}\n{ask}; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash"], input=program, text=True).split()

    assert complete("rev") == ["review"]
    assert complete("review", "--sa") == ["--sarif"]


def test_zsh_accepts_its_script(pidexd):
    need_program("zsh")
    script = pidexd.cli("completion", "zsh").stdout

    assert "--require-lanes" in script
    subprocess.run(["zsh", "-n"], input=script, text=True, check=True)


def test_eligible_loads_none_of_the_daemons_libraries(daemon):
    python, *command = PIDEXD
    done = subprocess.run(
        [python, "-X", "importtime", *command, "eligible", "--trigger", "after-plan"],
        env=daemon.environment,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}

    assert "pidexd.cli.client" in imported
    assert not imported & {"aiohttp", "anyio", "pydantic", "rich", "structlog"}


@pytest.mark.parametrize("with_daemon", [False, True])
def test_a_name_that_matches_nothing_gets_the_usual_answer_and_a_notice(pidexd, with_daemon):
    pidexd.lanes(a="true")
    if with_daemon:
        pidexd.start()
    lane = "pidex-critic:script:a"
    pidexd.cli("warn", "--lane", lane, "--message", "402", "--no-telegram")

    for right, wrong, notice in (
        ("eligible --trigger after-plan", "eligible --trigger after-plna", "after-plan or"),
        ("eligible --agent pidex-critic", "eligible --agent critic", "pidex-critic or"),
        (f"clear --lane {lane}", f"clear --lane {lane}a", "had nothing to clear"),
    ):
        meant, mistyped = pidexd.cli(*right.split()), pidexd.cli(*wrong.split())
        assert (meant.returncode, meant.stderr, mistyped.returncode) == (0, "", 0)
        assert notice in mistyped.stderr


def test_a_config_file_may_be_named_from_the_home_folder(pidexd):
    (pidexd.home / "lanes.json").write_text('{"enabled": true}')

    assert pidexd.cli("save-config", "--config-json", "@~/lanes.json").returncode == 0
