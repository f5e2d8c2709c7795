"""What the checks make of a test command whose result varies."""

from types import SimpleNamespace

import pytest

from pidexd.records.fix import Try
from pidexd.records.job import IsolatedResult
from pidexd.review.fixing.checks import Checks
from pidexd.source.pin.mending import patched_tree
from tests.support.pins import Pinner

NEW_FILE = b"--- /dev/null\n+++ b/new.py\n@@ -0,0 +1 @@\n+x = 1\n"


@pytest.mark.parametrize(("statuses", "faults"), [([1, 0], 0), ([1, 1, 0], 1), ([1, 1, 1, 0], 1)])
async def test_a_failure_of_test_command_counts_only_if_it_is_repeated(
    tmp_path, project, statuses, faults
):
    async def run_tests(command, tree):
        return IsolatedResult(exit_code=left.pop(0), output="")

    left, pin = list(statuses), await Pinner(tmp_path / "state").pin(project)
    attempt = Try(number=1, tree=await patched_tree(pin, pin.snapshot.tree, NEW_FILE, without=()))
    checks = Checks(pin, SimpleNamespace(run_tests=run_tests), "make test", runs_proofs=True)

    await checks.check([attempt], [])

    assert (len(attempt.faults), left) == (faults, [])
