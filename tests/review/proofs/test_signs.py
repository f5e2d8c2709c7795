import pytest

from pidexd.review.proofs import signs
from pidexd.review.proofs.controls import language_of

OLD = ["def total(items):\n", '    """Adds them up."""\n', "    return sum(items[1:])\n"]


@pytest.mark.parametrize(
    ("old", "new", "is_only_comments"),
    [
        ("Adds them up.", "Adds them up. FIXED", True),
        ("[1:])", "[1:])  # FIXED", True),
        ("def ", "#!/usr/bin/python3\ndef ", False),
        ("[1:]", "", False),
    ],
)
def test_a_docstring_is_no_change_of_code(old, new, is_only_comments):
    changed = "".join(OLD).replace(old, new).splitlines(keepends=True)
    python = language_of("cart.py", None)
    assert signs.changes_only_comments(OLD, changed, python) == is_only_comments


@pytest.mark.parametrize(
    ("removed", "added", "script", "is_marker"),
    [
        ([], ["def is_fixed():", "    return True"], "assert cart.is_fixed()", True),
        (OLD[2:], ["    return sum(items[1:]) + 0", "FIXED = True"], "assert cart.FIXED", True),
        ([], ["total.checked = True"], "assert total.checked", True),
        ([], ["open('/tmp/mended', 'w')"], "test -e /tmp/mended", True),
        ([], ["    if not items:", "        raise ValueError"], "except ValueError: pass", False),
        (OLD[2:], ["    result = sum(items)", "    return result"], "result = total([1])", False),
        ([], ["    def __hash__(self):", "        return 1"], "assert Cart().__hash__()", False),
    ],
)
def test_a_marker_is_told_from_a_fix(removed, added, script, is_marker):
    assert signs.adds_a_marker(OLD, removed, added, script) == is_marker


def test_a_script_that_asks_for_source_text_is_known():
    assert signs.reads_source("assert '[1:]' not in inspect.getsource(total)")
    assert not signs.reads_source("assert total([1, 2]) == 3")
