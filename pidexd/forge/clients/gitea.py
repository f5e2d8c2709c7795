"""Gitea. Its API has no ranges of lines, no suggestions, and no way to resolve a thread."""

from collections.abc import Sequence
from typing import Any

import anyio
from anyio.to_thread import run_sync

from pidexd.forge.api import Api
from pidexd.forge.base import PAUSES_FOR_THE_DIFF, Comment, ForgeError, NewThread, ThreadEdit
from pidexd.forge.clients.github_style import WRITERS, GitHubStyle, comment_of
from pidexd.source.patches import FileChange, parse_diff


class Gitea(GitHubStyle):
    def __init__(self, api: Api) -> None:
        super().__init__(api, f"{api.location.url}/api/v1")
        self._drafting: set[str] = set()

    async def _read_pull(self) -> Any:
        """Gitea names the branch's tip as the head, but takes diffs and threads from a ref.

        That ref follows the branch in the background, and only while the pull request is open.
        """
        for pause in PAUSES_FOR_THE_DIFF:
            await anyio.sleep(pause)
            pull = await super()._read_pull()
            [ref] = await self._api.call("GET", f"{self._repo}/git/refs/pull/{self._number}/head")
            if pull["state"] == "closed":
                pull["head"]["sha"] = ref["object"]["sha"]
            if pull["head"]["sha"] == ref["object"]["sha"]:
                return pull
        raise ForgeError(f"{pull['html_url']} has no diff of its newest commit yet")

    async def account(self) -> str:
        if user := await self._api.attempt("GET", f"{self._root}/user", refusal=403):
            return str(user["login"])
        # A token without the scope read:user learns its name only from something that it writes.
        url, reaction = f"{self._issue}/reactions", {"content": "eyes"}
        try:
            response = await self._api.send("POST", url, reaction)
        except ForgeError as error:
            raise ForgeError(f"{error.message}; give it the scope read:user") from None
        if response.status_code == 201:
            await self._api.call("DELETE", url, reaction)
        return str(response.json()["user"]["login"])

    async def may_write(self, account: str) -> bool:
        try:
            return await super().may_write(account)
        except ForgeError as error:
            if error.answered != 403:
                raise
            # Only an administrator may ask that. The assignees are those who may write, and also
            # the members of any team that may only read.
            teams = await self._api.attempt("GET", f"{self._repo}/teams", refusal=405) or ()
            if any(team["units_map"].get("repo.code") not in WRITERS for team in teams):
                raise
        writers = await self._api.call("GET", f"{self._repo}/assignees")
        return any(writer["login"] == account for writer in writers)

    async def comments(self) -> list[Comment]:
        # This list has no pages.
        listed = await self._api.call("GET", f"{self._issue}/comments")
        found = [comment_of(item) for item in listed]
        self._drafting.clear()
        async for review in self._api.pages(f"{self._pull}/reviews"):
            if review["state"] == "PENDING":
                self._drafting.add(review["user"]["login"])
            elif review["comments_count"]:
                items = await self._api.call("GET", f"{self._pull}/reviews/{review['id']}/comments")
                found += [comment_of(item, str(item["id"])) for item in items]
        # Gitea lists a review's comments in another order from one call to the next.
        return sorted(found, key=lambda comment: int(comment.id))

    async def changes(self) -> dict[str, FileChange]:
        return await run_sync(parse_diff, (await self._api.send("GET", f"{self._pull}.diff")).text)

    def suggestion_tag(self, lines: int) -> str | None:
        return None

    async def open_threads(self, threads: Sequence[NewThread]) -> list[NewThread]:
        # A new review would publish the drafts of the person whose token this is.
        if self._drafting and await self.account() in self._drafting:
            return list(threads)
        comments = []
        for thread in threads:
            position = "old_position" if thread.is_removed else "new_position"
            comments.append(
                {"path": thread.change.path, position: thread.last, "body": thread.body}
            )
        review = {"commit_id": self._head, "event": "COMMENT", "comments": comments}
        await self._api.call("POST", f"{self._pull}/reviews", review)
        return []

    async def edit_threads(self, edits: Sequence[ThreadEdit]) -> str | None:
        for edit in edits:
            await self.write_comment(edit.body, edit.comment)
        return None
