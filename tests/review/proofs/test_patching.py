import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pidexd.core.errors import PidexdError
from pidexd.review.proofs.applying import apply_fix
from pidexd.review.proofs.edits import digest, edited, write_patch
from pidexd.review.proofs.hunks import PatchError, read_hunks
from pidexd.review.proofs.patching import Target, locate

PATH = "shop/cart.py"
CART = """\
def total(items):
    result = 0
    for i in range(len(items) - 1):
        result += items[i]
    return result


def weight(items):
    result = 0
    return result
"""
FIXED = CART.replace(" - 1", "")
HEAD = f"--- a/{PATH}\n+++ b/{PATH}\n"
CHANGE = "-    for i in range(len(items) - 1):\n+    for i in range(len(items)):\n"
CLEAN = f"{HEAD}@@ -2,3 +2,3 @@\n     result = 0\n{CHANGE}         result += items[i]\n"


def apply(patch, source=CART, line=None):
    files = {PATH: source.encode() if isinstance(source, str) else source}
    return edited(files, locate(read_hunks(patch), files, Target("/home/u/p", PATH, line)))


AS_WRITTEN = {
    "clean": CLEAN,
    "wrong numbers": CLEAN.replace("-2,3 +2,3", "-90,1 +70,12"),
    "no numbers": CLEAN.replace("-2,3 +2,3 @@", "def total"),
    "no prefix": CLEAN.replace(" a/", " ").replace(" b/", " "),
    "dot prefix": CLEAN.replace(" a/", " ./").replace(" b/", " ./"),
    "absolute": CLEAN.replace(" a/", " /home/u/p/").replace(" b/", " /home/u/p/"),
    "name alone": CLEAN.replace("shop/", ""),
    "from the repository's root": CLEAN.replace("shop/", "services/shop/"),
    "backslashes": CLEAN.replace("shop/", "shop\\"),
    "dated": CLEAN.replace(".py\n", ".py\t2024-01-01 00:00:00\n"),
    "git's header": f"diff --git a/{PATH} b/{PATH}\nindex 123abc..456def 100644\n{CLEAN}",
    "no header": CHANGE,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "trailing spaces": CLEAN.replace("- 1):", "- 1):  "),
    "unmarked context": f"{HEAD}@@\ndef total(items):\n    result = 0\n{CHANGE}",
    "invented context": f"{HEAD}@@\n     total = None\n{CHANGE}         pass\n",
    "elided context": f"{HEAD}@@\n def total(items):\n ...\n{CHANGE}",
    "not indented": CHANGE.replace("    ", ""),
    "a space after the mark": CHANGE.replace("    ", "     "),
    "apply_patch": f"*** Begin Patch\n*** Update File: {PATH}\n@@\n{CHANGE}*** End Patch\n",
}


@pytest.mark.parametrize("name", AS_WRITTEN)
def test_a_patch_as_models_write_it(name):
    assert apply(AS_WRITTEN[name]) == {PATH: FIXED.encode()}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.rstrip().encode("utf-8-sig"),
        lambda text: f"# café\n{text}".encode("latin-1"),
    ],
)
def test_a_file_keeps_the_form_that_it_was_saved_in(saved):
    assert apply(CLEAN, saved(CART)) == {PATH: saved(FIXED)}


def test_an_insertion_is_indented_as_written_though_its_context_lost_a_space():
    patch = f"{HEAD}@@\n        result += items[i]\n+        print(i)\n    return result\n"
    assert apply(patch)[PATH].decode() == CART.replace("[i]\n", "[i]\n        print(i)\n")


TWICE = "-    result = 0\n+    result = 1\n"


@pytest.mark.parametrize(
    ("header", "cited", "changed"),
    [
        ("@@ -9 +9 @@", None, 9),
        ("@@", 2, 2),
        ("@@ -50 +50 @@", 9, 9),
        ("@@\n def weight(items):", 2, 9),
    ],
)
def test_equal_places_are_told_apart_by_context_or_an_exact_line(header, cited, changed):
    lines = apply(f"{HEAD}{header}\n{TWICE}", line=cited)[PATH].decode().split("\n")
    assert [n for n, line in enumerate(lines, 1) if line.endswith("= 1")] == [changed]


@pytest.mark.parametrize(
    ("patch", "cited", "cause"),
    [
        (f"{HEAD}@@ -8 +8 @@\n{TWICE}", 3, "fits 2 places"),
        (f"{HEAD}@@ -9 +9 @@\n{TWICE}", 2, "fits 2 places"),
        (f"{HEAD}@@\n-nowhere\n+here\n", None, "does not apply"),
        (f"{HEAD}@@\n+somewhere\n", None, "does not say where"),
        (CLEAN + CLEAN.replace("(items)):", "(items) + 1):"), None, "same lines twice"),
        ("Use range(len(items)).", None, "no line that starts with"),
        (CLEAN.replace(PATH, "other.py"), None, "not a file of the subject"),
        (f"--- /dev/null\n+++ b/{PATH}\n@@\n+x\n", None, "exists"),
        *(
            (f"--- /dev/null\n+++ {path}\n@@\n+x\n", None, "no file inside the project")
            for path in ("b/../x", "/etc/x", "b/.git/hooks/pre-commit", "b/sub/.GIT/config")
        ),
    ],
)
def test_a_patch_that_is_refused_says_why(patch, cited, cause):
    with pytest.raises(PatchError, match=cause):
        apply(patch, line=cited)


lines = st.lists(
    st.sampled_from(["a", "b", "", "  a", "-- x", "++ y", "@@", "...", "é"]), max_size=12
)
texts = st.tuples(lines, st.booleans()).map(lambda t: "\n".join(["top", *t[0]]) + "\n" * t[1])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(old=texts, new=texts, ending=st.sampled_from(["\n", "\r\n"]))
def test_git_and_apply_fix_both_make_the_written_patch(tmp_path_factory, old, new, ending):
    old, new = (text.replace("\n", ending).encode() for text in (old, new + "end\n"))
    before, after = {"a b.txt": old, "gone": b"x\n"}, {"a b.txt": new, "gone": None, "d/n": b"y\n"}
    patch = write_patch(before, after)
    for by_git in (True, False):
        folder = tmp_path_factory.mktemp("applied")
        for path, data in before.items():
            (folder / path).write_bytes(data)
        if by_git:
            subprocess.run(["git", "apply"], input=patch.encode(), cwd=folder, check=True)
        else:
            apply_fix(str(folder), patch, {path: digest(before.get(path)) for path in after})
        found = {
            str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()
        }
        assert found == {"a b.txt": new, "d/n": b"y\n"}


def two_files(folder):
    before = {"a": b"1\n", "z/b": b"2\n"}
    (folder / "z").mkdir()
    for path, data in before.items():
        (folder / path).write_bytes(data)
    patch = write_patch(before, {"a": b"3\n", "z/b": b"4\n"})
    return patch, {path: digest(data) for path, data in before.items()}


def test_a_file_that_moved_on_leaves_every_file_alone(tmp_path):
    fix = two_files(tmp_path)
    (tmp_path / "z/b").write_text("2\nmore\n")
    with pytest.raises(PidexdError, match="z/b changed since the review"):
        apply_fix(str(tmp_path), *fix)
    assert (tmp_path / "a").read_text() == "1\n"


def test_a_link_is_not_followed(tmp_path):
    (project := tmp_path / "project").mkdir()
    fix = two_files(project)
    (project / "z").rename(tmp_path / "outside")
    (project / "z").symlink_to(tmp_path / "outside")
    with pytest.raises(PidexdError, match="is a link"):
        apply_fix(str(project), *fix)
    assert ((project / "a").read_text(), (project / "z/b").read_text()) == ("1\n", "2\n")


def test_a_write_that_fails_undoes_the_earlier_ones(tmp_path):
    (tmp_path / "a").write_text("1\n")
    (tmp_path / "z").write_text("a file where a folder is needed")
    patch = write_patch({"a": b"1\n"}, {"a": b"3\n", "z/new": b"4\n"})
    with pytest.raises(PidexdError, match="nothing was changed"):
        apply_fix(str(tmp_path), patch, {"a": digest(b"1\n"), "z/new": None})
    assert (tmp_path / "a").read_text() == "1\n"


def test_a_read_only_file_leaves_every_file_as_it_was_owner_included(tmp_path):
    fix = two_files(tmp_path)
    owner = os.geteuid() or 1234
    os.chown(tmp_path / "a", owner, -1)
    (tmp_path / "z/b").chmod(0o444)
    with pytest.raises(PidexdError, match="it is read-only; nothing was changed"):
        apply_fix(str(tmp_path), *fix)
    assert ((tmp_path / "a").read_text(), (tmp_path / "a").stat().st_uid) == ("1\n", owner)


def test_a_checkout_that_git_gave_crlf_keeps_it(tmp_path):
    fix = two_files(tmp_path)
    (tmp_path / "a").write_bytes(b"1\r\n")
    (tmp_path / "a").chmod(0o755)
    assert apply_fix(str(tmp_path), *fix) == ["a", "z/b"]
    assert (tmp_path / "a").read_bytes() == b"3\r\n"
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("header", ["@@ def weight(items):", "@@ -70 +70 @@ def weight"])
def test_a_hunks_heading_tells_equal_places_apart(header):
    patched = apply(f"{HEAD}{header}\n-    result = 0\n+    result = 1\n")
    assert patched[PATH].decode() == CART.replace("0\n    return", "1\n    return")


@pytest.mark.parametrize("header", ["diff --git a/b.py b/b.py", "--- a/b.py", "+++ b/b.py"])
def test_one_header_line_is_enough_to_name_a_second_file(header):
    files = {PATH: CART.encode(), "b.py": b"x = 1\n"}
    hunks = read_hunks(f"{CLEAN}{header}\n@@\n-x = 1\n+x = 2\n")
    patched = edited(files, locate(hunks, files, Target("/home/u/p", PATH)))
    assert patched == {PATH: FIXED.encode(), "b.py": b"x = 2\n"}
