"""Post made-up runs through the real clients, with no review behind them."""

import contextlib
import hashlib

from pidexd.forge.connection import connect
from pidexd.forge.discussion import read_discussion
from pidexd.forge.locate import Location
from pidexd.forge.posting import post
from pidexd.records.finding import Finding, Proof
from pidexd.records.run import PullRequestFacts, Run
from tests.support.project import Project


def finding(line=1, **fields):
    fingerprint = hashlib.sha256(str(line).encode()).hexdigest()[:12]
    usual = {"severity": "high", "title": f"Line {line} is wrong", "file": "app.py"}
    return Finding(**usual | {"line": line, "fingerprint": fingerprint, "blocking": True} | fields)


def proven(line, patch, **fields):
    proof = Proof(script="false", patch=f"--- a/app.py\n+++ b/app.py\n{patch}")
    return finding(line, proof_status="proven", proof=proof, **fields)


class Poster:
    """The pull request changes lines 1 to 120 and line 150 of app.py, each to `new_N`."""

    def __init__(self, forge, folder):
        self.forge, self.account = forge, None
        self.author = Project.empty(folder / "author")
        self._write(changed=())
        self.author.git("push", "--quiet", forge.remote, "main")
        self.push()

    def _write(self, changed):
        lines = (f"{'new' if number in changed else 'old'}_{number}\n" for number in range(1, 200))
        self.author.write("app.py", "".join(lines))
        self.head = self.author.commit()

    def push(self):
        self._write(changed=(*range(1, 121), 150))
        self.forge.push(self.author)

    @contextlib.asynccontextmanager
    async def _open(self):
        forge = self.forge
        async with connect(Location(forge.kind, forge.url, forge.name, 1, forge.token)) as client:
            await client.pull_request()
            yield client, await read_discussion(client, self.account, has_token=True)

    async def read(self):
        async with self._open() as (_, discussion):
            return discussion

    async def run(self, *findings, **fields):
        """A run that has started from the pull request's memory as it is now."""
        follows = (await self.read()).memory.last_run
        facts = PullRequestFacts(url="", number=1, head=self.head, follows=follows)
        gate = "needs-correction" if any(found.blocking for found in findings) else "continue"
        usual = {"project": "/shop", "trigger": "after-implementation", "state": "finished"}
        usual |= {"gate": gate, "reviewed": True, "message": "tested", "pull_request": facts}
        return Run(**usual | {"findings": findings} | fields)

    async def post(self, run):
        async with self._open() as (client, discussion):
            return await post(client, discussion, run, run.pull_request.head)

    async def post_new(self, *findings, **fields):
        return await self.post(await self.run(*findings, **fields))
