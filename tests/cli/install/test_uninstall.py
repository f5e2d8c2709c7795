"""The manual's steps for removing pidexd, as they stand there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import GIT_ENVIRONMENT

pytestmark = pytest.mark.slow

MANUAL = Path(__file__).parents[3] / "docs/operations.md"
SET_UP = """
pidexd init --lane echo
for hook in pre-commit post-commit pre-push claude-code; do pidexd hook install "$hook"; done
pidexd install-service
pidexd install-extension
pidexd review
"""


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_nothing_is_left_but_the_projects_own_files(project, tmp_path):
    home = tmp_path / "home"
    (home / ".config/pidexd").mkdir(parents=True)
    (home / ".config/pidexd/pidexd.toml").write_text(
        '[runners.echo]\ncommand = ["echo", "NO_FINDINGS"]\n'
    )
    before = files_in(project.path / ".git/hooks")
    section = MANUAL.read_text().partition("## Uninstall\n")[2]
    blocks = re.findall(r"^```sh\n(.*?)^```", section, re.MULTILINE | re.DOTALL)
    # No test has a systemd manager, and this pidexd is not one of uv's tools.
    steps = [block for block in blocks if not block.startswith(("systemctl", "uv tool"))]
    search_path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    environment = {"HOME": str(home), "PATH": search_path, **GIT_ENVIRONMENT}

    subprocess.run(["sh", "-ec", SET_UP], cwd=project.path, env=environment, check=True)
    assert {"pidexd.db", "pidexd.service", "index.ts"} <= {path.name for path in files_in(home)}
    subprocess.run(["sh", "-ec", "".join(steps)], cwd=project.path, env=environment, check=True)

    assert files_in(home) == {}
    assert files_in(project.path / ".git/hooks") == before
    assert not (project.path / ".claude").exists()
