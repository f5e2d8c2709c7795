"""An earlier finding is gone only if its code changed."""

import pytest

from pidexd.findings.assess import Sources, assess
from tests.findings.test_assess import DB, QUERY, dismissal, entry, one

SAFE = DB.replace(QUERY, "cur.execute(SQL, [name])")
TWIN = DB.replace("def find", "def search")
DIFF = "--- a/other.py\n+++ b/other.py\n@@ -0,0 +1 @@\n+x = 1\n"


def unrepeated(old, files, diff=DIFF, dismissed=()):
    """Where the finding is in a round that reports nothing, or "gone"."""
    after = assess([], Sources("/w", files, diff, {}), dismissed=dismissed, previous=[old])
    assert all((f.round, f.blocking) == ("unconfirmed", False) for f in after.findings)
    return [f"{f.file}:{f.line}" for f in after.findings] + ["gone"] * len(after.gone)


@pytest.mark.parametrize("quote", [QUERY, None])
@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        (DB, "app/db.py:11"),
        ("import os\n" * 20 + DB, "app/db.py:31"),
        (DB.replace("def find", "def lookup"), "app/db.py:11"),
        (SAFE, "gone"),
    ],
    ids=["unchanged", "shifted", "its function renamed", "mended"],
)
def test_what_becomes_of_an_unrepeated_finding(quote, text, outcome):
    assert unrepeated(one(entry(quote)), {"app/db.py": text}) == [outcome]


@pytest.mark.parametrize(("text", "outcome"), [(SAFE + TWIN, "gone"), (DB + SAFE, "app/db.py:11")])
def test_an_equal_line_in_another_function_is_not_its_code(text, outcome):
    old = one(entry(), files={"app/db.py": DB + TWIN})
    assert unrepeated(old, {"app/db.py": text}) == [outcome]


def test_it_follows_a_renamed_file_and_goes_with_a_deleted_one():
    body = "".join(f"+{line}\n" for line in DB.splitlines())
    added = f"--- /dev/null\n+++ b/store.py\n@@ -0,0 +1,15 @@\n{body}"
    assert unrepeated(one(entry()), {}, added) == ["store.py:11"]
    assert unrepeated(one(entry()), {}) == ["gone"]


def test_a_finding_about_a_removed_line_goes_when_the_line_is_back():
    guard = "check_access(name)"
    diff = f"--- a/app/db.py\n+++ b/app/db.py\n@@ -11 +10,0 @@\n-    {guard}\n"
    old = one(entry(guard), diff=diff)
    assert unrepeated(old, {"app/db.py": DB}, diff) == ["app/db.py:11"]
    assert unrepeated(old, {"app/db.py": DB.replace(QUERY, f"{guard}\n    {QUERY}")}) == ["gone"]


def test_what_was_dismissed_or_refuted_is_not_carried_on():
    old, files = one(entry()), {"app/db.py": DB}
    assert unrepeated(old, files, dismissed=dismissal(old)) == []
    assert unrepeated(one(entry("os.system(name + suffix)")), files) == []
