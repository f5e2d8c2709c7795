"""The calls that GitHub and Gitea spell alike."""

from typing import Any
from urllib.parse import quote

from pidexd.forge.api import Api
from pidexd.forge.base import STATUS_NAME, Comment, PullRequest
from pidexd.records.run import Gate

WRITERS = ("write", "admin", "owner")
_STATES = {"continue": "success", "needs-correction": "failure"}


def comment_of(item: dict[str, Any], thread: str | None = None) -> Comment:
    # A deleted account leaves its comments without an author.
    author = (item["user"] or {}).get("login", "")
    return Comment(str(item["id"]), author, item["body"] or "", thread)


class GitHubStyle:
    def __init__(self, api: Api, root: str) -> None:
        self._api = api
        self._root = root
        self._number = api.location.number
        self._head = ""
        self._use_repository(api.location.repository)

    def _use_repository(self, repository: str) -> None:
        self._repository = repository
        self._repo = f"{self._root}/repos/{quote(repository)}"
        self._pull = f"{self._repo}/pulls/{self._number}"
        self._issue = f"{self._repo}/issues/{self._number}"

    async def _read_pull(self) -> Any:
        return await self._api.call("GET", self._pull)

    async def pull_request(self) -> PullRequest:
        pull = await self._read_pull()
        # A repository that was renamed redirects reads, but not every write.
        self._use_repository(pull["base"]["repo"]["full_name"])
        self._head = pull["head"]["sha"]
        base, target = pull["base"]["sha"], f"refs/heads/{pull['base']['ref']}"
        if pull["merged"]:
            # Gitea names the target branch as it is now, which by then holds the whole change.
            base = target = pull.get("merge_base", base)
        description = pull["body"] or ""
        return PullRequest(self._repository, pull["title"], description, self._head, base, target)

    async def may_write(self, account: str) -> bool:
        url = f"{self._repo}/collaborators/{quote(account, safe='')}/permission"
        found = await self._api.attempt("GET", url, refusal=404)
        return bool(found) and found["permission"] in WRITERS

    async def write_comment(self, body: str, old: Comment | None) -> Comment:
        method, url = "POST", f"{self._issue}/comments"
        if old:
            method, url = "PATCH", f"{self._repo}/issues/comments/{old.id}"
        return comment_of(await self._api.call(method, url, {"body": body}))

    async def delete_comment(self, comment: Comment) -> None:
        await self._api.call("DELETE", f"{self._repo}/issues/comments/{comment.id}")

    async def set_status(self, gate: Gate, description: str) -> None:
        url = f"{self._repo}/commits/{self._head}/status?per_page=100"
        latest = (await self._api.call("GET", url))["statuses"] or ()
        if any((s["context"], s["description"]) == (STATUS_NAME, description) for s in latest):
            return
        state = _STATES.get(gate, "error")
        status = {"state": state, "context": STATUS_NAME, "description": description}
        await self._api.call("POST", f"{self._repo}/statuses/{self._head}", status)
