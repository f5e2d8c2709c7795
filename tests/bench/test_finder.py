import os
from datetime import date
from unittest import mock

import anyio
import pytest

from pidexd.bench.finder import find_cases, given_case
from pidexd.bench.history import History
from pidexd.core.errors import PidexdError
from pidexd.records.bench import GivenCase
from tests.support.project import Project

SOUND = "def total(items):\n    return sum(items)\n"
BROKEN = "def total(items):\n    return max(items[1:], default=0)\n"


@pytest.fixture
def shop(tmp_path):
    project = Project.empty(tmp_path / "shop")
    change(project, "Start", "README.md", "# Shop\n")
    return project


def change(project, message, path, text, day="2026-03-01"):
    project.write(path, text)
    moment = f"{day}T12:00:00Z"
    with mock.patch.dict(os.environ, GIT_AUTHOR_DATE=moment, GIT_COMMITTER_DATE=moment):
        return project.commit(message)


def find(project, wanted=12, since=None):
    async def search():
        return await find_cases(await History.of(str(project)), wanted, since)

    return [(case.commit, case.fix_commit, case.found_by) for case in anyio.run(search)]


def describe(project, commit, fix):
    async def ask():
        history = await History.of(str(project))
        return await given_case(history, GivenCase(commit=commit, fix_commit=fix))

    return anyio.run(ask)


@pytest.mark.parametrize(
    ("message", "found_by"),
    [
        ('Count the first item\n\nFixes: {:.12} ("Add totals")', "reference"),
        ("Count the first item\n\nThe bug was introduced in {:.8}.", "reference"),
        ("Count the first item\n\nA regression from #41.", "reference"),
        ('Revert "Add totals"\n\nThis reverts commit {}.', "revert"),
        ("Fix the total\n\nFixes: #41", "blame"),
        ("fix(cart): count the first item", "blame"),
    ],
)
def test_a_fix_leads_to_the_commit_that_it_mends(shop, message, found_by):
    commit = change(shop, "Add totals, with tests (#41)", "cart.py", BROKEN)
    fix = change(shop, message.format(commit), "cart.py", SOUND)
    assert find(shop) == [(commit, fix, found_by)]


@pytest.mark.parametrize(
    ("subject", "fix_subject", "path", "broken", "day"),
    [
        ("Add totals", "Count the first item", "cart.py", BROKEN, "2026-03-02"),
        ("Add totals", "Fix a typo", "cart.py", BROKEN, "2026-03-02"),
        ("Reformat the cart", "Fix the total", "cart.py", BROKEN, "2026-03-02"),
        ("Add totals", "Fix the total", "tests/test_cart.py", BROKEN, "2026-03-02"),
        ("Add totals", "Fix the total", "docs/cart.py", BROKEN, "2026-03-02"),
        ("Add totals", "Fix the total", "cart.py", BROKEN, "2027-04-01"),
        ("Add totals", "Fix the total", "cart.py", SOUND.replace("    ", "  "), "2026-03-02"),
    ],
)
def test_housekeeping_and_old_code_make_no_case(shop, subject, fix_subject, path, broken, day):
    change(shop, subject, path, broken)
    change(shop, fix_subject, path, SOUND, day)
    with pytest.raises(PidexdError, match=r"too little history: no fix in 3 commits.*--from"):
        find(shop)


@pytest.mark.parametrize(
    ("path", "before", "after", "is_case"),
    [
        ("a.py", '"""Totals.\n\nSince 27.0\n"""\n', '"""Totals.\n\nSince 26.1\n"""\n', False),
        ("a.py", "N = (one |  # Why\n  two)\n", "N = (one  # Why\n  | two)\n", False),
        ("a.js", "/*\nIt adds up\n*/\nsum(a)\n", "/*\nIt counts\n*/\nsum(a)\n", False),
        ("a.py", 'SQL = """\nSELECT one\n"""\n', 'SQL = """\nSELECT two\n"""\n', True),
        ("a.py", "total = one - two\n", "total = two - one\n", True),
        ("a.c", "#define N 1\nint a = N;\n", "#define N 2\nint a =\n  N;\n", True),
    ],
)
def test_a_fix_must_change_more_than_comments_and_line_breaks(shop, path, before, after, is_case):
    commit = change(shop, "Add totals", path, before)
    change(shop, f"Fix the total\n\nFixes: {commit}", path, after)
    other = change(shop, "Add sums", "b.py", BROKEN)
    change(shop, "Fix sums", "b.py", SOUND)

    mended = {found for found, its_fix, _ in find(shop) if its_fix}
    assert mended == ({commit, other} if is_case else {other})


def test_a_huge_commit_makes_no_case(shop):
    rest = "".join(f"price_{number} = {number}\n" for number in range(500))
    change(shop, "Add totals", "cart.py", BROKEN + rest)
    change(shop, "Fix the total", "cart.py", SOUND + rest)
    with pytest.raises(PidexdError, match="too little history"):
        find(shop)


def test_the_surest_come_first_then_the_newest_and_a_control_still_stands(shop):
    named = change(shop, "Add totals", "a.py", BROKEN, "2026-03-01")
    named_fix = change(shop, f"Count all\n\nFixes: {named}", "a.py", SOUND, "2026-03-02")
    older = change(shop, "Add sums", "b.py", BROKEN, "2026-03-03")
    older_fix = change(shop, "Fix sums", "b.py", SOUND, "2026-03-04")
    control = change(shop, "Add taxes", "tax.py", "RATE = 19\n", "2026-03-05")
    change(shop, "Add fees", "fee.py", "FEE = 100\n", "2026-03-06")
    newer = change(shop, "Add amounts", "c.py", BROKEN, "2026-03-07")
    newer_fix = change(shop, "Fix amounts", "c.py", SOUND, "2026-03-08")
    change(shop, "Raise the fee", "fee.py", "FEE = 200\n", "2026-03-09")

    cases = [(named, named_fix, "reference"), (newer, newer_fix, "blame")]
    cases += [(older, older_fix, "blame"), (control, None, "control")]
    assert find(shop) == cases
    assert find(shop, wanted=2) == [*cases[:2], cases[3]]
    assert find(shop, since=date(2026, 3, 3)) == cases[1:]


def test_the_lines_of_a_fix_are_numbered_as_in_the_commit(shop):
    commit = change(shop, "Add totals", "shop/käse.py", BROKEN + "LIMIT = 1\nLAST = 2\n")
    shop.git("mv", "shop/käse.py", "shop/cart.py")
    change(shop, "Describe it", "shop/cart.py", f"# A\n# B\n{BROKEN}LIMIT = 1\nLAST = 2\n")
    fix = change(shop, "Mend", "shop/cart.py", f"# A\n# B\n{SOUND}LIMIT = 1\nLAST = 2\nNEW = 3\n")

    assert describe(shop, commit, fix).lines == {"shop/käse.py": [2, 4]}
    assert describe(shop.path / "shop", commit, fix).lines == {"käse.py": [2, 4]}
    with pytest.raises(PidexdError, match="does not come after"):
        describe(shop, fix, commit)
    with pytest.raises(PidexdError, match="--all names no commit"):
        describe(shop, "--all", None)


def test_a_line_that_was_edited_before_its_fix_is_still_found(shop):
    commit = change(shop, "Add totals", "cart.py", BROKEN)
    change(shop, "Use floats", "cart.py", "# A\n" + BROKEN.replace("=0", "=0.0"))
    fix = change(shop, "Mend", "cart.py", "# A\n" + SOUND)
    assert describe(shop, commit, fix).lines == {"cart.py": [2]}
