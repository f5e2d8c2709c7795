"""Notice changed files that were rewritten while lanes read the live tree.

A `git stash` and its `pop` leave the subject as it was pinned, but a lane may have read between.
"""

import contextlib
import os

from pidexd.core.clock import parse_timestamp
from pidexd.records.run import Run


def rewritten_under_lanes(run: Run) -> list[str]:
    """List the changed files that were written after the first lane started. It reads the disk."""
    # Imported here, so that a request that starts no lane does not pay for the fences.
    from pidexd.execution.fence.choice import has_private_view

    subject = run.subject
    starts = [start for lane in run.lanes if (start := parse_timestamp(lane.started_at))]
    is_live = not has_private_view(run.fence) and run.project_mode != "project-pipeline"
    if not (is_live and starts and subject and subject.source == "working-tree"):
        return []
    rewritten = []
    for path in subject.files:
        with contextlib.suppress(OSError):
            if os.lstat(f"{run.project}/{path}").st_ctime > min(starts):
                rewritten.append(path)
    return rewritten
