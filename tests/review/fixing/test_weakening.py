"""Which edits of tests are shown as deleting, skipping or weakening one."""

import pytest

from pidexd.review.fixing.weakening import weakened_tests, with_restored_lines
from pidexd.review.proofs.edits import write_patch

PYTHON = "import cart\n\ndef test_total():\n    assert cart.total([1, 2]) == 3\n"
RUST = "fn add() {}\n#[test]\nfn adds() { assert_eq!(add(), 4); }\n"
NODE = "it('adds', () => {\n  expect(add(2, 2)).toBe(4)\n})\n"
NEW = "\ndef test_empty():\n    assert cart.total([]) == 0\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "changes"),
    [
        ("tests/a.py", PYTHON, PYTHON + NEW, []),
        ("tests/a.py", None, PYTHON, []),
        ("tests/a.py", PYTHON, PYTHON.replace("import cart", "import cart, os"), []),
        ("tests/a.py", PYTHON + NEW, f"import cart\n{NEW}{PYTHON[12:]}", []),
        ("tests/a.py", PYTHON, None, ["deleted"]),
        ("tests/a.sh", "test 1 = 1\n", None, ["deleted"]),
        ("tests/a.py", PYTHON + NEW, PYTHON, ["deleted"]),
        ("tests/a.py", PYTHON, PYTHON.replace("== 3", ">= 0"), ["weakened"]),
        ("tests/a.py", PYTHON, PYTHON.replace("assert", "pass  # assert"), ["weakened"]),
        ("tests/a.py", PYTHON, PYTHON.replace("def", "@pytest.mark.skip\ndef"), ["skipped"]),
        ("tests/a.py", PYTHON, PYTHON.replace("def", "@pytest.mark.xfail\ndef"), ["skipped"]),
        ("tests/a.py", PYTHON.replace("def", "@pytest.mark.skip\ndef"), PYTHON, []),
        ("tests/a.js", NODE, NODE.replace("it(", "it.skip("), ["deleted", "skipped"]),
        ("tests/a.js", NODE, NODE + "it.only('x', () => {})\n", ["skipped"]),
        ("src/lib.rs", RUST, RUST.replace("fn adds", "#[ignore]\nfn adds"), ["skipped"]),
        ("src/lib.rs", RUST, "fn add() {}\n", ["deleted"]),
        ("src/lib.rs", RUST, RUST.replace("{}", "{ items.skip(1) }"), []),
        ("pytest.ini", "[pytest]\n", "[pytest]\naddopts = --deselect tests/a.py\n", ["skipped"]),
    ],
)
def test_an_edit_is_read_for_what_it_does_to_tests(path, old, new, changes):
    patch = write_patch({path: old and old.encode()}, {path: new and new.encode()})
    tests = [path] if path.startswith("tests/") else []
    assert [found.change for found in weakened_tests(patch, tests, "")] == changes


@pytest.mark.parametrize(
    ("base", "subject", "mended", "restored"),
    [
        ("a strict", "a lax", "a strict new", "a strict"),
        ("a strict z", "a z", "a strict z", "a strict z"),
        ("strict", "", "strict", "strict"),
        ("a strict", "a lax", "a laxer", "a lax"),
        # The change's own checks, and the base's, are not given up for a line that comes back.
        ("a", "a added", "a", "a added"),
        ("a strict", "a lax added", "a strict", "a lax added"),
        ("a strict", "a", "strict", "a"),
        ("@skip a", "a", "@skip a", "a"),
        ("a z", "a z added", "a z a", "a z added"),
    ],
)
def test_only_lines_that_come_back_count_as_restored(base, subject, mended, restored):
    *files, wanted = (
        "".join(f"{word}\n" for word in text.split()).encode()
        for text in (base, subject, mended, restored)
    )
    assert with_restored_lines(*files) == wanted
