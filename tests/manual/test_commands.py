"""The manual's commands exist, and its examples print what it says.

A console block below `<!-- example: SCENE -->` is typed in that scene of `scenes.py`, and one below
`<!-- example: continued -->` goes on where the last one ended. `...` stands for any output. A block
below `<!-- file: NAME -->` is saved in the shop first.
"""

import doctest
import itertools
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from pidexd.cli.parser import build_parser
from tests.manual import scenes
from tests.support.needs import need_fence

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
SHELL_SYNTAX = re.compile(r"[|<>;&$*]")
# These differ from run to run, so any one of a kind matches any other.
CHANGING = {
    "RUN": r"\d{8}-\d{6}-[0-9a-f]{8}",
    "SECONDS": r"\d+(\.\d)? m?s\b",
    "TIME": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.Z]*",
    "COMMIT": r"\b([0-9a-f]{10}|[0-9a-f]{40})\b",
}


def blocks(page):
    """Each fenced block of a page, with the comment above it."""
    tokens = MarkdownIt().parse(page.read_text())
    for above, token in itertools.pairwise(tokens):
        if token.type == "fence":
            comment = re.fullmatch(r"<!-- (\w+): (\S+) -->\n", above.content)
            yield (comment.groups() if comment else (None, None)), token


def exchanges(block):
    """Each command of a console block, with its output."""
    for part in re.split(r"^\$ ", block.content, flags=re.MULTILINE)[1:]:
        yield re.match(r"((?:.*\\\n)*.*)\n((?s:.*))", part).groups()


def examples():
    found = []
    for page in PAGES:
        files = {}
        for (kind, name), block in blocks(page):
            if kind == "file":
                files[name] = block.content
            elif kind == "example" and name == "continued":
                found[-1].values[2].extend(exchanges(block))
            elif kind == "example":
                label = f"{page.name}:{name}"
                found.append(pytest.param(name, dict(files), list(exchanges(block)), id=label))
    return found


def pidexd_commands(page):
    for _, block in blocks(page):
        lines = []
        if block.info == "sh":
            lines = block.content.replace("\\\n", " ").splitlines()
        if block.info == "console":
            lines = [command.replace("\\\n", " ") for command, _ in exchanges(block)]
        for line in lines:
            if line.startswith("pidexd "):
                words = shlex.split(line, comments=True)[1:]
                ends = (i for i, word in enumerate(words) if word in ("|", ">", "<", "&&", "||"))
                yield words[: next(ends, None)]


def steady(text):
    for name, pattern in CHANGING.items():
        text = re.sub(pattern, name, text)
    return text


def type_in(pidexd, project, command):
    if command.startswith("pidexd ") and not SHELL_SYNTAX.search(command):
        words = shlex.split(command.replace("\\\n", " "), comments=True)[1:]
        done = pidexd.cli(*words, cwd=project.path)
    else:
        # The whole path can be longer than a socket's address may be.
        socket = os.path.relpath(pidexd.socket, project.path)
        environment = {**pidexd.environment, "SOCKET": socket}
        environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
        options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL}
        done = subprocess.run(["sh", "-c", command], cwd=project.path, env=environment, **options)
    return (done.stdout + done.stderr).replace(str(pidexd.home), "/home/me")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_is_one_that_pidexd_takes(page, capsys):
    for words in pidexd_commands(page):
        try:
            build_parser(words).parse_args(words)
        except SystemExit as stop:
            assert stop.code == 0, f"pidexd {shlex.join(words)}: {capsys.readouterr().err}"


@pytest.mark.slow
@pytest.mark.parametrize(("scene", "files", "typed"), examples())
def test_an_example_prints_what_the_manual_says(pidexd, scene, files, typed):
    need_fence("overlay")
    project = getattr(scenes, scene)(pidexd)
    for name, text in files.items():
        project.write(name, text)

    for command, expected in typed:
        printed = type_in(pidexd, project, command)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        matches = doctest.OutputChecker().check_output(steady(expected), steady(printed), flags)
        assert matches, f"$ {command}\n{printed}"
