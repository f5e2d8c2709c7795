"""GitHub, and GitHub Enterprise."""

from collections.abc import Sequence
from typing import Any

from pidexd.core.redact import safe_message
from pidexd.forge.api import Api
from pidexd.forge.base import Comment, ForgeError, NewThread, ThreadEdit
from pidexd.forge.clients.github_style import GitHubStyle, comment_of
from pidexd.source.patches import FileChange

# GitHub takes larger reviews for abuse.
_THREADS_IN_A_CALL = 25
# Enough to find two bad threads, by halving their reviews.
_MOST_REFUSALS = 12
_THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { id comments(first: 1) { nodes { id } } } } } } }"""


class GitHub(GitHubStyle):
    """A thread goes by the GraphQL id of its first comment."""

    def __init__(self, api: Api) -> None:
        server = api.location.url
        if server == "https://github.com" or server.endswith(".ghe.com"):
            super().__init__(api, server.replace("://", "://api.", 1))
        else:
            super().__init__(api, f"{server}/api/v3")

    async def account(self) -> str:
        # A workflow's token and an app's may not ask the REST API this.
        return str((await self._graphql("{ viewer { login } }", {}))["viewer"]["login"])

    async def comments(self) -> list[Comment]:
        found = [comment_of(item) async for item in self._api.pages(f"{self._issue}/comments")]
        async for item in self._api.pages(f"{self._pull}/comments"):
            found.append(comment_of(item, None if item.get("in_reply_to_id") else item["node_id"]))
        return found

    async def changes(self) -> dict[str, FileChange]:
        return {
            file["filename"]: FileChange(file["filename"], hunks=file.get("patch", "").split("\n"))
            async for file in self._api.pages(f"{self._pull}/files")
        }

    def suggestion_tag(self, lines: int) -> str | None:
        return "suggestion"

    async def open_threads(self, threads: Sequence[NewThread]) -> list[NewThread]:
        """One bad thread fails a whole review, and the answer does not say which."""
        reviews = _in_calls(threads)
        refused: list[NewThread] = []
        refusals = 0
        while reviews:
            some = reviews.pop(0)
            if refusals < _MOST_REFUSALS and await self._post_review(some):
                continue
            refusals += 1
            if len(some) > 1:
                reviews[:0] = [some[: len(some) // 2], some[len(some) // 2 :]]
            else:
                refused += some
        return refused

    async def _post_review(self, threads: Sequence[NewThread]) -> bool:
        comments = []
        for thread in threads:
            side = "LEFT" if thread.is_removed else "RIGHT"
            lines: dict[str, object] = {"line": thread.last, "side": side}
            if thread.first < thread.last:
                lines |= {"start_line": thread.first, "start_side": side}
            comments.append({"path": thread.change.path, "body": thread.body, **lines})
        review = {"commit_id": self._head, "event": "COMMENT", "comments": comments}
        review["body"] = "Findings by pidexd. Its summary comment gives the gate."
        return bool(await self._api.attempt("POST", f"{self._pull}/reviews", review, refusal=422))

    async def edit_threads(self, edits: Sequence[ThreadEdit]) -> str | None:
        thread_of, remark = await self._thread_ids(), None
        resolving = []
        for edit in edits:
            name = "resolveReviewThread" if edit.resolved else "unresolveReviewThread"
            if thread := thread_of.get(edit.comment.thread):
                resolving.append((name, {"threadId": thread}))
        try:
            await self._mutate(resolving)
        except ForgeError as error:
            if error.answered != 403:
                raise
            remark = "threads were edited but not resolved, which needs `contents: write`"
        # The new text comes last, since it is what tells a later post that the work is done.
        texts = [{"pullRequestReviewCommentId": e.comment.thread, "body": e.body} for e in edits]
        await self._mutate([("updatePullRequestReviewComment", text) for text in texts])
        return remark

    async def _thread_ids(self) -> dict[str | None, str]:
        """Each thread's own id, by that of its first comment."""
        owner, _, name = self._repository.partition("/")
        variables = {"owner": owner, "name": name, "number": self._number}
        found: dict[str | None, str] = {}
        while True:
            pull = (await self._graphql(_THREADS, variables))["repository"]["pullRequest"]
            page = pull["reviewThreads"]
            for thread in page["nodes"]:
                found |= {first["id"]: thread["id"] for first in thread["comments"]["nodes"]}
            if not page["pageInfo"]["hasNextPage"]:
                return found
            variables["after"] = page["pageInfo"]["endCursor"]

    async def _mutate(self, mutations: Sequence[tuple[str, object]]) -> None:
        """Each is a name and an input. One call carries many."""
        for some in _in_calls(mutations):
            types, fields, inputs = [], [], {}
            for index, (name, value) in enumerate(some):
                types.append(f"$in{index}: {name[0].upper()}{name[1:]}Input!")
                fields.append(f"out{index}: {name}(input: $in{index}) {{ clientMutationId }}")
                inputs[f"in{index}"] = value
            await self._graphql(f"mutation({', '.join(types)}) {{ {' '.join(fields)} }}", inputs)

    async def _graphql(self, query: str, variables: dict[str, Any]) -> Any:
        url = f"{self._root.removesuffix('/v3')}/graphql"
        answer = await self._api.call("POST", url, {"query": query, "variables": variables})
        for fault in answer.get("errors", ()):
            said = f"{self._api.location.url} answered: {safe_message(fault['message'])}"
            raise ForgeError(said, 403 if fault.get("type") == "FORBIDDEN" else 0)
        return answer["data"]


def _in_calls(items: Sequence[Any]) -> list[Sequence[Any]]:
    size = _THREADS_IN_A_CALL
    return [items[start : start + size] for start in range(0, len(items), size)]
