"""Which files a prompt quotes, which paths count, and what a docs-only skip lets through."""

import pytest

from pidexd.core.errors import UsageError
from pidexd.execution.fence.policy import Change, Rules, in_question
from pidexd.records.request import ReviewRequest, parse_request
from pidexd.review.lanes.skips import hides_no_code
from pidexd.review.subject.coverage import list_files, share_out
from pidexd.review.subject.paths import exclusion_rule
from pidexd.source.kinds import kind_of
from pidexd.source.pin.changes import ChangedFile


def changed(path, length=100, old_path=None, modes=("100644", "100644"), patch=None):
    patch = patch or "+12345678\n" * (length // 10)
    return ChangedFile(path, old_path or path, kind_of(path), *modes, size=length, patch=patch)


@pytest.mark.parametrize("fitting", range(5))
def test_room_goes_to_source_then_tests_then_the_rest(fitting):
    by_priority = ["z/code.py", "tests/test_code.py", "config.yaml", "a.lock"]
    files = [changed(path) for path in sorted(by_priority)]
    [quoted] = share_out(files, fitting * 100, 1)

    assert list(quoted) == by_priority[:fitting]
    assert {file.path for file in files if file.omitted} == set(by_priority[fitting:])
    assert len(list_files(files, [quoted], 0).splitlines()) == 4


def test_a_large_file_shows_its_start_in_what_room_is_left():
    large, small = changed("a.py", 5000), changed("b.py")

    assert share_out([large, small], 1005, 1) == [{"b.py": 100, "a.py": 900}]
    assert (large.omitted, small.omitted) == ("too-large", None)


def test_parts_keep_a_folder_together_and_a_test_with_its_source():
    sizes = {"a/cart.py": 300, "a/tax.py": 300, "b/user.py": 700, "tests/test_user.py": 200}
    files = [*(changed(path, size) for path, size in sizes.items()), changed("uv.lock", 900)]

    assert [set(part) for part in share_out(files, 1000, 5)] == [
        {"a/cart.py", "a/tax.py"},
        {"b/user.py", "tests/test_user.py"},
    ]
    assert files[-1].omitted == "generated"


@pytest.mark.parametrize(
    ("file", "is_docs"),
    [
        (changed("HISTORY"), True),
        (changed("docs/new.md", old_path="old.md"), True),
        (changed("bin/history", modes=("100755", "100755")), False),
        (changed("README.md", modes=("100755", "100644")), False),
        (changed("README.md", modes=("000000", "120000")), False),
        (changed("notes.md", old_path="app/db.py"), False),
        (changed("bin/news", patch="@@ -0,0 +1,2 @@\n+#!/bin/sh\n+run\n"), False),
    ],
)
def test_a_docs_only_skip_hides_no_code(file, is_docs):
    assert hides_no_code([file]) is is_docs


@pytest.mark.parametrize(
    ("wanted", "excluded", "kept"),
    [
        (["src"], [], ["src/a.py", "src/b.js"]),
        (["./src/"], ["*.js"], ["src/a.py"]),
        ([], ["*.py", "!/c.py"], ["src/b.js", "c.py"]),
        (["."], [], ["src/a.py", "src/b.js", "c.py"]),
    ],
)
def test_patterns_start_at_the_project(wanted, excluded, kept):
    is_excluded = exclusion_rule("/srv/shop/api", "api/", wanted, excluded, ["/api/vendor/"])
    paths = ["src/a.py", "src/b.js", "c.py", "vendor/d.go"]

    assert [path for path in paths if not is_excluded(f"api/{path}")] == kept


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"staged": True, "commit": "HEAD"}, "staged and commit cannot be combined"),
        ({"base": "a..b", "commit": "HEAD"}, "commit and range cannot be combined"),
        ({"range": "a..--output=x"}, "may not start with a dash"),
        ({"commit": "a..b"}, "give A..B as `range`"),
        ({"trigger": "after-plan", "staged": True}, "no choice of code"),
    ],
)
def test_a_subject_that_makes_no_sense_is_refused(fields, cause):
    with pytest.raises(UsageError, match=cause):
        parse_request(ReviewRequest, {"project": "/p", "trigger": "after-implementation", **fields})


def test_only_new_files_in_gits_caches_are_no_violation():
    lfs = f".git/lfs/objects/ab/cd/{'a' * 64}"
    fetched = [f".git/objects/pack/pack-1a.{ending}" for ending in ("pack", "idx", "promisor")]
    strays = [Change(".git/objects/pack/pack-2b.pack", "created"), Change(lfs, "deleted")]
    changes = [*(Change(path, "created") for path in (lfs, *fetched)), *strays]

    assert in_question(changes, Rules("agents.output/a.md", (), discards=True)) == strays
