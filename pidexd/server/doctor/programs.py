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

_FIXES = {
    "git": "Install git.",
    "pi": "Install Node 22.19 or later, then: npm install -g @earendil-works/pi-coding-agent",
    "codex": "Install Node, then: npm install -g @openai/codex",
}


async def check_program(name: str, program: str, *, is_needed: bool) -> list[Check]:
    try:
        path = locate(program)
        # The agent programs tidy their own folders as they start.
        with tempfile.TemporaryDirectory(prefix="pidexd-doctor-") as folder:
            own = {"PI_CODING_AGENT_DIR": folder, "CODEX_HOME": folder, "PI_OFFLINE": "1"}
            version = await output_of([path, "--version"], cwd=folder, variables=own)
    except OSError as error:
        return [problem(name, str(error), "Set TMPDIR to a folder that you can write to.")]
    except ProgramError as error:
        fix = _FIXES[name] if program == name else f"Correct {name}.program in pidexd.toml."
        if error.code != "program-missing":
            lacks = None if shutil.which("node") or name == "git" else "node"
            return [problem(name, error.message, fix, fatal=is_needed, program=lacks)]
        if name == "codex" == program and not is_needed:
            return [passed(name, "not installed, and no lane needs it")]
        return [problem(name, error.message, fix, fatal=is_needed, program=program)]
    return [passed(name, f"{one_line(version, 80)} at {path}")]


async def check_container_engine(places: Places, settings: Settings) -> list[Check]:
    records = glob.glob(f"{glob.escape(places.state)}/sandbox-projects/*.json")
    if not records:
        return []
    needed_by = f"{count(len(records), 'Project Sandbox record')} in {os.path.dirname(records[0])}"
    installed = [[name] for name in ENGINES if shutil.which(name)]
    faults = []
    for engine in [settings.container.engine] if settings.container.engine else installed:
        try:
            # Unlike --version, this fails when the engine's service is down or refuses this user.
            await output_of([locate(engine[0]), *engine[1:], "ps", "--quiet"])
        except ProgramError as error:
            faults.append(error.message)
        else:
            return [passed("containers", f"{engine[0]} answers ({needed_by})")]
    said = "; ".join(faults) or f"neither {' nor '.join(ENGINES)} is on PATH"
    fix = "Install and start Docker or Podman for this user, or correct container.engine."
    return [problem("containers", f"{said} ({needed_by})", fix)]
