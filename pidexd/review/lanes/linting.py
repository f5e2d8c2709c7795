"""Run a linter as a lane. Its review is what it says of the subject and did not say of the base."""

import contextlib
import json
import os
import posixpath
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from anyio.to_thread import run_sync

from pidexd import __version__
from pidexd.core.files import write_json
from pidexd.core.formats.sarif import items_at, value_at
from pidexd.core.redact import redact, redact_all
from pidexd.core.tasks import shielded
from pidexd.core.text import decode
from pidexd.engine.keys import digest
from pidexd.execution.outcome import ArtifactContent, conclude, failed
from pidexd.execution.supervisor import ProcessResult
from pidexd.findings.check.texts import LONGEST_FILE
from pidexd.findings.lint import LintedChange, LintResult, without_numbers
from pidexd.findings.read.forms.sarif import reported_results
from pidexd.findings.severity import is_serious, rank
from pidexd.records.job import LaneJob
from pidexd.records.reading import Claim
from pidexd.records.run import FENCE_VIOLATION, Lane, LaneOutcome
from pidexd.review.active import ActiveReview
from pidexd.review.subject.view import View
from pidexd.runners.base import Answer
from pidexd.runners.linter import UNREAD
from pidexd.source.base import is_within

# More than a review keeps, and few enough for an artifact.
_MOST_RESULTS = 500
_UNKNOWN_FORM = (
    "the linter names a file, but wrote no SARIF and no `file:line: message` to stdout; "
    "choose one of those formats, or make it quiet. It said: "
)


@dataclass
class _Output:
    """What a linter said of one tree. Its three lists have the same order."""

    log: Any
    entries: list[Any]
    claims: list[Claim]
    results: list[LintResult]


class LinterLane:
    def __init__(self, review: ActiveReview, lane: Lane, job: LaneJob) -> None:
        self._review = review
        self._lane = lane
        self._job = job
        # The outcome of a run on the base that broke its fence.
        self._violation: LaneOutcome | None = None

    async def run(self) -> LaneOutcome:
        review, job = self._review, self._job
        outcome, output = await self._lint(review.view, job)
        if output is None:
            return outcome
        change = LintedChange((await review.material()).texts.files)
        if line := await self._unread_result(output, change):
            return failed("child-pi-failed", _UNKNOWN_FORM + line)
        new = await self._brought(output, change)
        if self._violation:
            return self._violation
        if _may_have_stopped(outcome, output) and not any(
            is_serious(output.claims[i]) for i in new
        ):
            why = f"the linter exited with status {outcome.exit_code}, so it may have stopped early"
            return failed("child-pi-failed", f"{why}: {output.claims[0].title}")
        upheld = await self._still_open(output, change, set(new))

        def review_of() -> tuple[bytes, LaneOutcome]:
            text = _artifact(output, new, change, upheld).encode()
            content = ArtifactContent.of(text, job.max_artifact_bytes)
            ended = ProcessResult(outcome.exit_code or 0, Answer())
            return text, conclude(job, ended, content, outcome.fence)

        text, whole = await run_sync(review_of)
        if whole.artifact:
            await review.view.publish(whole.artifact, text)
        return whole

    async def _lint(self, view: View, job: LaneJob) -> tuple[LaneOutcome, _Output | None]:
        path = self._review.pin.folder / f"{job.name}.sarif"
        try:
            update = {"publish": False, "results_file": str(path)}
            outcome = await view.run(view.job(job).model_copy(update=update))
            if outcome.status != "success":
                return outcome, None
            return outcome, await run_sync(_read_output, path)
        finally:
            await shielded(run_sync(lambda: path.unlink(missing_ok=True)))

    async def _unread_result(self, output: _Output, change: LintedChange) -> str | None:
        """A line that seems to report on one of the project's files, though no result was read."""
        if not (unread := output.log.pop(UNREAD, None)):
            return None
        files = set(await self._review.pin.paths())

        def names_a_file(word: str) -> bool:
            path = posixpath.normpath(word)
            return path in files or bool(change.file_of(LintResult(path, None, "")))

        return await run_sync(next, (unread[word] for word in unread if names_a_file(word)), None)

    async def _brought(self, output: _Output, change: LintedChange) -> list[int]:
        """The indexes of the results that the change has to answer for."""
        review, snapshot, results = self._review, self._review.pin.snapshot, output.results
        if not (snapshot and snapshot.repository.git_dir):
            return list(range(len(results)))
        if review.view.place.private_view:
            # This subject is likely to be the next commit's base.
            await run_sync(self._keep, snapshot.tree, results)

        def compare(on_base: list[LintResult]) -> list[int]:
            new = change.brought(results, on_base)
            return [index for index in new if self._is_under_review(results[index], change)]

        kept = await run_sync(self._kept, snapshot.base_tree)
        new = await run_sync(compare, kept or [])
        # A new result in an unchanged file may come from an upgrade since the base's was kept.
        is_explained = kept is not None and all(change.file_of(results[index]) for index in new)
        if not new or is_explained or snapshot.base_tree == snapshot.repository.empty_tree:
            return new
        return await run_sync(compare, await self._lint_base(snapshot.base_tree))

    def _is_under_review(self, result: LintResult, change: LintedChange) -> bool:
        if file := change.file_of(result):
            return file.omitted not in ("excluded", "generated", "secret")
        pin = self._review.pin
        ignored = pin.snapshot.ignored if pin.snapshot else ()
        return not any(is_within(pin.prefix + result.file, path.rstrip("/")) for path in ignored)

    async def _lint_base(self, tree: str) -> list[LintResult]:
        review = self._review
        update = {"name": f"{self._job.name}b", "transcript": f"{self._job.transcript}.base"}
        job = self._job.model_copy(update=update)
        view = await review.parts.pins.views.of_tree(
            review.run, review.pin, review.view, tree, self._lane.key
        )
        try:
            outcome, output = await self._lint(view, job)
        finally:
            await shielded(view.place.release(view.job(job)))
        if output:
            await run_sync(self._keep, tree, output.results)
            return output.results
        if outcome.error == FENCE_VIOLATION:
            self._violation = outcome
        review.run.warn(
            f"{self._lane.lane_id}: it failed on the base, so all of its results count as new: "
            f"{outcome.message}"
        )
        return []

    async def _still_open(self, output: _Output, change: LintedChange, new: set[int]) -> list[str]:
        """The fingerprints of this lane's earlier findings that have become part of the base."""
        earlier = [old for old in self._review.earlier if self._lane.lane_id in old.sources]
        if not earlier:
            return []
        files = await self._review.pin.read({old.file or "" for old in earlier}, LONGEST_FILE)

        def find() -> list[str]:
            lines = {path: decode(data).split("\n") for path, data in files.items()}
            # For each file and message, the code of the lines on which the linter gives it.
            said = defaultdict(list)
            for index, result in enumerate(output.results):
                file = change.file_of(result)
                path, number = file.path if file else result.file, result.line or 0
                if path in lines and index not in new:
                    code = redact("".join(lines[path][number - 1 : number])).strip()
                    said[path, without_numbers(redact(output.claims[index].title))].append(code)
            return [
                old.fingerprint
                for old in earlier
                for report in old.reports
                for code in said[old.file or "", without_numbers(report.title)]
                if code in (old.evidence or "")
            ]

        return list(dict.fromkeys(await run_sync(find)))

    def _store(self, tree: str) -> Path:
        """Where the results on a tree are kept, for as long as the linter stays the same."""
        job, run = self._job, self._review.run
        programs = [shutil.which(job.command[0]) or "", *filter(os.path.isabs, job.command[1:])]
        stamps = [os.stat(path).st_ctime_ns for path in programs if os.path.isfile(path)]
        setting = job.command, job.model, job.isolated, job.untrusted, stamps, __version__
        name = digest(run.project_key, tree, setting)
        return Path(self._review.parts.places.linter_results, f"{name}.json")

    def _keep(self, tree: str, results: list[LintResult]) -> None:
        write_json(self._store(tree), results)

    def _kept(self, tree: str) -> list[LintResult] | None:
        with contextlib.suppress(OSError, ValueError):
            return [LintResult(*row) for row in json.loads(self._store(tree).read_bytes())]
        return None


def _read_output(path: Path) -> _Output:
    output = _Output(json.loads(path.read_bytes()), [], [], [])
    for entry, claim in reported_results(output.log, ""):
        if claim.file and claim.file.endswith(".ipynb"):
            # Its line is counted from the start of a cell.
            claim.line = None
            entry["locations"][0]["physicalLocation"].pop("region", None)
        output.entries.append(entry)
        output.claims.append(claim)
        output.results.append(LintResult.of(claim))
    return output


def _may_have_stopped(outcome: LaneOutcome, output: _Output) -> bool:
    """mypy exits 2 at the first file that it cannot parse, but tsc does so for any error."""
    is_typescript = all(claim.title.startswith("TS") for claim in output.claims)
    return (outcome.exit_code or 0) > 1 and not is_typescript


def _artifact(output: _Output, chosen: list[int], change: LintedChange, upheld: list[str]) -> str:
    """The linter's SARIF log with only the chosen results, then any findings that it upholds."""
    kept = set()
    for index in sorted(chosen, key=lambda i: rank(output.claims[i].severity))[:_MOST_RESULTS]:
        entry = output.entries[index]
        kept.add(id(entry))
        if file := change.file_of(output.results[index]):
            # The path as the project spells it is the one that the quote check can find.
            location = entry["locations"][0]["physicalLocation"]
            location["artifactLocation"] = {"uri": quote(file.path)}
    for run in output.log["runs"]:
        run["results"] = [entry for entry in run["results"] if id(entry) in kept]
        _drop_unused_rules(run)
    # With no angle bracket left, a message cannot pose as a ROUTING block.
    text = json.dumps(redact_all(output.log)).replace("<", "\\u003c") + "\n"
    if upheld:
        text += "\n## Answers\n" + "".join(f"- {fingerprint}: open\n" for fingerprint in upheld)
    return text


def _drop_unused_rules(run: dict[str, Any]) -> None:
    """Their documentation can be megabytes. Results point into the list, so each leaves a gap."""
    used = [value_at(result, "ruleIndex") for result in run["results"]]
    names = [value_at(r, "ruleId") or value_at(r, "rule", "id") for r in run["results"]]
    rules = items_at(run, "tool", "driver", "rules")
    for index, rule in enumerate(rules):
        if index not in used and value_at(rule, "id") not in names:
            rules[index] = {"id": value_at(rule, "id")}
