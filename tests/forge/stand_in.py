"""What the loopback stand-ins for GitHub and GitLab share.

Each holds the private repository team/shop with one pull request. Real git serves the repository
and makes the diffs.
"""

import base64
import itertools
import json
import os
import re
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.project import GIT_ENVIRONMENT, Project

TOKEN = "made-up-token-0123456789"


@dataclass
class Posted:
    """A comment. The first of a thread has a path."""

    id: int
    author: str
    body: str
    path: str | None = None
    first: int | None = None
    line: int | None = None
    resolved: bool = False
    reply_to: int | None = None
    # Its lines count in the old file.
    is_removed: bool = False


@dataclass
class Request:
    method: str
    path: str
    query: dict
    body: object
    headers: dict
    answer: object = None


@dataclass
class Refusal(Exception):
    status: int
    message: object = "refused"
    headers: dict = field(default_factory=dict)


class StandIn:
    """A subclass lists `routes` as a method, a pattern and the name of its handler."""

    can_resolve = True

    def __init__(self, folder):
        self.repository = Project(folder / "forge/team/shop.git")
        self.repository.path.mkdir(parents=True)
        self.repository.git("init", "--quiet", "--bare", "--initial-branch=main")
        self.remote = self.fork = str(self.repository)
        self.title, self.description = "Search by name", "Lets people search."
        self.comments, self.statuses, self.requests = [], [], []
        self.ids = itertools.count(100)
        self.read_only = self.is_merged = False
        # Lines of app/db.py that the diff shows, and that take no thread all the same.
        self.bad_lines = set()
        self._faults = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.name = "team/shop"
        self.token = TOKEN

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def push(self, project, from_a_fork=False):
        """Make the project's HEAD the pull request's head."""
        project.git("push", "--quiet", "--force", self.remote, f"HEAD:{self.head_ref}")
        # GitHub and GitLab name the target branch as it was at the last push.
        self.base = self.repository.git("rev-parse", "main")

    def merge(self):
        self.repository.git("update-ref", "refs/heads/main", self.head_ref)
        self.is_merged = True

    def say(self, author, body, reply_to=None):
        comment = Posted(next(self.ids), author, body, reply_to=reply_to and reply_to.id)
        self.comments.append(comment)
        return comment

    def unsay(self, comment):
        self.comments.remove(comment)

    def posted(self):
        return [Posted(**vars(comment)) for comment in self.comments]

    def states(self, commit):
        return [status["state"] for at, status in self.statuses if at == commit]

    def fail(self, method, pattern, refusal, times=1):
        self._faults += [(method, pattern, refusal)] * times

    def mend(self):
        self._faults.clear()

    @property
    def head(self):
        return self.repository.git("rev-parse", self.head_ref)

    def patches(self):
        """Each changed file's hunks."""
        diff = self.repository.git("diff", "--no-renames", f"{self.base}...{self.head_ref}")
        parts = re.split(r"^diff --git a/(\S+) .*\n", diff, flags=re.MULTILINE)[1:]
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return {path: part[part.index("@@") :].rstrip("\n") for path, part in pairs}

    def hunks(self, path, removed=False):
        """For each hunk, its lines in the new file: their old numbers, or None for added ones.

        With `removed`, it is the old numbers of those lines instead.
        """
        hunks = []
        for line in self.patches().get(path, "").splitlines():
            if header := re.match(r"@@ -(\d+)\S* \+(\d+)", line):
                old, new = int(header[1]), int(header[2])
                hunks.append({})
                continue
            if removed and line[:1] == "-":
                hunks[-1][old] = old
            elif not removed and line[:1] in "+ ":
                hunks[-1][new] = None if line[:1] == "+" else old
            old, new = old + (line[:1] in "- "), new + (line[:1] in "+ ")
        return hunks

    def find(self, number):
        for comment in self.comments:
            if comment.id == int(number):
                return comment
        raise Refusal(404, "Not Found")

    def page(self, request, items, default):
        size = min(int(request.query.get("per_page", default)), 100)
        number = int(request.query.get("page", 1))
        headers = {}
        if len(items) > number * size:
            # A client that followed this address would send its token to another server.
            headers["Link"] = f'<http://127.0.0.1:1/?page={number + 1}>; rel="next"'
        return items[(number - 1) * size : number * size], headers

    def answer(self, request):
        self.requests.append(request)
        for fault in self._faults:
            if fault[0] == request.method and re.search(fault[1], request.path):
                self._faults.remove(fault)
                raise fault[2]
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            raise Refusal(401 if "authorization" in request.headers else 404, "Bad credentials")
        for method, pattern, handler in self.routes:
            if method == request.method and (found := re.fullmatch(pattern, request.path)):
                if self.read_only and method != "GET" and handler != "graphql":
                    raise Refusal(403, "Resource not accessible by integration")
                answer = getattr(self, handler)(request, *found.groups())
                request.answer, headers = answer if isinstance(answer, tuple) else (answer, {})
                return request.answer, headers
        raise Refusal(404, "Not Found")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _serve(self):
        address, forge = urlsplit(self.path), self.server.stand_in
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if address.path.startswith("/team/shop.git/"):
            return self._serve_git(address, data)
        headers = {name.lower(): value for name, value in self.headers.items()}
        query, body = dict(parse_qsl(address.query)), json.loads(data or "null")
        try:
            status = 200
            answer, more = forge.answer(Request(self.command, address.path, query, body, headers))
        except Refusal as refusal:
            status, answer, more = refusal.status, {"message": refusal.message}, refusal.headers
        data = b"" if answer is None else json.dumps(answer).encode()
        return self._reply(status, {"Content-Type": "application/json", **more}, data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _serve_git(self, address, data):
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if login.decode().partition(":")[2] != TOKEN:
            return self._reply(401, {"WWW-Authenticate": "Basic"}, b"")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.stand_in.repository.path.parents[1]),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "REQUEST_METHOD": self.command,
            **GIT_ENVIRONMENT,
        }
        done = subprocess.run(
            ["git", "http-backend"], input=data, env=variables, stdout=subprocess.PIPE
        )
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self._reply(200, headers, content)

    def _reply(self, status, headers, data):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
