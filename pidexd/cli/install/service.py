"""`pidexd install-service`. It writes the units, and leaves `systemctl` to the user."""

import os
import re
import shlex
import shutil
import sys
from argparse import ArgumentParser, Namespace

from pidexd.cli.install.unit_files import render_units, service_path, unit_folder
from pidexd.cli.install.unit_writer import install_units
from pidexd.cli.parser import examples
from pidexd.config.places import Places
from pidexd.server.doctor.environment_file import assigned_names

_WANTED_BY_A_SERVICE = re.compile(r".*_API_KEY|TELEGRAM_\w+|PIDEXD_(?!ROOT$|SOCKET$)\w+")


def add_install_service(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="print the units; write nothing")
    parser.add_argument(
        "--force", action="store_true", help="replace units that you have edited, keeping a copy"
    )
    parser.epilog = examples("install-service", "install-service --root ~/pidex --dry-run")


def run_install_service(args: Namespace, places: Places) -> int:
    folder, units = unit_folder(), render_units(places)
    if args.dry_run:
        print("\n".join(f"# {folder / name}\n{text}" for name, text in units.items()), end="")
        return 0
    print("\n".join(install_units(folder, units, force=args.force)))
    for note in _notes(places):
        print(f"\n{note}")
    root = f" --root {shlex.quote(places.root)}" if places.root else ""
    print(
        "\nStart it, or restart it with these units:\n"
        "  systemctl --user daemon-reload\n"
        "  systemctl --user stop pidexd.socket pidexd.service\n"
        "  systemctl --user enable --now pidexd.service\n"
        f"  pidexd doctor{root}\n"
        "To keep it running while you are logged out: loginctl enable-linger"
    )
    return 0


def _notes(places: Places) -> list[str]:
    notes = []
    search_path = service_path()
    needed = ("bwrap", "git")
    if missing := [name for name in needed if not shutil.which(name, path=search_path)]:
        notes.append(f"Not on PATH: {', '.join(missing)}. Once installed, run this command again.")
    if "/archive-v0/" in sys.executable:
        notes.append("This pidexd lives in uv's cache. Use `uv tool install` for one that lasts.")
    in_shell = {name for name in os.environ if _WANTED_BY_A_SERVICE.fullmatch(name)}
    note = f"The service reads API keys from {places.environment_file} (NAME=value; mode 600)."
    if lacking := sorted(in_shell - assigned_names(places.environment_file)):
        note += f"\nSet in this shell, but not in that file: {', '.join(lacking)}."
    return [*notes, note]
