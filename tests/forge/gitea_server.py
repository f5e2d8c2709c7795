"""A real Gitea on loopback, and a pull request on it with the stand-ins' interface."""

import getpass
import itertools
import os
import socket
import subprocess

import httpx2

from tests.forge.stand_in import Posted
from tests.support.project import Project
from tests.support.waiting import until

_PASSWORD = "made-up-password"
_SETTINGS = """\
WORK_PATH = {folder}
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
"""


class Gitea:
    def __init__(self, folder):
        self.folder = folder
        self._command = ["gitea", "--config", str(folder / "app.ini")]
        self._environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self._environment["USER"] = getpass.getuser()
        # The port is held meanwhile, or another test could be given it.
        with socket.create_server(("127.0.0.1", 0)) as holder:
            port = holder.getsockname()[1]
            settings = _SETTINGS.format(folder=folder, port=port, user=getpass.getuser())
            (folder / "app.ini").write_text(settings)
            self._run("migrate")
            for name in ("owner", "bot", "stranger"):
                self._run(
                    *("admin", "user", "create", "--username", name, "--password", _PASSWORD),
                    *("--email", f"{name}@example.invalid", "--must-change-password=false"),
                )
        self.url = f"http://127.0.0.1:{port}"
        self.client = httpx2.Client(base_url=f"{self.url}/api/v1", timeout=60, trust_env=False)
        self.numbers = itertools.count()
        with (folder / "output").open("wb") as output:
            self._process = subprocess.Popen(
                [*self._command, "web"], env=self._environment, stdout=output, stderr=output
            )
        until(self._is_up, "Gitea")

    def _run(self, *words):
        options = {"env": self._environment, "stderr": subprocess.DEVNULL, "text": True}
        return subprocess.check_output([*self._command, *words], **options)

    def _is_up(self):
        assert self._process.poll() is None
        try:
            return self.call("owner", "GET", "/version")
        except httpx2.TransportError:
            return False

    def close(self):
        self.client.close()
        self._process.terminate()
        self._process.wait(60)

    def token(self, scopes):
        name = f"token-{next(self.numbers)}"
        made = self.call("bot", "POST", "/users/bot/tokens", {"name": name, "scopes": scopes})
        return made["sha1"]

    def call(self, user, method, path, body=None):
        response = self.client.request(method, path, json=body, auth=(user, _PASSWORD))
        assert response.is_success, response.text
        return response.json() if response.content else None

    def remote(self, user, name):
        return f"{self.url.replace('://', f'://{user}:{_PASSWORD}@')}/{name}.git"


def _posted(item):
    old_line = item.get("original_position")
    comment = Posted(item["id"], item["user"]["login"], item["body"], item.get("path"))
    comment.line, comment.is_removed = old_line or item.get("position"), bool(old_line)
    return comment


class GiteaRepository:
    """It is private. `bot` may write to it, and `stranger` may only read it."""

    kind, variable, bot = "gitea", "GITEA_TOKEN", "bot"
    can_resolve = False

    def __init__(self, server, organisation=None):
        self.server, self.url = server, server.url
        made = {"name": f"shop-{next(server.numbers)}", "private": True}
        route = f"/orgs/{organisation}/repos" if organisation else "/user/repos"
        self.name = server.call("owner", "POST", route, made)["full_name"]
        self.grant("bot", "write")
        self.grant("stranger", "read")
        self.token = server.token(["write:repository", "write:issue"])
        self.remote = server.remote("owner", self.name)
        self.repository = Project(server.folder / f"data/gitea-repositories/{self.name}.git")
        self._source = None

    def call(self, user, method, path, body=None):
        return self.server.call(user, method, f"/repos/{self.name}{path}", body)

    def grant(self, user, permission):
        self.call("owner", "PUT", f"/collaborators/{user}", {"permission": permission})

    def push(self, project, from_a_fork=False):
        author, is_new = "stranger" if from_a_fork else "owner", not self._source
        if is_new:
            until(lambda: not self.call("owner", "GET", "")["empty"], "the first push")
            self._source = self.name
        if is_new and from_a_fork:
            self._source = self.call(author, "POST", "/forks", {})["full_name"]
        remote, head = self.server.remote(author, self._source), project.git("rev-parse", "HEAD")
        project.git("push", "--quiet", "--force", remote, "HEAD:refs/heads/search")
        if is_new:
            pull = {"title": "Search by name", "body": "Lets people search."}
            self.call(
                author,
                "POST",
                "/pulls",
                pull | {"head": f"{author}:search" if from_a_fork else "search", "base": "main"},
            )
        until(lambda: head in project.git("ls-remote", self.remote, "refs/pull/1/head"), "the push")

    def merge(self):
        def is_merged():
            url, auth = f"/repos/{self.name}/pulls/1/merge", ("owner", _PASSWORD)
            response = self.server.client.post(url, json={"Do": "merge"}, auth=auth)
            # Gitea refuses with 405 until it has checked the pull request in the background.
            assert response.status_code in (200, 405), response.text
            return response.is_success

        until(is_merged, "the merge")

    def say(self, author, body, reply_to=None):
        if reply_to:
            comment = {"path": reply_to.path, "new_position": reply_to.line, "body": body}
            review = {"event": "COMMENT", "comments": [comment]}
            self.call(author, "POST", "/pulls/1/reviews", review)
        else:
            self.call(author, "POST", "/issues/1/comments", {"body": body})
        return self.posted()[-1]

    def unsay(self, comment):
        self.call("owner", "DELETE", f"/issues/comments/{comment.id}")

    def posted(self):
        items = self.call("owner", "GET", "/issues/1/comments")
        for review in self.call("owner", "GET", "/pulls/1/reviews"):
            items += self.call("owner", "GET", f"/pulls/1/reviews/{review['id']}/comments")
        # Gitea walks a Go map for a review's comments, so their order is random.
        items.sort(key=lambda item: item["id"])
        return [_posted(item) for item in items]

    def rendered(self, text):
        body = {"Text": text, "Mode": "comment", "Context": f"/{self.name}"}
        url, auth = f"/repos/{self.name}/markdown", ("owner", _PASSWORD)
        return self.server.client.post(url, json=body, auth=auth).raise_for_status().text

    def states(self, commit):
        listed = self.call("owner", "GET", f"/commits/{commit}/statuses")
        statuses = sorted(listed, key=lambda status: status["id"])
        return [status["status"] for status in statuses if status["context"] == "pidexd"]
