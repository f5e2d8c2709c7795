"""Read from a patch which tests it deletes, skips or weakens. A reviewer decides if it may."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from difflib import SequenceMatcher

from pidexd.core.text import count, display_path, one_line
from pidexd.records.fix import WeakenedTest
from pidexd.review.proofs.edits import join_lines, split_lines
from pidexd.source.patches import Side, parse_diff

_DECLARATION = re.compile(
    r"(?:async )?def test|class Test|func Test|(?:it|test|describe)(?:\(['\"`]| .* do$)"
    r"|#\[[\w:]*test\b|@Test\b"
)
_SKIP = re.compile(
    r"(?i)\b(?:skip(?:if|unless|test|now|f)?|xfail|expectedFailure|importorskip|xit|xdescribe)\b"
    r"|\.(?:only|todo)\b|@(?:Disabled|Ignore)\b|collect_ignore"
)
# These also stand outside test files: in a crate's source, and in a test runner's settings.
_SKIP_ANYWHERE = ("#[ignore", "--deselect", "testPathIgnorePatterns")
_NO_CHECK = ("import ", "from ", "use ", "# ", "//")
_LONGEST_LINE = 120


def with_restored_lines(base: bytes, subject: bytes, mended: bytes) -> bytes:
    """A test file of the subject, with those edits of the fix that put back lines of the base.

    To remove a check that the change has added, with none in its place, is no such edit. Nor
    is it one to put back a skip mark.
    """
    old, now, new = map(split_lines, (base, subject, mended))
    taken_out, put_in = Counter(old) - Counter(now), Counter(now) - Counter(old)
    lines = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, now, new).get_opcodes():
        replaced = now[start:end]
        back = [line for line in new[new_start:new_end] if line in taken_out]
        back = [line for line in back if not _is_a_skip(line, is_in_a_test=True)]
        if kind != "equal" and len(replaced) <= len(back) and put_in.keys() >= set(replaced):
            lines += back
        else:
            lines += replaced
    return join_lines(lines)


def weakened_tests(patch: str, tests: Container[str], prefix: str) -> list[WeakenedTest]:
    """`tests` holds the paths of test files. A line that only moves is not counted as lost."""
    changes = parse_diff(patch).values()
    added = {line for change in changes for line in _changed_lines(change.new)}
    found = []
    for change in changes:
        path, is_test = display_path(change.path.removeprefix(prefix)), change.path in tests
        lost = [line for line in _changed_lines(change.old) if line not in added]
        lost = [line for line in lost if not _is_a_skip_mark(line)]
        if deleted := [line for line in lost if _DECLARATION.match(line)]:
            found.append(WeakenedTest(path=path, change="deleted", detail=_first_of(deleted)))
        elif is_test and lost and not change.new.lines:
            found.append(WeakenedTest(path=path, change="deleted", detail="the whole file"))
        elif is_test and lost:
            detail = f"it removes or rewrites {_first_of(lost)}"
            found.append(WeakenedTest(path=path, change="weakened", detail=detail))
        new = _changed_lines(change.new)
        if skips := [line for line in new if _is_a_skip(line, is_test)]:
            found.append(WeakenedTest(path=path, change="skipped", detail=_first_of(skips)))
    return found


def _changed_lines(side: Side) -> Iterator[str]:
    for number in sorted(side.changed):
        line = side.lines[number].strip()
        if line and not line.startswith(_NO_CHECK):
            yield line


def _is_a_skip(line: str, is_in_a_test: bool) -> bool:
    return any(mark in line for mark in _SKIP_ANYWHERE) or bool(is_in_a_test and _SKIP.search(line))


def _is_a_skip_mark(line: str) -> bool:
    """A decorator or an attribute, whose removal only lets a test run again."""
    return line.startswith(("@", "#[")) and _is_a_skip(line, is_in_a_test=True)


def _first_of(lines: list[str]) -> str:
    first = f"`{one_line(lines[0], _LONGEST_LINE)}`"
    if len(lines) == 1:
        return first
    return f"{first} and {count(len(lines) - 1, 'more line')}"
