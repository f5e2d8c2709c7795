"""`pidexd init`: choose lanes, and prepare a repository for its first review."""

import os
import sys
from argparse import ArgumentParser, Namespace
from importlib import resources
from pathlib import Path

import anyio
import tomlkit

from pidexd.cli.parser import examples
from pidexd.cli.project.repository import LocalRepository
from pidexd.config.lane_names import parse_lane_names
from pidexd.config.lane_obstacles import obstacle_to
from pidexd.config.lanes import load_lane_config
from pidexd.config.places import Places
from pidexd.config.project_file import PROJECT_FILE, parse_project_file
from pidexd.config.settings import Settings, load_settings
from pidexd.config.toml_edit import editing
from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.formats.user_files import write_user_file
from pidexd.core.redact import remember_environment
from pidexd.core.text import one_line
from pidexd.records.run import OUTPUT_FOLDER
from pidexd.server.models import FoundLane, find_lanes
from pidexd.source.work_tree import work_tree

_PROPOSED = 2
_NO_REVIEWER = """\
no reviewer works here yet. Do one of these, and run `pidexd init` again:
  - install Claude Code, Codex, Gemini CLI, OpenCode or Pi, and log in to it
  - export a provider's key, such as ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY
  - name a lane yourself, such as a local model: pidexd init --lane PROVIDER/MODEL
`pidexd demo` shows a review without any."""
_NEXT_STEPS = """
Next:
  pidexd review                    review the current change
  pidexd hook install pre-commit   review every commit; also post-commit, pre-push, claude-code"""


def add_init(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("project", nargs="?", metavar="PROJECT", help="default: the repository that you are in")
    add("--lane", action="append", metavar="PROVIDER/MODEL", help="add this lane; repeatable")
    add("-y", "--yes", action="store_true", help="take the proposed lanes without asking")
    parser.epilog = (
        "It calls no model, and keeps what is already there.\n\n"
        + examples("init", "init ~/shop --lane claude-code/opus --lane codex --yes")
        + "\n\nexit status: 0 ready, 1 no reviewer was found"
    )


def run_init(args: Namespace, places: Places) -> int:
    remember_environment(os.environ)
    in_repository = args.project or work_tree(os.getcwd())
    repository = LocalRepository(args.project) if in_repository else None
    has_lanes = _set_up_lanes(args, places, load_settings(places))
    if repository:
        _set_up_project(repository)
    else:
        print("This folder is in no git repository. Run `pidexd init` in each one that you review.")
    if not has_lanes:
        raise PidexdError(_NO_REVIEWER)
    print(_NEXT_STEPS)
    return 0


def _set_up_lanes(args: Namespace, places: Places, settings: Settings) -> bool:
    """Returns whether a review now has a lane."""
    chosen = args.lane
    if not chosen and settings.lanes:
        print(f"Kept your lanes: {', '.join(settings.lanes)}. `pidexd init --lane` adds one.")
        return True
    if not chosen and (config := load_lane_config(places)).active_lanes():
        print(f"Kept the lanes in {config.path}")
        return True
    chosen = chosen or _choose(anyio.run(find_lanes, places, settings), ask=not args.yes)
    if not chosen:
        return False
    try:
        names = parse_lane_names(",".join(chosen).split(","), settings.runners)
    except ValueError as error:
        raise UsageError(f"--lane: {error}") from None
    with editing(Path(places.settings_file)) as document:
        lanes = document.setdefault("lanes", [])
        if isinstance(lanes, str):
            lanes = document["lanes"] = tomlkit.item([lanes])
        lanes.extend([lane for lane in map(str, names) if lane not in lanes])
    print(f"Lanes in {places.settings_file}: {', '.join(lanes)}")
    for name in names:
        if obstacle := obstacle_to(name, settings):
            print(f"Warning: {name} cannot review yet: {obstacle}")
    return True


def _choose(found: list[FoundLane], *, ask: bool) -> list[str]:
    working = [item for item in found if item.works]
    width = max((len(item.lane) for item in found), default=0)
    for number, item in enumerate([*working, *(item for item in found if not item.works)], 1):
        mark = str(number) if item.works else "-"
        print(f"{mark:>3}  {item.lane:{width}}  {one_line(item.reason)}")
    print()
    proposed = propose(working)
    if not (proposed and ask and sys.stdin.isatty()):
        return proposed
    numbered = {str(number): item.lane for number, item in enumerate(working, 1)}
    print(f"Each review sends your change to every lane. Proposed: {', '.join(proposed)}")
    while True:
        print("Press Enter to take that, or type numbers or lanes: ", end="", flush=True)
        words = sys.stdin.readline().replace(",", " ").split()
        if not words or words[0].lower() in ("y", "yes"):
            return proposed
        if words[0].lower() in ("n", "no", "q"):
            raise PidexdError("nothing was changed")
        if all(word in numbered or "/" in word or word in numbered.values() for word in words):
            return [numbered.get(word, word) for word in words]


def propose(working: list[FoundLane]) -> list[str]:
    """The best lane of each vendor, since two models of one family tend to miss the same things."""
    by_vendor: dict[str, str] = {}
    # A program that chooses its own model may well choose another lane's, so it comes last.
    for item in sorted(working, key=lambda item: not item.vendor):
        by_vendor.setdefault(item.vendor, item.lane)
    return list(by_vendor.values())[:_PROPOSED]


def _set_up_project(repository: LocalRepository) -> None:
    written = []
    path = repository.root / PROJECT_FILE
    if not os.path.lexists(path):
        write_user_file(path, (resources.files("pidexd.config") / "project.toml").read_bytes())
        print(f"Wrote {path}, for the project's guidelines and thresholds")
        written.append(PROJECT_FILE)
    elif fault := parse_project_file(path.read_bytes()).fault:
        print(f"Kept {path}, but it blocks reviews until you mend it: {fault}")
    else:
        print(f"Kept {path}")
    rules, review = repository.root / ".gitignore", f"{OUTPUT_FOLDER}/review.md"
    is_ignored = repository.ask("check-ignore", "--quiet", "--no-index", review) is not None
    if not is_ignored and rules.is_symlink():
        print(f"Kept {rules}, a link, which git does not follow. Have git ignore {OUTPUT_FOLDER}/")
    elif not is_ignored:
        _append_line(rules, f"{OUTPUT_FOLDER}/")
        print(f"Added {OUTPUT_FOLDER}/, where reviews are saved, to .gitignore")
        written.append(".gitignore")
    if written:
        print(f"Commit {' and '.join(written)} with your next change.")


def _append_line(path: Path, line: str) -> None:
    old = path.read_bytes() if path.exists() else b""
    newline = b"\r\n" if b"\r\n" in old else b"\n"
    gap = newline if old and not old.endswith(b"\n") else b""
    write_user_file(path, old + gap + line.encode() + newline)
