"""Explain the daemon's faults by what the caller's shell has and the daemon lacks."""

import os
import shutil

from pidexd.config.places import Places
from pidexd.records.check import Check, Diagnosis, problem
from pidexd.server.doctor.environment_file import assigned_names

_RESTART = "systemctl --user restart pidexd"


def compare_with_shell(diagnosis: Diagnosis, places: Places) -> list[Check]:
    checks = [_explained(check, places) for check in diagnosis.checks]
    mentioned = {name for check in checks for name in check.missing_variables}
    if found := _elsewhere(
        [name for name in diagnosis.unset_keys if name not in mentioned], places
    ):
        checks.append(problem("environment", *found, fatal=False))
    return checks


def _explained(check: Check, places: Places) -> Check:
    found = _elsewhere(check.missing_variables, places)
    if check.missing_program and (path := shutil.which(check.missing_program)):
        fix = "Run `pidexd install-service` from this shell, and restart the service as it says."
        found = f"this shell has {path}, but the daemon's PATH lacks it", fix
    if not found:
        return check
    return check.model_copy(update={"message": f"{check.message}; {found[0]}", "fix": found[1]})


def _elsewhere(variables: list[str], places: Places) -> tuple[str, str] | None:
    """Where those variables are set, and how to get them to the daemon."""
    path = places.environment_file
    in_file = assigned_names(path)
    if names := [name for name in variables if os.environ.get(name) and name not in in_file]:
        message = f"this shell has {', '.join(names)}, but the daemon does not"
        return message, f"Add NAME=value to {path} (mode 600), then: {_RESTART}"
    if names := [name for name in variables if name in in_file]:
        message = f"{path} has {', '.join(names)}, but the daemon was started without it"
        return message, f"Only the service reads that file, and only as it starts: {_RESTART}"
    return None
