"""A stand-in for GitLab, with its rules for positions, quick actions and statuses."""

import re

from tests.forge.stand_in import Posted, Refusal, StandIn

_PROJECT = "/api/v4/projects/(?:team%2Fshop|7)"
_REQUEST = f"{_PROJECT}/merge_requests/1"
_USERS = ("bot", "owner", "stranger", "guest")


def _note(comment):
    return {
        "id": comment.id,
        "type": "DiffNote" if comment.path or comment.reply_to else None,
        "body": comment.body.strip(),
        "author": {"id": _USERS.index(comment.author), "username": comment.author},
        "system": False,
    }


class GitLabServer(StandIn):
    kind, variable, bot = "gitlab", "GITLAB_TOKEN", "bot"
    head_ref = "refs/merge-requests/1/head"
    routes = (
        ("GET", "/api/v4/user", "user"),
        ("GET", _REQUEST, "merge_request"),
        ("GET", f"{_REQUEST}/diffs", "diffs"),
        ("GET", f"{_REQUEST}/discussions", "discussions"),
        ("POST", f"{_REQUEST}/discussions", "add_discussion"),
        ("PUT", rf"{_REQUEST}/discussions/d(\d+)", "resolve"),
        ("PUT", rf"{_REQUEST}(?:/discussions/d\d+)?/notes/(\d+)", "edit_note"),
        ("POST", f"{_REQUEST}/notes", "add_note"),
        ("DELETE", rf"{_REQUEST}/notes/(\d+)", "delete_note"),
        ("GET", rf"{_PROJECT}/members/all/(\d+)", "member"),
        ("GET", rf"{_PROJECT}/repository/commits/(\w+)/statuses", "list_statuses"),
        ("POST", rf"{_PROJECT}/statuses/(\w+)", "add_status"),
    )
    pipeline = None
    job_names = ()

    def _checked(self, body):
        # Older versions miss some code blocks, so none is taken to shield a line.
        if re.search(r"^/[a-z]", body, re.MULTILINE | re.IGNORECASE):
            raise Refusal(418, "a quick action would have run")
        return body

    def _diff_refs(self):
        fork = self.repository.git("merge-base", self.base, self.head_ref)
        return {"base_sha": fork, "start_sha": self.base, "head_sha": self.head}

    def user(self, request):
        return {"id": 0, "username": self.bot}

    def merge_request(self, request):
        return {
            "project_id": 7,
            "source_project_id": 7,
            "source_branch": "search",
            "target_branch": "main",
            "state": "merged" if self.is_merged else "opened",
            "web_url": f"{self.url}/team/shop/-/merge_requests/1",
            "references": {"full": "team/shop!1"},
            "title": self.title,
            "description": self.description,
            "sha": self.head,
            "diff_refs": self._diff_refs(),
            "head_pipeline": self.pipeline,
        }

    def diffs(self, request):
        if int(request.query.get("per_page", 20)) > 30:
            raise Refusal(500, "500 Internal Server Error")
        files = [
            {"old_path": path, "new_path": path, "diff": f"{patch}\n"}
            for path, patch in self.patches().items()
        ]
        return self.page(request, files, 20)

    def discussions(self, request):
        notes = {}
        for comment in self.comments:
            notes.setdefault(comment.reply_to or comment.id, []).append(_note(comment))
        return self.page(request, [{"id": f"d{n}", "notes": notes[n]} for n in notes], 20)

    def add_discussion(self, request):
        position = request.body["position"]
        path, line = position["new_path"], position.get("new_line") or position["old_line"]
        is_removed = "new_line" not in position
        old_lines = [hunk[line] for hunk in self.hunks(path, is_removed) if line in hunk]
        if (
            old_lines != [position.get("old_line")]
            or position["old_path"] != path
            or not self._diff_refs().items() <= position.items()
            or line in self.bad_lines
        ):
            raise Refusal(400, '400 Bad request - Note {:line_code=>["can\'t be blank"]}')
        body = self._checked(request.body["body"])
        above = re.search(r"^`+suggestion:-(\d+)\+0$", body, re.MULTILINE)
        first = line - int(above[1]) if above else line
        self.comments.append(Posted(next(self.ids), self.bot, body, path, first, line))
        self.comments[-1].is_removed = is_removed
        return {"id": f"d{self.comments[-1].id}"}

    def resolve(self, request, number):
        if not self.can_resolve:
            raise Refusal(403, "403 Forbidden")
        self.find(number).resolved = request.body["resolved"]
        return {"id": f"d{number}"}

    def add_note(self, request):
        return _note(self.say(self.bot, self._checked(request.body["body"])))

    def edit_note(self, request, number):
        self.find(number).body = self._checked(request.body["body"])
        return _note(self.find(number))

    def delete_note(self, request, number):
        self.unsay(self.find(number))

    def member(self, request, number):
        levels = {"owner": 50, "guest": 20}
        if _USERS[int(number)] not in levels:
            raise Refusal(404, "404 Not found")
        return {"access_level": levels[_USERS[int(number)]]}

    def list_statuses(self, request, commit):
        wanted = (commit, request.query["name"])
        return [status for at, status in self.statuses if (at, status["name"]) == wanted][-1:]

    def add_status(self, request, commit):
        if request.body["state"] not in ("pending", "running", "success", "failed", "canceled"):
            raise Refusal(400, "state does not have a valid value")
        if request.body["name"] in self.job_names:
            raise Refusal(400, {"name": ["has already been taken"]})
        self.statuses.append((commit, request.body))
        return request.body
