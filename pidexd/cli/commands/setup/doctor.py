"""`pidexd doctor`."""

import json
import os
from argparse import ArgumentParser, Namespace

import anyio
from rich.console import Console
from rich.text import Text

from pidexd.cli.client import Client
from pidexd.cli.commands.setup.doctor_socket import check_daemon
from pidexd.cli.parser import add_json_flag, examples
from pidexd.config.places import Places
from pidexd.config.settings import Settings, load_settings
from pidexd.core.errors import ConfigError, PidexdError
from pidexd.core.redact import remember_environment
from pidexd.core.text import count, one_line
from pidexd.records.check import Check, Diagnosis, problem
from pidexd.server.doctor.examine import examine
from pidexd.server.doctor.shell import compare_with_shell

_LABELS = {"ok": ("ok", "green"), "warning": ("warn", "yellow"), "failed": ("FAIL", "bold red")}
_LONGEST_LINE = 2000


def add_doctor(parser: ArgumentParser) -> None:
    add_json_flag(parser)
    parser.epilog = examples("doctor", "doctor --json | jq '.checks[] | select(.fix)'")


def run_doctor(args: Namespace, places: Places) -> int:
    remember_environment(os.environ)
    judged_by, checks = _examine(places)
    ok = not any(check.status == "failed" for check in checks)
    if args.json:
        rows = [check.model_dump(include={"name", "status", "message", "fix"}) for check in checks]
        print(json.dumps({"ok": ok, "environment": judged_by, "checks": rows}))
    else:
        _print(judged_by, checks)
    return 0 if ok else 1


def _examine(places: Places) -> tuple[str, list[Check]]:
    answers, checks = check_daemon(places)
    if answers:
        try:
            diagnosis = Diagnosis.model_validate(Client(places.socket).get("/v1/doctor"))
            return "daemon", checks + compare_with_shell(diagnosis, places)
        except PidexdError as error:
            message = f"the daemon could not check itself: {error.message}"
            checks.append(problem("socket", message, "See `pidexd logs`, and restart it."))
    try:
        settings, fault = load_settings(places), None
    except ConfigError as error:
        settings, fault = Settings.model_construct(), error.message
    return "shell", checks + anyio.run(examine, places, settings, fault).checks


def _print(judged_by: str, checks: list[Check]) -> None:
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    width = max(len(check.name) for check in checks)
    for check in checks:
        label, style = _LABELS[check.status]
        message = one_line(check.message, _LONGEST_LINE)
        console.print(Text.assemble((f"{label:4}", style), f"  {check.name:{width}}  {message}"))
        if check.fix:
            console.print(f"{'':{width + 8}}fix: {one_line(check.fix, _LONGEST_LINE)}")
    statuses = [check.status for check in checks]
    whose = "the daemon's" if judged_by == "daemon" else "this shell's"
    console.print(
        f"\n{count(statuses.count('failed'), 'failure')} and "
        f"{count(statuses.count('warning'), 'warning')}, judged in {whose} environment."
    )
