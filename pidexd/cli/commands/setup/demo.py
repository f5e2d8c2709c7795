"""`pidexd demo`."""

import os
import shutil
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

import anyio

from pidexd.cli.client import Client
from pidexd.cli.demo.project import DemoProject
from pidexd.cli.following import RunObject, follow
from pidexd.cli.formats import show
from pidexd.cli.parser import examples
from pidexd.cli.render import make_console
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError
from pidexd.core.files import remove_tree
from pidexd.execution.fence.choice import probe
from pidexd.review.proofs.applying import apply_fix


def add_demo(parser: ArgumentParser) -> None:
    parser.add_argument("--keep", action="store_true", help="keep the scratch folder to look at")
    parser.epilog = examples("demo", "demo --keep")


def run_demo(args: Namespace, places: Places) -> int:
    if not shutil.which("git"):
        raise PidexdError("the demo needs git, which is not on PATH")
    folder = Path(tempfile.mkdtemp(prefix="pidexd-demo-")).resolve()
    try:
        _run_reviews(folder)
    finally:
        if args.keep:
            print(f"\nKept in {folder}. Try: pidexd runs --root {folder}/root")
        else:
            remove_tree(folder)
    return 0


def _run_reviews(folder: Path) -> None:
    say, demo = make_console().print, DemoProject(folder)
    demo.make_repository()
    fence = _fence_that_shows_writes(folder)
    demo.configure(fence)
    say("pidexd demo", style="bold")
    say("A scratch repository has an uncommitted change with real bugs in shop/users.py.")
    say("The reviewers are small local programs, not models. No key or network is used.")
    client = Client(demo.socket)

    with demo.daemon() as until:

        def review(*reviewers: str) -> RunObject:
            before = len(client.get("/v1/runs")["runs"])
            demo.trigger(*reviewers)
            runs = until(lambda: (found := client.get("/v1/runs")["runs"])[before:] and found)
            run = follow(client, runs[0])
            show(run, as_json=False)
            return run

        until(lambda: os.path.exists(demo.socket) and client.get("/v1/health"))
        say("\n1. A row in an event file starts three lanes.", style="bold")
        say("Two read the diff. Their findings are checked and merged, and their proofs are run.")
        say("The third has no key, and its failure is only advisory.\n")
        first = review("syntax-tree", "patterns", "needs-a-key")

        say("\n2. `pidexd fix RUN --apply` mends what was proven.\n", style="bold")
        if fix := first["fix"]:
            say("The injection's proof failed, and passed with this patch. The IndexError's proof")
            say("passed on the code as it is, so its lane was asked again, and withdrew it.\n")
            print(fix["patch"], flush=True)
            say(f"Applied to {', '.join(apply_fix(first['project'], fix['patch'], fix['files']))}.")
        else:
            say("Nothing was proven: proofs need python3, and bubblewrap to fence them.")

        say("\n3. Now one reviewer tries to mend the code itself.\n", style="bold")
        original = demo.source.read_bytes()
        second = review("syntax-tree", "meddler")

    if second["error"] != "write-fence-violation":
        raise PidexdError("the demo's stray write went unnoticed; run `pidexd doctor`")
    if demo.source.read_bytes() == original:
        say("\nshop/users.py is unchanged: the stray write never reached it.", style="green")
    else:
        say(f"\nThe {fence} fence saw the write and blocked the run, but could not prevent it.")
        say("The demo chose it so that you can see a write. Real runs prefer bubblewrap or")
        say("Landlock, under which the write never reaches the file.")
    say("Next, in your own repository: `pidexd init`, then `pidexd review`.")


def _fence_that_shows_writes(scratch: Path) -> str:
    """Landlock denies a write without telling anyone, which would leave nothing to show."""
    try:
        return anyio.run(probe, "overlay", scratch).name
    except PidexdError:
        return "manifest"
