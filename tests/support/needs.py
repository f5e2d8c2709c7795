"""Programs and kernel features that some tests need. Missing ones skip, but fail in CI."""

import functools
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import pytest

from pidexd.execution.fence.choice import probe
from pidexd.source.base import WorkspaceError

SLOW_PROGRAMS = {"pi", "codex", "claude", "gemini", "opencode", "chromium", "podman", "gitea"}
# None in a benchmark.
running_test = None


def unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def need_program(*names):
    for name in names:
        if name in SLOW_PROGRAMS and running_test and not running_test.get_closest_marker("slow"):
            pytest.fail(f"this test needs {name}, so mark it with @pytest.mark.slow")
        if not shutil.which(name):
            unavailable(f"{name} is not on PATH")


@functools.cache
def _why_not(fence):
    # In a thread, so that a test that has an event loop of its own can ask too.
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as thread:
        try:
            thread.submit(anyio.run, probe, fence, Path(scratch)).result()
        except WorkspaceError as error:
            return error.message
    return None


def need_fence(fence):
    if reason := _why_not(fence):
        unavailable(f"the {fence} fence does not work here: {reason}")
