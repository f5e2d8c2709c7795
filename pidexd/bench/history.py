"""Ask git about a project's past: its commits, what each changed, and who wrote a line."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from anyio.to_thread import run_sync
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, String, is_token_subtype

from pidexd.core.errors import UsageError
from pidexd.core.text import decode
from pidexd.source.git import Git, NotARepositoryError
from pidexd.source.host import HostWorkspace
from pidexd.source.kinds import Kind, kind_of
from pidexd.source.patches import FileChange, parse_diff, unquote_path
from pidexd.source.repository import Repository, find_repository

_LARGEST_DIFF = 1024 * 1024
_NOT_THE_PRODUCT = {"doc", "docs", "example", "examples", "benchmarks", "vendor", ".github"}


@dataclass(frozen=True)
class Commit:
    id: str
    time: int
    # It has one parent, so it is no merge, and neither the first commit nor a shallow clone's.
    is_ordinary: bool
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


@dataclass(frozen=True)
class Origin:
    """Where a line stood in the commit that blame gives it to."""

    commit: str
    path: str
    line: int
    text: str


@dataclass(frozen=True)
class History:
    """`git` runs in the project's folder, and every path is relative to that."""

    git: Git
    repository: Repository
    head: str

    @classmethod
    async def of(cls, project: str) -> "History":
        git = Git(HostWorkspace(project))
        try:
            repository, head = await find_repository(git), await git.commit("HEAD")
        except NotARepositoryError:
            raise UsageError(f"{project} is in no git repository, so it has no history") from None
        if head is None:
            raise UsageError(f"{project} has no commit yet, so it has no history")
        return cls(git, repository, head)

    async def commit(self, revision: str) -> Commit:
        found = None if revision.startswith("-") else await self.git.commit(revision)
        if found is None:
            raise UsageError(f"{revision} names no commit in {self.repository.top}")
        return (await self.commits("-1", found))[0]

    async def commits(self, *revisions: str) -> list[Commit]:
        """Newest first."""
        done = await self.git.run(
            *("log", "-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H %ct %P%n%B"),
            *(*revisions, "--"),
        )
        return await run_sync(_parse_log, done.stdout)

    async def changes(self, *arguments: str, paths: Iterable[str] = ()) -> list[FileChange]:
        """What one commit changes, or what differs between two. A huge change gives nothing."""
        done = await self.git.run(
            *("diff-tree", "-r", "-M", "-U0", "--relative", *arguments, "--"),
            *(f":(literal){path}" for path in paths),
            limit=_LARGEST_DIFF,
        )
        if done.truncated:
            return []
        found = await run_sync(parse_diff, decode(done.stdout))
        return [change for path, change in found.items() if path == change.path]

    async def alters_code(self, commit: Commit, change: FileChange) -> bool:
        """Whether the commit changes more in this file than comments, docstrings and layout."""
        texts = []
        for name in (f"^:./{change.renamed_from or change.path}", f":./{change.path}"):
            done = await self.git.run("cat-file", "blob", commit.id + name, accept=(0, 128))
            texts.append(decode(done.stdout))
        return await run_sync(_differ_in_code, change.path, texts[0], texts[1])

    async def blame(
        self, revisions: Sequence[str], change: FileChange, lines: Collection[int]
    ) -> list[Origin]:
        """The origins of these lines of the change's old side. Git refuses a line past the end."""
        if not lines:
            return []
        done = await self.git.run(
            *("blame", "--line-porcelain", "-w", "-M", "--no-textconv", "--no-ignore-revs-file"),
            *(f"-L{line},{line}" for line in sorted(lines)),
            *(*revisions, "--", change.renamed_from or change.path),
            accept=(0, 128),
        )
        origins, entry = [], list[str]()
        for row in os.fsdecode(done.stdout).split("\n"):
            if not row.startswith("\t"):
                entry.append(row)
                continue
            commit, line = entry[0].split()[:2]
            path = unquote_path(entry[-1].removeprefix("filename "))
            path = path.removeprefix(self.repository.prefix)
            origins.append(Origin(commit, path, int(line), row[1:]))
            entry = []
        return origins


def product_code(changes: Iterable[FileChange]) -> list[FileChange]:
    """The changes to source files, without tests, docs and examples."""
    return [
        change
        for change in changes
        if change.hunks
        and kind_of(change.path) == Kind.SOURCE
        and _NOT_THE_PRODUCT.isdisjoint(change.path.split("/"))
    ]


def _differ_in_code(path: str, before: str, after: str) -> bool:
    language = find_lexer_class_for_filename(path)
    if language is None:
        return True
    pairs = zip_longest(_code_tokens(language(), before), _code_tokens(language(), after))
    return any(old != new for old, new in pairs)


def _code_tokens(lexer: Lexer, text: str) -> Iterator[str]:
    for kind, token in lexer.get_tokens(text):
        # Pygments counts the C preprocessor's lines as comments.
        is_directive = kind in (Comment.Preproc, Comment.PreprocFile)
        is_prose = is_token_subtype(kind, Comment) or kind == String.Doc
        if token.strip() and (is_directive or not is_prose):
            yield token


def _parse_log(log: bytes) -> list[Commit]:
    commits = []
    for entry in log.decode(errors="replace").split("\0")[:-1]:
        header, _, message = entry.partition("\n")
        commit, time, *parents = header.split()
        commits.append(Commit(commit, int(time), len(parents) == 1, message))
    return commits
