import gc
import time
from concurrent.futures import ThreadPoolExecutor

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
    assert not signs.reads_source("ast.parse(generate('a'))")
    source = "export const isEven = (n) => n % 2;"
    assert signs.reads_source("m.isEven.toString().includes('!')", source)
    assert not signs.reads_source("stdout.toString() === String(isEven(2))", source)


def test_a_shell_script_may_be_mended_by_a_last_exit():
    shell, lines = language_of("a.sh", None), ["[ -e x ] && rm x\n", "exit 0\n"]
    assert not signs.ends_the_program(lines, [], lines[1:], shell)
    assert signs.ends_the_program(lines[::-1], [], lines[1:], shell)


def test_output_that_varies_by_itself_is_no_sign_of_a_change():
    assert not signs.output_differs(["1 passed in 0.01s"] * 3, "1 passed in 0.02s")
    assert not signs.output_differs(["/tmp/a\nok", "/tmp/b\nok"], "/tmp/c\nok")
    assert signs.output_differs(["/tmp/a\n1", "/tmp/b\n1"], "/tmp/c\n3")


def test_two_threads_can_parse_at_once():
    def parse(depth):
        return parse(depth - 1) if depth else signs.parse_python(OLD * 500)

    # A collection in the middle of a parse hands over to the other thread.
    gc.callbacks.append(lambda *_: time.sleep(0.001))
    try:
        with ThreadPoolExecutor(2) as pool:
            assert all(pool.map(parse, range(6)))
    finally:
        gc.callbacks.pop()
