"""What a job may read, inherit and reach. Each kind of job is one value of the same record."""

from dataclasses import dataclass

from pidexd.records.job import LaneJob
from pidexd.records.run import Restriction

EVERY_RESTRICTION: frozenset[Restriction] = frozenset({"files", "variables", "network"})


@dataclass(frozen=True)
class Sandbox:
    # What is cut down to the job's needs. Of the rest, it has as much as the user.
    restricted: frozenset[Restriction]
    # Whether it must not run under a fence that cannot restrict all of that.
    is_strict: bool
    # Whether it gets its provider's hosts and variables, and those that the user allows.
    calls_a_model: bool
    # Whether it gets the project's dependencies, its agent settings and the user's toolchains.
    runs_the_project: bool


TRUSTED = Sandbox(frozenset(), is_strict=False, calls_a_model=True, runs_the_project=True)
ISOLATED = Sandbox(EVERY_RESTRICTION, is_strict=False, calls_a_model=True, runs_the_project=True)
UNTRUSTED = Sandbox(EVERY_RESTRICTION, is_strict=True, calls_a_model=True, runs_the_project=False)
PROOF = Sandbox(EVERY_RESTRICTION, is_strict=True, calls_a_model=False, runs_the_project=True)


def sandbox_for(job: LaneJob) -> Sandbox:
    if job.script:
        return PROOF
    if job.untrusted:
        return UNTRUSTED
    if job.isolated:
        return ISOLATED
    return TRUSTED
