"""Start each outside program that runs need, and read its version."""

import glob
import os
import shutil
import tempfile

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.text import count, one_line
from pidexd.execution.container.container import ENGINES
from pidexd.records.check import Check, passed, problem
from pidexd.runners.programs import ProgramError, locate, output_of
from pidexd.runners.registry import agent_programs
from pidexd.source.git import too_old


def check_git() -> list[Check]:
    try:
        check = _version("git", "git")
    except ProgramError as error:
        lacks = "git" if error.code == "program-missing" else None
        return [problem("git", error.message, "Install git.", program=lacks)]
    if complaint := too_old(check.message):
        return [problem("git", complaint, "Install a newer git.")]
    return [check]


def check_agent(name: str, settings: Settings, needed: set[str]) -> list[Check]:
    agent, is_needed = agent_programs()[name], name in needed
    if not agent.program:
        return []
    program = agent.command(getattr(settings, name))[0]
    try:
        if agent.is_slow_to_start and not is_needed:
            return [passed(name, f"at {locate(program)}, and no lane needs it")]
        # The agent programs tidy their own folders as they start.
        with tempfile.TemporaryDirectory(prefix="pidexd-doctor-") as folder:
            return [_version(name, program, folder, **agent.throwaway_variables(folder))]
    except OSError as error:
        return [problem(name, str(error), "Set TMPDIR to a folder that you can write to.")]
    except ProgramError as error:
        is_usual = program == agent.program
        fix = agent.how_to_install if is_usual else f"Correct {name}.program in pidexd.toml."
        if error.code != "program-missing":
            lacks = None if shutil.which("node") else "node"
            return [problem(name, error.message, fix, fatal=is_needed, program=lacks)]
        if is_usual and not is_needed:
            return [passed(name, "not installed, and no lane needs it")]
        return [problem(name, error.message, fix, fatal=is_needed, program=program)]


def _version(name: str, program: str, cwd: str = "/", /, **variables: str) -> Check:
    path = locate(program)
    version = output_of([path, "--version"], cwd=cwd, variables=variables)
    return passed(name, f"{one_line(version, 80)} at {path}")


def check_container_engine(places: Places, settings: Settings) -> list[Check]:
    records = [
        path
        for state in places.states()
        for path in glob.glob(f"{glob.escape(state)}/sandbox-projects/*.json")
    ]
    if not records:
        return []
    needed_by = f"{count(len(records), 'Project Sandbox record')} in {os.path.dirname(records[0])}"
    installed = [[name] for name in ENGINES if shutil.which(name)]
    faults = []
    for engine in [settings.container.engine] if settings.container.engine else installed:
        try:
            # Unlike --version, this fails when the engine's service is down or refuses this user.
            output_of([locate(engine[0]), *engine[1:], "ps", "--quiet"])
        except ProgramError as error:
            faults.append(error.message)
        else:
            return [passed("containers", f"{engine[0]} answers ({needed_by})")]
    said = "; ".join(faults) or f"neither {' nor '.join(ENGINES)} is on PATH"
    fix = "Install and start Docker or Podman for this user, or correct container.engine."
    return [problem("containers", f"{said} ({needed_by})", fix)]
