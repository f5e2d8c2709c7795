import pytest

from pidexd.review.proofs import signs
from pidexd.review.proofs.controls import language_of

OLD = ["def total(items):\n", '    """Adds them up."""\n', "    return sum(items[1:])\n"]


@pytest.mark.parametrize(
    ("removed", "added", "script", "is_marker"),
    [
        ([], ["def is_fixed():", "    return True"], "assert cart.is_fixed()", True),
        (OLD[2:], ["    return sum(items[1:]) + 0", "FIXED = True"], "assert cart.FIXED", True),
        ([], ["total.checked = True"], "assert total.checked", True),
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
    assert not signs.reads_source("ast.parse(generate('a'))")
    assert signs.reads_source("import cart; ast.parse(open('cart.py').read())")


def test_a_shell_script_may_be_mended_by_a_last_exit():
    shell, lines = language_of("a.sh", None), ["[ -e x ] && rm x\n", "exit 0\n"]
    assert not signs.ends_the_program(lines, [], lines[1:], shell)
    assert signs.ends_the_program(lines[::-1], [], lines[1:], shell)
