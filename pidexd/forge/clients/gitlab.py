"""GitLab, where a pull request is called a merge request."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import anyio

from pidexd.forge.api import Api
from pidexd.forge.base import (
    PAUSES_FOR_THE_DIFF,
    STATUS_NAME,
    Comment,
    ForgeError,
    NewThread,
    PullRequest,
    ThreadEdit,
)
from pidexd.records.run import Gate
from pidexd.source.patches import FileChange

_DEVELOPER = 30
_LONGEST_SUGGESTION = 100


class GitLab:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._root = f"{api.location.url}/api/v4"
        self._project = f"{self._root}/projects/{quote(api.location.repository, safe='')}"
        self._request: dict[str, Any] = {}
        self._user_ids: dict[str, int] = {}

    @property
    def _merge_request(self) -> str:
        return f"{self._project}/merge_requests/{self._api.location.number}"

    async def pull_request(self) -> PullRequest:
        for pause in PAUSES_FOR_THE_DIFF:
            await anyio.sleep(pause)
            self._request = request = await self._api.call("GET", self._merge_request)
            if (request["diff_refs"] or {}).get("head_sha") == request["sha"]:
                break
        else:
            raise ForgeError(f"{request['web_url']} has no diff of its newest commit yet")
        # A project that was renamed refuses writes under its old path.
        self._project = f"{self._root}/projects/{request['project_id']}"
        base, target = request["diff_refs"]["start_sha"], f"refs/heads/{request['target_branch']}"
        if request["state"] == "merged":
            target = base
        return PullRequest(
            repository=request["references"]["full"].rpartition("!")[0],
            title=request["title"],
            description=request["description"] or "",
            head=request["sha"],
            base=base,
            target=target,
        )

    async def account(self) -> str:
        return str((await self._api.call("GET", f"{self._root}/user"))["username"])

    async def may_write(self, account: str) -> bool:
        url = f"{self._project}/members/all/{self._user_ids[account]}"
        member = await self._api.attempt("GET", url, refusal=404)
        return bool(member) and member["access_level"] >= _DEVELOPER

    async def comments(self) -> list[Comment]:
        found = []
        async for discussion in self._api.pages(f"{self._merge_request}/discussions"):
            for index, note in enumerate(discussion["notes"]):
                opens_thread = index == 0 and note["type"] == "DiffNote"
                thread = discussion["id"] if opens_thread else None
                author = note["author"]["username"]
                self._user_ids[author] = note["author"]["id"]
                if not note["system"]:
                    found.append(Comment(str(note["id"]), author, note["body"], thread))
        return found

    async def changes(self) -> dict[str, FileChange]:
        found = {}
        # Older versions of GitLab fail on a longer page of diffs.
        async for file in self._api.pages(f"{self._merge_request}/diffs", size=30):
            hunks = file["diff"].removesuffix("\n").split("\n")
            found[file["new_path"]] = FileChange(file["new_path"], file["old_path"], hunks=hunks)
        return found

    def suggestion_tag(self, lines: int) -> str | None:
        return f"suggestion:-{lines - 1}+0" if lines <= _LONGEST_SUGGESTION else None

    async def write_comment(self, body: str, old: Comment | None) -> Comment:
        method, url = "POST", f"{self._merge_request}/notes"
        if old:
            method, url = "PUT", f"{url}/{old.id}"
        note = await self._api.call(method, url, {"body": body})
        return Comment(str(note["id"]), note["author"]["username"], note["body"])

    async def delete_comment(self, comment: Comment) -> None:
        await self._api.call("DELETE", f"{self._merge_request}/notes/{comment.id}")

    async def open_threads(self, threads: Sequence[NewThread]) -> list[NewThread]:
        # One call could publish them all as drafts, but it would publish the user's own drafts too.
        url, refused = f"{self._merge_request}/discussions", []
        for thread in threads:
            discussion = {"body": thread.body, "position": self._position(thread)}
            if not await self._api.attempt("POST", url, discussion, refusal=400):
                refused.append(thread)
        return refused

    def _position(self, thread: NewThread) -> dict[str, object]:
        change = thread.change
        position = {
            **self._request["diff_refs"],
            "position_type": "text",
            "old_path": change.renamed_from,
            "new_path": change.path,
        }
        if thread.is_removed:
            return position | {"old_line": thread.last}
        position["new_line"] = thread.last
        # A line that did not change needs its number in the old file too.
        old, new = (sorted(side.lines.keys() - side.changed) for side in (change.old, change.new))
        if thread.last in new:
            position["old_line"] = old[new.index(thread.last)]
        return position

    async def edit_threads(self, edits: Sequence[ThreadEdit]) -> str | None:
        remark = None
        for edit in edits:
            url = f"{self._merge_request}/discussions/{edit.comment.thread}"
            if not await self._api.attempt("PUT", url, {"resolved": edit.resolved}, refusal=403):
                remark = "threads were edited but not resolved, which needs the Developer role"
            await self._api.call("PUT", f"{url}/notes/{edit.comment.id}", {"body": edit.body})
        return remark

    async def set_status(self, gate: Gate, description: str) -> None:
        """Add the status to the request's own pipeline, if it has one.

        Otherwise GitLab starts a pipeline for the status alone, whose success would then stand in
        for the real one's failure.
        """
        request, pipeline = self._request, self._request.get("head_pipeline")
        project, commit = request["source_project_id"], request["sha"]
        status = {"ref": request["source_branch"]}
        # A merged-results pipeline is about a trial merge, and not about the head.
        if pipeline and (pipeline["sha"] == commit or pipeline["ref"].endswith("/merge")):
            project, commit = pipeline["project_id"], pipeline["sha"]
            status = {"ref": pipeline["ref"], "pipeline_id": pipeline["id"]}
        root = f"{self._root}/projects/{project}"
        status["description"] = description
        status["state"] = "success" if gate == "continue" else "failed"
        # A job may have the first name, and its own result can be about only a part of the change.
        for name in (STATUS_NAME, f"{STATUS_NAME}-gate"):
            url = f"{root}/repository/commits/{commit}/statuses?name={name}"
            if any(old["description"] == description for old in await self._api.call("GET", url)):
                return
            try:
                await self._api.call("POST", f"{root}/statuses/{commit}", status | {"name": name})
                return
            except ForgeError as error:
                if name != STATUS_NAME or "already been taken" not in error.message:
                    raise
