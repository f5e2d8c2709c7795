"""Find the commits that brought in a defect which a later commit mended, and some controls."""

import difflib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

from anyio.to_thread import run_sync

from pidexd.bench.history import Commit, History, Origin, product_code
from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.redact import safe_message
from pidexd.core.text import count
from pidexd.records.bench import Case, FoundBy, GivenCase
from pidexd.source.patches import FileChange, Side

_MOST_COMMIT_LINES = 400
_MOST_FIX_LINES = 40
# This bounds the search in a long history that has few cases.
_MOST_TRIES = 1000
_CASES_PER_CONTROL = 3
# From this similarity on, a line counts as an edit of another.
_ALIKE = 0.7
# Code that served for longer was more often overtaken by other changes than wrong from the start.
_LONGEST_UNNOTICED_SECONDS = 365 * 86400

# `Fixes: #12` names the report of a defect, and not its cause.
_REFERENCE = re.compile(
    r"(?:(?P<revert>reverts commit)|^fixes:(?!\s*#)|(?:introduced|regress\w*|broken?|caused)"
    r"\s+(?:\w+\s+){0,2}?(?:in|by|from|since|with))\s*(?:commit\s+|PR\s+)?(?:\S+/commit/)?"
    r"[`(]?(?P<name>[0-9a-f]{7,64}|#\d+)\b",
    re.IGNORECASE | re.MULTILINE,
)
_DEFECT = re.compile(
    r"(?<![a-z]{2} )\b(?:bug|hot)?fix(?:e[sd])?\b|\b(?:bugs?|regress\w*|crash\w*|panic\w*"
    r"|segfault\w*|leak\w*|broke\w*|breaks|wrong\w*|incorrect\w*|deadlock\w*|overflow\w*"
    r"|off-by-one)\b",
    re.IGNORECASE,
)
_HOUSEKEEPING = re.compile(
    r"\b(?:typos?|spelling|docs?|docstrings?|javadocs?|documentation|comments?|readme|changelog"
    r"|\w*lint\w*|clippy|flake8|ruff|mypy|pyright|typing|types|annotations?|hints?|warnings?|style"
    r"|(?:re)?formatting|reformat|\w+fmt|pep8|indent\w*|(?<!and )(?<!with )tests?|ci|builds?"
    r"|compil\w+|chore|bump|clean\s?up|tidy\S*|renamed?|moved?|deprecat\w+|wording|version)\b",
    re.IGNORECASE,
)
_TOKEN = re.compile(r"\w+|[^\w\s(){};,]")
_NO_CODE = ("#", "//", "/*", "* ", "--", '"""', "import ", "from ", "use ")


class _Lead(NamedTuple):
    fix: Commit
    found_by: FoundBy
    # The commit that the fix's message names as the cause.
    named: Commit | None = None


async def find_cases(history: History, wanted: int, since: date | None) -> list[Case]:
    """The surest cases, then the newest, and their controls. A history always gives the same."""
    limit = [f"--since={since} 00:00:00 +0000"] if since else []
    commits = await history.commits(*limit, history.head)
    finder = _Finder(history, commits)
    if cases := await finder.cases(wanted):
        return cases + await finder.controls(cases, math.ceil(len(cases) / _CASES_PER_CONTROL))
    advice = "name some cases with --from"
    if since:
        advice = f"give an earlier --since, or {advice}"
    elif history.repository.is_shallow:
        advice = "this clone is shallow, so run `git fetch --unshallow`"
    raise PidexdError(
        f"too little history: no fix in {count(len(commits), 'commit')} could be traced to the "
        f"commit that brought in its defect; {advice}",
        code="no-cases",
    )


async def given_case(history: History, given: GivenCase) -> Case:
    commit = await history.commit(given.commit)
    subject = safe_message(commit.subject)
    case = Case(commit=commit.id, fix_commit=None, found_by="control", subject=subject)
    if given.fix_commit is None:
        return case
    fix = await history.commit(given.fix_commit)
    if fix == commit or await history.git.answer("merge-base", commit.id, fix.id) != commit.id:
        raise UsageError(f"{given.fix_commit} does not come after {given.commit}, so it is no fix")
    case.fix_commit, case.found_by = fix.id, given.found_by
    case.fix_subject = safe_message(fix.subject)
    case.lines = await _mended_lines(history, commit, fix)
    return case


async def _mended_lines(history: History, commit: Commit, fix: Commit) -> dict[str, list[int]]:
    """The lines that the fix changed, by the paths and numbers that they had in the commit."""
    changes = await history.changes(f"{fix.id}^", fix.id)
    if await history.git.commit(f"{fix.id}^") == commit.id:
        # Given an empty range, blame would read the working tree.
        return {c.renamed_from or c.path: _lines(c.old) for c in changes if _lines(c.old)}
    written = {change.path: _code(change.new) for change in await history.changes(commit.id)}
    origins = await _touched(history, [f"{commit.id}..{fix.id}^"], changes)

    def trace() -> dict[str, list[int]]:
        found: dict[str, set[int]] = defaultdict(set)
        for origin in origins:
            if origin.commit == commit.id:
                found[origin.path].add(origin.line)
                continue
            # A commit in between has edited the line, and may have left its defect in it.
            own = written.get(origin.path, {})
            alike = difflib.get_close_matches(origin.text.strip(), own.values(), 1, _ALIKE)
            found[origin.path].update(number for number, text in own.items() if text in alike)
        return {path: sorted(lines) for path, lines in found.items() if lines}

    return await run_sync(trace)


class _Finder:
    def __init__(self, history: History, commits: Sequence[Commit]) -> None:
        self._history = history
        self._commits = {commit.id: commit for commit in commits if commit.is_ordinary}
        # Every commit that a fix points to, whether or not it makes a case.
        self._suspects: set[str] = set()
        self._code: dict[str, list[FileChange]] = {}

    async def cases(self, wanted: int) -> list[Case]:
        found: dict[str, Case] = {}
        for fix, found_by, named in await run_sync(self._leads):
            if any(case.fix_commit == fix.id for case in found.values()):
                continue
            commit = named or await self._blamed(fix, is_sure=found_by == "blame")
            if not commit or commit.id in found:
                continue
            if not (await self._code_of(commit) and await self._alters_code(fix)):
                continue
            given = GivenCase(commit=commit.id, fix_commit=fix.id, found_by=found_by)
            try:
                case = await given_case(self._history, given)
            except UsageError:
                # The message names a commit of another branch.
                continue
            if any(change.path in case.lines for change in await self._code_of(commit)):
                found[commit.id] = case
            if len(found) == wanted:
                break
        return list(found.values())

    async def controls(self, cases: Sequence[Case], wanted: int) -> list[Case]:
        """Commits of the cases' time, none of whose lines has been changed since."""
        last = max(self._commits[case.commit].time for case in cases)
        # A newer commit has had less time in which to show a defect.
        nearest = sorted(self._commits.values(), key=lambda c: (c.time > last, abs(c.time - last)))
        taken = self._suspects.union(case.fix_commit for case in cases)
        found: list[Case] = []
        for commit in nearest[:_MOST_TRIES]:
            if commit.id not in taken and await self._still_stands(commit):
                given = GivenCase(commit=commit.id, fix_commit=None)
                found.append(await given_case(self._history, given))
            if len(found) == wanted:
                break
        return found

    def _leads(self) -> list[_Lead]:
        """Each commit that says that it mends a defect, the surest first."""
        names = {commit.id[:7]: commit for commit in self._commits.values()}
        for commit in self._commits.values():
            # A squashed pull request ends its subject with its number.
            if commit.subject.endswith(")") and " (#" in commit.subject:
                names[commit.subject.rpartition(" (")[2].removesuffix(")")] = commit
        sure, unexplained, fixes = [], [], []
        for fix in self._commits.values():
            causes = list(_REFERENCE.finditer(fix.message))
            culprits = {names.get(cause["name"][:7], fix) for cause in causes} - {fix}
            self._suspects.update(culprit.id for culprit in culprits)
            if _HOUSEKEEPING.search(fix.subject) or len(culprits) > 1:
                continue
            if not culprits:
                if _DEFECT.search(fix.subject):
                    fixes.append(fix)
                continue
            lead, reason = _Lead(fix, "reference", culprits.pop()), fix.message
            if any(cause["revert"] for cause in causes):
                # Its subject only repeats that of the commit.
                lead, reason = lead._replace(found_by="revert"), reason.partition("\n")[2]
            if _DEFECT.search(reason):
                sure.append(lead)
            else:
                # With no word of a defect, it is often only a change of mind.
                unexplained.append(lead)
        return [
            *sure,
            *(_Lead(fix, "blame") for fix in fixes[:_MOST_TRIES]),
            *unexplained,
            *(_Lead(fix, "weak-blame") for fix in fixes[:_MOST_TRIES]),
        ]

    async def _blamed(self, fix: Commit, *, is_sure: bool) -> Commit | None:
        """The one commit that wrote all the code which a small fix replaces.

        It is sure if the fix takes out something that the commit put in. A fix that only adds, or
        that completes an earlier fix, often mends a defect which is older than the lines it edits.
        """
        changes = await self._code_of(fix)
        taken_out = _tokens(c.old for c in changes) - _tokens(c.new for c in changes)
        if _size(changes) > _MOST_FIX_LINES or (is_sure and not taken_out):
            return None
        oldest = fix.time - _LONGEST_UNNOTICED_SECONDS
        before = f"--max-age={max(0, oldest)}", f"{fix.id}^"
        origins: list[Origin] = []
        for change in changes:
            origins += await self._history.blame(before, change, _code(change.old))
        origins = origins or await _touched(self._history, before, changes)
        authors = {origin.commit for origin in origins}
        self._suspects |= authors
        if len(authors) != 1 or not (commit := self._commits.get(authors.pop())):
            return None
        if commit.time < oldest or _HOUSEKEEPING.search(commit.subject):
            return None
        paths = {origin.path for origin in origins}
        written = [change for change in await self._code_of(commit) if change.path in paths]
        replaced, mended = _texts(c.old for c in written), _texts(c.new for c in changes)
        if mended & replaced:
            # The fix puts back a line that the commit took out.
            return commit
        put_in = _tokens(c.new for c in written) - _tokens(c.old for c in written)
        is_undone = bool(taken_out & put_in)
        is_reworded = await run_sync(_only_reworded, origins, replaced)
        is_doubtful = is_reworded or bool(_DEFECT.search(commit.subject))
        if is_sure and (is_doubtful or not (is_undone and mended) or len(changes) > len(paths)):
            return None
        if is_doubtful and not is_undone:
            return None
        return commit

    async def _code_of(self, commit: Commit) -> list[FileChange]:
        """Its changes to the product, but for white space. A huge commit has none."""
        if commit.id not in self._code:
            changes = product_code(await self._history.changes("-w", commit.id))
            self._code[commit.id] = changes if 0 < _size(changes) <= _MOST_COMMIT_LINES else []
        return self._code[commit.id]

    async def _alters_code(self, commit: Commit) -> bool:
        for change in await self._code_of(commit):
            if await self._history.alters_code(commit, change):
                return True
        return False

    async def _still_stands(self, commit: Commit) -> bool:
        if _HOUSEKEEPING.search(commit.subject):
            return False
        written = {change.path: _code(change.new) for change in await self._code_of(commit)}
        if not any(written.values()):
            return False
        since = await self._history.changes("-w", commit.id, self._history.head, paths=written)
        if any(change.old.touches(line, line) for change in since for line in written[change.path]):
            return False
        return await self._alters_code(commit)


async def _touched(
    history: History, revisions: Sequence[str], changes: Iterable[FileChange]
) -> list[Origin]:
    origins: list[Origin] = []
    for change in changes:
        lines = _lines(change.old)
        # The last one may lie past the file's end.
        found = await history.blame(revisions, change, lines)
        origins += found or await history.blame(revisions, change, lines[:-1])
    return origins


def _lines(side: Side) -> list[int]:
    """The lines that were changed, and those on either side of an insertion."""
    before_gaps = (line - 1 for line in side.after_gap)
    return sorted(side.changed.union(side.after_gap, before_gaps) - {0})


def _code(side: Side) -> dict[int, str]:
    """The changed lines that do something: no comments, imports or lone brackets."""
    lines = {number: side.lines[number].strip() for number in side.changed}
    return {
        number: text
        for number, text in lines.items()
        # A line that ends like a sentence is part of a longer comment.
        if len(text) > 3 and not text.startswith(_NO_CODE) and not text.endswith(".")
    }


def _texts(sides: Iterable[Side]) -> set[str]:
    return {text for side in sides for text in _code(side).values()}


def _tokens(sides: Iterable[Side]) -> Counter[str]:
    return Counter(_TOKEN.findall(" ".join(t for side in sides for t in _code(side).values())))


def _size(changes: Iterable[FileChange]) -> int:
    return sum(len(_code(change.old)) + len(_code(change.new)) for change in changes)


def _only_reworded(origins: Sequence[Origin], replaced: set[str]) -> bool:
    """Whether most of these lines were much the same before, so that the defect may be older."""
    alike = [o for o in origins if difflib.get_close_matches(o.text.strip(), replaced, 1, _ALIKE)]
    return 2 * len(alike) >= len(origins)
