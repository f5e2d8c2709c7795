"""Which files a prompt quotes, and which paths count."""

import pytest

from pidexd.core.errors import UsageError
from pidexd.execution.fence.policy import Change, Rules, in_question
from pidexd.records.request import ReviewRequest, parse_request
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


def test_a_file_is_cut_into_parts_only_if_all_of_it_then_fits():
    fits, too_large = changed("a.py", 2500), changed("a.py", 3500)

    assert share_out([fits], 1000, 3) == [{"a.py": 1000}, {"a.py": 1000}, {"a.py": 500}]
    assert share_out([too_large], 1000, 3) == [{"a.py": 1000}]
    assert (fits.omitted, too_large.omitted) == (None, "too-large")


def test_a_deleted_file_takes_no_room_from_new_code():
    gone, new = changed("a.py", 900, modes=("100644", "000000")), changed("z.yaml", 950)

    assert share_out([gone, new], 1000, 1) == [{"z.yaml": 950}]
    assert gone.omitted == "deleted"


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
