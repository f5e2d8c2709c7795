"""A team with one pull request: its author pushes, and each CI job starts from nothing."""

import itertools
import json

import pytest

from tests.support.installation import APPROVE, Installation, writes
from tests.support.project import Project, cart_proof, routing

GITEA = pytest.param("gitea", marks=pytest.mark.slow)
CART = """\
def total(prices):
    return sum(prices)


def label(name):
    return name.strip()
{filler}

def audit(cart):
    return eval(cart)
""".format(filler="\n# A line that keeps the functions apart.\n" * 5)
BUGGY_CART = CART.replace("sum(prices)", "sum(prices[1:])").replace("strip()", "upper()")
PROVEN = """\
### [high] The total leaves out the first price
- file: cart.py
- line: 2
- risk: Every order is charged too little.
- evidence: `return sum(prices[1:])`
""" + cart_proof(
    "python3 -B -c 'from cart import total; assert total([1, 2]) == 3'", "prices[1:]", "prices"
)
UNPROVEN = """\
### [high] Labels keep their spaces
- file: cart.py
- line: 6
- risk: A padded name breaks the printed label.
- evidence: `return name.upper()`
"""
OUTSIDE = """\
### [medium] The audit evaluates its argument
- file: cart.py
- risk: A cart's text runs as code.
- evidence: `return eval(cart)`
"""


def on(*forges):
    return pytest.mark.parametrize("forge", forges, indirect=True)


def rejects(*findings):
    return writes("\n".join(findings) + routing("REJECTED"))


class Team:
    def __init__(self, forge, folder):
        self.forge, self.folder = forge, folder
        self.author = Project.empty(folder / "author")
        self.author.write("cart.py", CART)
        self.author.commit()
        self.author.git("push", "--quiet", forge.remote, "main")
        self.author.git("checkout", "--quiet", "-b", "search")
        self.machines = []
        self._numbers = itertools.count()

    def close(self):
        for machine in self.machines:
            machine.close()

    def push(self, files, from_a_fork=False):
        for path, text in files.items():
            self.author.write(path, text)
        head = self.author.commit()
        self.forge.push(self.author, from_a_fork)
        return head

    def machine(self, lane=APPROVE):
        """A new installation, with a shallow clone of the main branch as `checkout`."""
        machine = Installation(self.folder / f"machine-{next(self._numbers)}")
        self.machines.append(machine)
        forge, machine.checkout = self.forge, Project(machine.folder / "shop")
        clone = ("clone", "--quiet", "--depth=1", "--branch=main")
        self.author.git(*clone, f"file://{self.author}", str(machine.checkout))
        machine.checkout.git("remote", "set-url", "origin", f"{forge.url}/{forge.name}.git")
        machine.environment[forge.variable] = forge.token
        machine.set(fence="overlay", lanes=["inline/model"])
        machine.set(**{"forge.kind": forge.kind, "forge.url": forge.url})
        machine.set(**{"runners.inline.command": ["sh", "-c", lane]})
        return machine

    def review(self, lane=APPROVE, flags=("--post",), machine=None):
        """The run, with the command's `exit` status and its `stderr`."""
        machine = machine or self.machine(lane)
        done = machine.cli("review", "--pr", 1, "--json", *flags, cwd=machine.checkout.path)
        assert done.stdout, done.stderr
        return json.loads(done.stdout) | {"exit": done.returncode, "stderr": done.stderr}

    def post(self, machine, *words):
        return machine.cli("post", *words, cwd=machine.checkout.path)


def summary_of(forge):
    [summary] = [
        comment
        for comment in forge.posted()
        if comment.author == forge.bot and comment.body.startswith("<!-- pidexd summary")
    ]
    return summary


def threads_of(forge):
    """pidexd's threads, from the top of the file down."""
    threads = [c for c in forge.posted() if c.author == forge.bot and c.path]
    return sorted(threads, key=lambda comment: comment.line)
