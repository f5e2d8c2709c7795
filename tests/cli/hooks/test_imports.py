"""Git waits for a hook on every commit, and imports are most of that time."""

import re

from tests.support.installation import APPROVE

ONLY_FOR_LANES_OR_THE_DAEMON = {
    *("aiohttp", "prometheus_client", "watchfiles", "h11", "pygments", "markdown_it"),
    *("pidexd.server.wiring", "pidexd.findings.read.reader", "pidexd.execution.lifecycle"),
    *("pidexd.execution.fence.choice", "pidexd.forge.service"),
}


def test_a_hook_with_nothing_new_to_review_imports_nothing_that_runs_lanes(pidexd, project):
    pidexd.lanes(a=APPROVE)
    project.git("add", "--all")

    def imported_by_the_hook():
        listing = {"PYTHONPROFILEIMPORTTIME": "1"}
        done = pidexd.cli("hook", "run", "pre-commit", cwd=project.path, environment=listing)
        assert done.returncode == 0, done.stdout
        return set(re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.MULTILINE))

    assert "pidexd.server.wiring" in imported_by_the_hook()
    assert not imported_by_the_hook() & ONLY_FOR_LANES_OR_THE_DAEMON
