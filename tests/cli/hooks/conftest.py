import os
import subprocess
import sys

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.project import FINDING, routing

# It judges the diff in its prompt, as a model does.
_REVIEWER = (
    f'if grep -q "^+.*\\" + name"; then\n{writes(FINDING + routing("REJECTED"))}else\n{APPROVE}fi\n'
)


@pytest.fixture
def reviewer():
    return _REVIEWER


@pytest.fixture
def as_user():
    """Runs a program in a project with an installation's environment."""

    def run(installation, project, *words, environment=None):
        path = f"{os.path.dirname(sys.executable)}:{installation.environment['PATH']}"
        return subprocess.run(
            [*installation.prefix, *map(str, words)],
            cwd=str(project),
            env={**installation.environment, "PATH": path, **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=150,
        )

    return run
