"""The variables that a job on this machine starts with."""

import os
from collections.abc import Sequence

from pidexd.core.environment import child_environment
from pidexd.execution.fence.base import FenceSpec
from pidexd.execution.fence.hidden import visible_search_path
from pidexd.execution.host.home import home_variables
from pidexd.execution.isolation import variables
from pidexd.execution.isolation.programs import outside_the_change
from pidexd.execution.isolation.sandbox import Sandbox
from pidexd.records.job import LaneJob
from pidexd.runners.base import Home


def search_path(sandbox: Sandbox, spec: FenceSpec) -> str:
    """The user's PATH, as far as the job may use it."""
    path = visible_search_path(os.environ.get("PATH", os.defpath), spec.hidden)
    if sandbox.runs_the_project:
        return path
    return os.pathsep.join(outside_the_change(path.split(os.pathsep), spec.workspace))


def inherited_variables(
    sandbox: Sandbox, spec: FenceSpec, home: Home, allowed: Sequence[str]
) -> dict[str, str]:
    """What the job gets of the daemon's environment. `allowed` is the user's own list."""
    if "variables" in sandbox.restricted:
        names = [*variables.CERTIFICATE_VARIABLES]
        if sandbox.runs_the_project:
            names += variables.TOOLCHAIN_VARIABLES
        if sandbox.calls_a_model:
            names += [*home.variables, *allowed]
        found = variables.allowed_variables(names) | {"HOME": spec.home or "/"}
        if sandbox.calls_a_model:
            found |= variables.proxy_variables(spec.proxy_port)
        if spec.isolation:
            found |= spec.isolation.variables
        return found
    inherited = child_environment()
    if spec.home and spec.home != spec.real_home:
        inherited |= home_variables(inherited, spec.home)
    return {name: value for name, value in inherited.items() if name not in home.withheld}


def own_variables(job: LaneJob, spec: FenceSpec, home: Home) -> dict[str, str]:
    """What pidexd sets for the job, in every sandbox and under every fence."""
    # zsh ignores TMPDIR, and fails on every here-document if it cannot write to /tmp.
    folders = {"TMPDIR": str(spec.tmp), "TMPPREFIX": f"{spec.tmp}/zsh", "PWD": job.workspace}
    if spec.scratch_copy:
        folders["PIDEX_LANE_SCRATCH"] = str(spec.copy)
    return {**job.environment, **folders, **home.environment}
