"""Read a pull request's comments: pidexd's own, and the dismissals of those who may write."""

import re
from dataclasses import dataclass, field

from anyio.to_thread import run_sync

from pidexd.core.redact import redact
from pidexd.core.text import one_line
from pidexd.forge.base import Comment, Forge, ForgeError
from pidexd.forge.memory import MARKER, SUMMARY, PostedMemory, read_memory
from pidexd.forge.threads import stopping_fingerprints
from pidexd.records.finding import Finding
from pidexd.source.base import list_names

# The reason may stand on the next line, unless that is another command.
_DISMISSAL = r"(?im)^[ \t]*/pidexd\s+dismiss\b[^\w\n]*(\w*)[`\]]?(?:[\s:,-]++(?!/pidexd)(.*))?"
_FINGERPRINT = r"[0-9a-f]{12}"
_SHORTEST_PREFIX = 4


@dataclass
class Discussion:
    # The comments with a marker that are believed. The summary to keep comes after any other.
    ours: list[Comment]
    memory: PostedMemory = field(default_factory=PostedMemory)
    # Each dismissed finding with its reason, by the comment and the word that named it.
    dismissals: dict[str, Finding] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def marked(self, marker: str) -> list[Comment]:
        return [c for c in self.ours if c.body.startswith(marker) and not c.thread]


async def read_discussion(forge: Forge, account: str | None, *, has_token: bool) -> Discussion:
    """`account` is believed besides the token's own."""
    comments = await forge.comments()
    marked = [comment for comment in comments if comment.body.startswith(MARKER)]
    believed = {account.lower()} if account else set()
    if has_token and any(comment.author.lower() not in believed for comment in marked):
        believed.add((await forge.account()).lower())
    ours = [comment for comment in marked if comment.author.lower() in believed]
    discussion = Discussion(sorted(ours, key=lambda c: c.author.lower() == (account or "").lower()))
    summaries = discussion.marked(SUMMARY)
    discussion.memory = await run_sync(read_memory, summaries, comments)
    others = sorted({comment.author for comment in marked if comment.body.startswith(SUMMARY)})
    if others and not summaries:
        discussion.warnings.append(
            f"the summary by {others[0]} was not read, since pidexd is not known to have written "
            "it; if it did, set `account` under [forge] in pidexd.toml"
        )
    await _read_dismissals(forge, comments, discussion)
    await _warn_of_near_misses(forge, comments, discussion)
    if not summaries:
        _refuse_to_forget(discussion)
    return discussion


def _refuse_to_forget(discussion: Discussion) -> None:
    """Threads without a summary show that the memory was lost, and is not empty."""
    dismissed = {finding.fingerprint for finding in discussion.dismissals.values()}
    if left := sorted(stopping_fingerprints(discussion.ours) - dismissed):
        raise ForgeError(
            "pidexd's summary comment was deleted, or its first line was changed, and with it "
            f"went the memory of {list_names(left)}; restore that comment, or else dismiss each "
            "of those findings by its whole id or delete its thread"
        )


async def _read_dismissals(forge: Forge, comments: list[Comment], discussion: Discussion) -> None:
    may_write: dict[str, bool] = {}
    memory = discussion.memory
    for comment in comments:
        # A command further down may be a quotation, or a lane's text in a comment of pidexd's.
        if not (comment.author and comment.body.lstrip().lower().startswith("/pidexd")):
            continue
        for word, reason in re.findall(_DISMISSAL, comment.body):
            key, author = f"{comment.id} {word.lower()}", comment.author
            if key not in memory.dismissals and author not in may_write:
                may_write[author] = await _may_write(forge, author, discussion)
            if not (key in memory.dismissals or may_write[author]):
                continue
            finding = memory.dismissals.get(key) or _named(word.lower(), memory)
            if finding and reason.strip():
                update = {"dismissed": one_line(redact(reason))}
                discussion.dismissals[key] = finding.model_copy(update=update)
            else:
                fault = "gives no reason" if finding else "names no finding"
                discussion.warnings.append(
                    f"a dismissal by {author} {fault}: `/pidexd dismiss {one_line(word, 40)}`"
                )


async def _warn_of_near_misses(
    forge: Forge, comments: list[Comment], discussion: Discussion
) -> None:
    """A writer may have misspelt the command, put words before it, or named two findings in it."""
    still_open = {finding.fingerprint for finding in discussion.memory.findings if finding.is_open}
    still_open -= {finding.fingerprint for finding in discussion.dismissals.values()}
    for comment in comments:
        if not comment.author or MARKER in comment.body or "```" in comment.body:
            continue
        # A line that starts with `>` is a quotation.
        commands = re.findall(r"(?m)^(?!>).*?/pidexd\b(.*)", comment.body.lower())
        named = still_open.intersection(re.findall(_FINGERPRINT, " ".join(commands)))
        unexplained = sorted(name for name in named if name not in "".join(discussion.warnings))
        if unexplained and await _may_write(forge, comment.author, discussion):
            discussion.warnings.append(
                f"a comment by {comment.author} does not dismiss {list_names(unexplained)}: it "
                "must start with `/pidexd dismiss ID REASON`, on one line for each finding"
            )


async def _may_write(forge: Forge, author: str, discussion: Discussion) -> bool:
    try:
        return await forge.may_write(author)
    except ForgeError as error:
        if error.answered not in (401, 403):
            raise
        discussion.warnings.append(
            f"a dismissal by {author} does not count, since the token may not ask who can write"
        )
        return False


def _named(word: str, memory: PostedMemory) -> Finding | None:
    """The finding with this fingerprint, or with this start of one."""
    found = [finding for finding in memory.findings if finding.fingerprint.startswith(word)]
    if len(found) == 1 and len(word) >= _SHORTEST_PREFIX:
        return found[0]
    if re.fullmatch(_FINGERPRINT, word):
        # It may be of a review that was not posted.
        return Finding(severity="info", title="", fingerprint=word)
    return None
