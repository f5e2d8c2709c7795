"""A stand-in for GitHub Enterprise, with GitHub's rules for anchors and for a body's length."""

import functools

import graphql

from tests.forge.stand_in import Posted, Refusal, StandIn

_REPO = "/api/v3/repos/team/shop"
_SCHEMA = graphql.build_schema("""
type Query { viewer: User!  repository(owner: String!, name: String!): Repository }
type User { login: String! }
type Repository { pullRequest(number: Int!): PullRequest }
type PullRequest { reviewThreads(first: Int!, after: String): Threads! }
type Threads { pageInfo: PageInfo!  nodes: [Thread] }
type PageInfo { hasNextPage: Boolean!  endCursor: String }
type Thread { id: ID!  comments(first: Int!): Comments! }
type Comments { nodes: [Comment] }
type Comment { id: ID! }
type Payload { clientMutationId: String }
input ResolveReviewThreadInput { threadId: ID! }
input UnresolveReviewThreadInput { threadId: ID! }
input UpdatePullRequestReviewCommentInput { pullRequestReviewCommentId: ID!  body: String! }
type Mutation {
  resolveReviewThread(input: ResolveReviewThreadInput!): Payload
  unresolveReviewThread(input: UnresolveReviewThreadInput!): Payload
  updatePullRequestReviewComment(input: UpdatePullRequestReviewCommentInput!): Payload
}""")


def _checked(body):
    if len(body) > 65_536:
        raise Refusal(422, "Body is too long (maximum is 65536 characters)")
    return body


class GitHubServer(StandIn):
    kind, variable, bot = "github", "GITHUB_TOKEN", "github-actions[bot]"
    head_ref = "refs/pull/1/head"
    routes = (
        ("GET", f"{_REPO}/pulls/1", "pull"),
        ("GET", f"{_REPO}/pulls/1/files", "files"),
        ("GET", f"{_REPO}/pulls/1/comments", "review_comments"),
        ("POST", f"{_REPO}/pulls/1/reviews", "review"),
        ("GET", f"{_REPO}/issues/1/comments", "issue_comments"),
        ("POST", f"{_REPO}/issues/1/comments", "add_comment"),
        ("PATCH", rf"{_REPO}/issues/comments/(\d+)", "edit_comment"),
        ("DELETE", rf"{_REPO}/issues/comments/(\d+)", "delete_comment"),
        ("GET", f"{_REPO}/collaborators/(.+)/permission", "permission"),
        ("GET", rf"{_REPO}/commits/(\w+)/status", "status"),
        ("POST", rf"{_REPO}/statuses/(\w+)", "add_status"),
        ("POST", "/api/graphql", "graphql"),
    )

    def pull(self, request):
        return {
            "html_url": f"{self.url}/team/shop/pull/1",
            "title": self.title,
            "body": self.description,
            "merged": self.is_merged,
            "head": {"sha": self.head},
            "base": {"sha": self.base, "ref": "main", "repo": {"full_name": "team/shop"}},
        }

    def files(self, request):
        files = [{"filename": path, "patch": patch} for path, patch in self.patches().items()]
        return self.page(request, files, 30)

    def _listed(self, comment):
        listed = {"id": comment.id, "node_id": f"C_{comment.id}", "body": comment.body}
        if comment.reply_to:
            listed["in_reply_to_id"] = comment.reply_to
        return listed | {"user": {"login": comment.author}}

    def review_comments(self, request):
        comments = [self._listed(c) for c in self.comments if c.path or c.reply_to]
        return self.page(request, comments, 30)

    def issue_comments(self, request):
        comments = [self._listed(c) for c in self.comments if not (c.path or c.reply_to)]
        return self.page(request, comments, 30)

    def review(self, request):
        review, threads = request.body, []
        if review["commit_id"] != self.head or review["event"] != "COMMENT" or not review["body"]:
            raise Refusal(422, "Unprocessable Entity")
        hunks = functools.cache(self.hunks)
        for comment in review["comments"]:
            path, line = comment["path"], comment["line"]
            first, side = comment.get("start_line", line), comment["side"]
            if (
                not any(first in hunk and line in hunk for hunk in hunks(path, side == "LEFT"))
                or comment.get("start_line", 0) >= line
                or side not in ("LEFT", "RIGHT")
                or comment.get("start_side", side) != side
                or line in self.bad_lines
            ):
                raise Refusal(422, "Unprocessable Entity")
            body = _checked(comment["body"])
            threads.append(Posted(next(self.ids), self.bot, body, path, first, line))
            threads[-1].is_removed = side == "LEFT"
        self.comments += threads
        return {"id": next(self.ids)}

    def add_comment(self, request):
        return self._listed(self.say(self.bot, _checked(request.body["body"])))

    def edit_comment(self, request, number):
        self.find(number).body = _checked(request.body["body"])
        return self._listed(self.find(number))

    def delete_comment(self, request, number):
        self.unsay(self.find(number))

    def permission(self, request, login):
        return {"permission": "admin" if login == "owner" else "read"}

    def status(self, request, commit):
        return {"statuses": [status for at, status in self.statuses if at == commit][-1:]}

    def add_status(self, request, commit):
        if len(request.body["description"]) > 140:
            raise Refusal(422, "description is too long (maximum is 140 characters)")
        if max(request.body["description"]) > "\uffff":
            raise Refusal(422, "description doesn't accept 4-byte Unicode")
        self.statuses.append((commit, request.body))
        return request.body

    def graphql(self, request):
        def threads(info, first, after=None):
            found, start = [c for c in self.comments if c.path], int(after or 0)
            nodes = [
                {"id": f"T_{c.id}", "comments": {"nodes": [{"id": f"C_{c.id}"}]}}
                for c in found[start : start + first]
            ]
            page = {"hasNextPage": len(found) > start + first, "endCursor": str(start + first)}
            return {"pageInfo": page, "nodes": nodes}

        def resolver(resolved):
            def resolve(info, input):
                if self.read_only or not self.can_resolve:
                    raise PermissionError("Resource not accessible by integration")
                self.find(input["threadId"].removeprefix("T_")).resolved = resolved
                return {}

            return resolve

        def update(info, input):
            if self.read_only:
                raise PermissionError("Resource not accessible by integration")
            comment = self.find(input["pullRequestReviewCommentId"].removeprefix("C_"))
            comment.body = _checked(input["body"])
            return {}

        root = {
            "viewer": {"login": self.bot},
            "repository": {"pullRequest": {"reviewThreads": threads}},
            "resolveReviewThread": resolver(True),
            "unresolveReviewThread": resolver(False),
            "updatePullRequestReviewComment": update,
        }
        query, variables = request.body["query"], request.body["variables"]
        result = graphql.graphql_sync(_SCHEMA, query, root, variable_values=variables)
        errors = [{"message": error.message} for error in result.errors or ()]
        for error, raised in zip(errors, result.errors or (), strict=True):
            if isinstance(raised.original_error, PermissionError):
                error["type"] = "FORBIDDEN"
        return {"data": result.data} | ({"errors": errors} if errors else {})
