"""Review a pull request with the ordinary review service, and post runs to it."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace

import anyio
import structlog
from anyio.to_thread import run_sync

from pidexd.core.errors import PidexdError, StorageError, UsageError
from pidexd.core.files import remove_tree
from pidexd.core.redact import redact
from pidexd.core.tasks import shielded
from pidexd.core.text import shorten
from pidexd.forge.base import Forge, PullRequest
from pidexd.forge.connection import connect, fetch
from pidexd.forge.discussion import Discussion, read_discussion
from pidexd.forge.local_paths import without_local_paths
from pidexd.forge.locate import Location, locate
from pidexd.forge.posting import OutdatedError, post
from pidexd.records.request import ReviewRequest
from pidexd.records.run import PullRequestFacts, Run
from pidexd.review.accepted import Memory
from pidexd.review.service import ReviewService
from pidexd.source.git import Git
from pidexd.source.host import HostWorkspace, existing_project
from pidexd.source.repository import Repository, find_repository

_LONGEST_TASK = 20_000
# The others were cleared by a statement that no later push undoes.
_RECALLED_STATES = ("open", "dismissed", "fixed")

log = structlog.get_logger()


@dataclass(frozen=True)
class _Opened:
    location: Location
    forge: Forge
    pull: PullRequest
    discussion: Discussion

    @property
    def facts(self) -> PullRequestFacts:
        location, follows = self.location, self.discussion.memory.last_run
        return PullRequestFacts(
            url=location.address, number=location.number, head=self.pull.head, follows=follows
        )


@dataclass(frozen=True)
class PullRequests:
    reviews: ReviewService
    # One post at a time in each project, or the second could overwrite the first one's memory.
    _locks: dict[str, anyio.Lock] = field(default_factory=dict)

    async def review(self, request: ReviewRequest, *, preview: bool = False) -> Run:
        """Accept a review of the pull request that the request names, or preview it."""
        project = await run_sync(existing_project, request.project or "")
        repository = await _repository(project)
        async with self._open(str(request.pr), project) as opened:
            pull, discussion = opened.pull, opened.discussion
        task = "\n\n".join(filter(None, (request.task, pull.title, pull.description)))
        changes: dict[str, object] = {"pr": None, "post": False, "untrusted": True}
        changes |= {"range": f"{pull.base}..{pull.head}", "task": shorten(task, _LONGEST_TASK)}
        of_commits = request.model_copy(update=changes)
        memory = Memory(
            findings=[old for old in discussion.memory.findings if old.state in _RECALLED_STATES],
            dismissed=list(discussion.dismissals.values()),
            # A pull request has one status, so a review of a part cannot shed the rest's findings.
            with_excluded_files=bool(request.path or request.exclude),
        )

        def annotate(run: Run) -> None:
            run.pull_request = opened.facts
            run.pull_request.post = "pending" if request.post else None
            run.warnings += dict.fromkeys(discussion.warnings)

        async with self._fetched(opened, repository) as (folder, target):
            if preview:
                return await self.reviews.preview(of_commits, fetched=folder, target=target)
            run = await self.reviews.submit(
                of_commits, memory=memory, fetched=folder, target=target, annotate=annotate
            )
        if run.state == "finished":
            await self.deliver(run)
        return run

    async def deliver(self, run: Run) -> None:
        """Post a finished run that was asked to be posted. No fault here touches its gate."""
        if run.pull_request and run.pull_request.post == "pending":
            try:
                await self.post(run, None)
            except Exception as error:
                if not isinstance(error, PidexdError):
                    log.exception("post.crashed")
                update = {"post": "failed", "message": redact(str(error))}
                await self._record(run, run.pull_request.model_copy(update=update))

    async def post(self, run: Run, name: str | None) -> PullRequestFacts:
        """Post to the pull request of this name, or else to the one that the run reviewed."""
        if run.gate in (None, "cancelled"):
            raise PidexdError(f"the run is {run.gate or run.state}, so it has no result")
        if run.kind != "review" or not (run.subject and run.subject.kind == "diff"):
            raise UsageError("the run reviewed no commits; review the pull request with --pr")
        reviewed = run.pull_request
        if reviewed and name in (None, str(reviewed.number)):
            name = reviewed.url
        if name is None:
            raise UsageError("pr: the run is of no pull request, so name one")
        lock = self._locks.setdefault(run.project, anyio.Lock())
        async with lock, self._open(name, run.project) as opened:
            if reviewed is None:
                await self._check_subject(run, opened)
            elif reviewed.url.lower() != opened.facts.url.lower():
                raise UsageError(f"pr: the run is of another pull request, {reviewed.url}")
            facts = (reviewed or opened.facts).model_copy(update={"post": "posted"})
            public = await run_sync(without_local_paths, run, self.reviews.places)
            try:
                facts.message = await post(opened.forge, opened.discussion, public, facts.head)
            except OutdatedError as error:
                facts.post, facts.message = "outdated", error.message
        if reviewed:
            await self._record(run, facts)
        return facts

    async def _record(self, run: Run, facts: PullRequestFacts) -> None:
        run.pull_request = facts
        with contextlib.suppress(StorageError):
            await self.reviews.engine.journal.store.amend(run)

    async def _check_subject(self, run: Run, opened: _Opened) -> None:
        """A run that was started without `pr` must have reviewed all of the pull request."""
        subject, pull = run.subject, opened.pull
        assert subject and subject.base
        repository = await _repository(run.project)
        async with self._fetched(opened, repository) as (folder, _):
            git = replace(repository, fetched=folder).git(HostWorkspace(run.project))
            tree = await git.answer("rev-parse", f"{pull.head}^{{tree}}")
            start = await git.answer("merge-base", subject.base, pull.base)
        # A run that an earlier release stored does not say whether it was of a part.
        if (tree, start) != (subject.tree, subject.base) or subject.outside_part != []:
            raise PidexdError(
                f"the run did not review the whole of {opened.facts.url} as it is now; "
                "review that with --pr"
            )

    @contextlib.asynccontextmanager
    async def _open(self, name: str, project: str) -> AsyncIterator[_Opened]:
        settings = (await self.reviews.settings.refresh()).forge
        location = await locate(name, Git(HostWorkspace(project)), settings)
        async with connect(location) as forge:
            pull = await forge.pull_request()
            found = await read_discussion(forge, settings.account, has_token=bool(location.token))
            yield _Opened(replace(location, repository=pull.repository), forge, pull, found)

    @contextlib.asynccontextmanager
    async def _fetched(
        self, opened: _Opened, repository: Repository
    ) -> AsyncIterator[tuple[str, str]]:
        """The folder with the commits, and the tip of the target branch."""
        folder = await run_sync(self.reviews.pins.storage.new_draft)
        try:
            yield str(folder), await fetch(opened.location, opened.pull, repository, folder)
        finally:
            await shielded(run_sync(remove_tree, folder))


async def _repository(project: str) -> Repository:
    repository = await find_repository(Git(HostWorkspace(project)))
    if repository.prefix:
        raise UsageError(f"pr: a pull request is about all of {repository.top}; use --path")
    return repository
