"""Which of a linter's results are new, as a table."""

import difflib

import pytest

from pidexd.findings.lint import LintedChange, LintResult
from pidexd.source.kinds import kind_of
from pidexd.source.pin.changes import ChangedFile


def results(name, lines):
    """The linter dislikes each line that starts with `bad`."""
    return [LintResult(name, n, "bad") for n, line in enumerate(lines, 1) if line.startswith("bad")]


def change(before, after, path="src/a.py", old_path="src/a.py"):
    rows = difflib.unified_diff(before, after, f"a/{old_path}", f"b/{path}", n=0, lineterm="")
    return LintedChange([ChangedFile(path, old_path, kind_of(path), patch="\n".join(rows) + "\n")])


@pytest.mark.parametrize("spelling", ["src/a.py", "a.py", "/mounted/src/a.py"])
@pytest.mark.parametrize(
    ("before", "after", "new_lines"),
    [
        ("bad1 x", "y z bad1 x", []),
        ("x bad1 y", "x bad2 y", []),
        ("bad1 x y z", "x y z bad1", []),
        ("x bad1", "bad1 y x bad1", [1]),
        ("bad1 x y", "x y bad2", [3]),
        ("x bad1 y", "x bad2 bad3 y", [3]),
    ],
    ids=["shifted", "edited", "moved", "copied", "one mended and one added", "one became two"],
)
def test_an_old_result_excuses_only_itself(spelling, before, after, new_lines):
    before, after = before.split(), after.split()
    found = results(spelling, after)
    brought = change(before, after).brought(found, results(spelling, before))
    assert [found[index].line for index in brought] == new_lines


def test_a_renamed_file_keeps_its_old_results():
    renamed = change(["bad"], ["x", "bad"], "b.py", "a.py")
    assert renamed.brought(results("b.py", ["x", "bad"]), results("a.py", ["bad"])) == []


def test_an_unchanged_namesakes_result_is_not_shifted_with_the_changed_file():
    old = results("a.py", ["x", "bad"])
    assert change(["x", "y"], ["z", "x", "y"]).brought(old, old) == []
