"""What `evidence_status` says of a quote."""

import json

import pytest

from pidexd.findings.assess import Sources, assess, cited_paths
from pidexd.findings.check import texts
from pidexd.findings.read.reader import read_findings

TWINS = """class Till {
    void open(Cart cart) {
        total += cart.amount();
    }

    void refund(Cart cart) {
        audit.write(cart);
        bell.ring();
        drawer.open();
        screen.clear();
        total += cart.amount();
    }
}
"""
PAY = "def pay(total, fee):\n    total = total - fee * 100\n    return total\n"
DIFF = "--- a/other.py\n+++ b/other.py\n@@ -0,0 +1 @@\n+x = 1\n"
FILES = {"src/pay.py": PAY, "src/rates.py": "FEE_IN_CENTS = 250\n", "Till.java": TWINS}


def check(evidence, file="src/pay.py:2", title="Wrong", files=FILES, diff=DIFF, documents=None):
    claims = read_findings(f"### [high] {title}\n- file: {file}\n{evidence}\n", "lane").findings
    wanted = cited_paths(claims, "/w", diff, files)
    stored = {p: d if isinstance(d, bytes) else d.encode() for p, d in files.items() if p in wanted}
    loaded, unread = texts.readable_files(stored, wanted, files)
    [finding] = assess(
        claims, texts.Texts(Sources("/w", loaded, diff, documents or {}, files, unread))
    )
    assert bool(finding.evidence_note) == (finding.evidence_status == "unquoted")
    return finding


@pytest.mark.parametrize(
    ("evidence", "status"),
    [
        ("- evidence: total = total - fee * 100", "verified"),
        ("- evidence: `npm run pay -- --fee 3`", "not-found"),
        ("- evidence: `pay(10, 1)` returns -90", "unquoted"),
        ("- evidence: `ValueError: the total is negative`", "not-found"),
        ("- evidence:\n```text\nfee 1 charged 100\n```", "unquoted"),
        ("\nIt should look like this:\n```python\ntotal -= fee\n```", "not-found"),
        ("\n```python\n# Better\ntotal -= fee\n```", "not-found"),
        (
            "- evidence:\n```\n# src/rates.py\nFEE_IN_CENTS = 250\n\ntotal - fee * 100\n```",
            "verified",
        ),
        ("- evidence:\n```\n# src/rates.py\nFEE_IN_CENTS = 9\n\nreturn total\n```", "not-found"),
        ("- evidence: `FEE_IN_CENTS = 250` in src/rates.py", "moved"),
        ("\nThere is no guard such as:\n```python\nassert fee > 0\n```", "not-found"),
        ("\nAn attacker can call:\n```python\npay(10, -1000)\n```", "not-found"),
        ("\nValidate the fee first.\n```python\nassert fee > 0\n```", "not-found"),
        ("\n```python\ntotal = total - fee * 100\n# Should be\ntotal -= fee\n```", "not-found"),
        ("\n```python\ntotal = total + fee * 100\n# Should be\nreturn total\n```", "not-found"),
        ("\n```c\ntotal = total - fee * 100  /* twice */\n      ^^^ here\n```", "verified"),
        ("- evidence: `total = total + fee * 100`", "not-found"),
        ("\n```python\ntotal = total + fee * 100\n```", "not-found"),
    ],
)
def test_what_is_offered_as_a_quote(evidence, status):
    assert check(evidence).evidence_status == status


@pytest.mark.parametrize("cited", ["`pay`, line 2", "Till.pay"])
def test_a_function_given_as_the_place_is_no_missing_file(cited):
    diff = "--- /dev/null\n+++ b/src/pay.py\n@@ -0,0 +1,3 @@\n+" + PAY[:-1].replace("\n", "\n+")
    finding = check("- evidence: `total = total - fee * 100`", cited, diff=f"{diff}\n")
    assert (finding.evidence_status, finding.file, finding.line) == ("verified", "src/pay.py", 2)


@pytest.mark.parametrize("cited", ["SRC/Pay.py", "pay.py", "/home/me/shop/src/pay.py"])
def test_finds_an_unchanged_file_by_another_path(cited):
    finding = check("- evidence: `total - fee * 100`", cited)
    assert (finding.file, finding.line) == ("src/pay.py", 2)


@pytest.mark.parametrize(
    ("cited", "real"),
    [
        ("bin/pay out", "bin/pay out"),
        (r'"caf\303\251.py":2', "café.py"),
        ("a.js b.py", "a.js b.py"),
    ],
)
def test_finds_an_odd_name(cited, real):
    finding = check("- evidence: `total - fee * 100`", cited, files={real: PAY, "a.js": ""})
    assert (finding.file, finding.evidence_status) == (real, "verified")


@pytest.mark.parametrize(
    ("line", "encoding", "status"),
    [
        ("prix = total - réduction", "latin-1", "verified"),
        ('query("用户" + name)', "gbk", "verified"),
        ('query("アイ" + name)', "shift_jis", "unquoted"),
        ("prix = total - réduction", "utf-16", "verified"),
    ],
)
def test_a_file_in_another_encoding(line, encoding, status):
    files = {"a.py": f"{line}\n".encode(encoding)}
    assert check(f"- evidence: `{line}`", "a.py:1", files=files).evidence_status == status
    assert (
        check("- evidence: `os.system(name)`", "a.py", files=files).evidence_status == "not-found"
    )


@pytest.mark.parametrize("indent", [None, 1])
def test_a_notebook(indent):
    cell = ["if name:\n", '\trun("rm \\"" + name + "é")']
    files = {"a.ipynb": json.dumps({"cells": [{"source": cell}]}, indent=indent)}
    finding = check(f"- evidence:\n```python\n{''.join(cell)}\n```", "a.ipynb", files=files)
    assert finding.evidence_status == "verified"


@pytest.mark.parametrize(
    ("cited", "note"), [("src", "folder"), ("a.bin", "text"), ("big", "first")]
)
def test_what_was_not_read_refutes_nothing(cited, note, monkeypatch):
    monkeypatch.setattr(texts, "LONGEST_FILE", 100)
    files = FILES | {"a.bin": b"\x7fELF\x02\x01\x01\0\0\0", "big": "x = 1\n" * 50}
    assert note in check("- evidence: `os.system(name)`", cited, files=files).evidence_note


@pytest.mark.parametrize(
    ("title", "line", "placed"),
    [("`refund` adds", 4, 11), ("Wrong sign in refund", 4, 11), ("Adds", 5, 3), ("Adds", 9, 11)],
)
def test_a_repeated_quote_goes_to_the_named_function_or_the_nearest(title, line, placed):
    assert check("- evidence: `total += cart.amount();`", f"Till.java:{line}", title).line == placed


def test_a_mention_does_not_move_a_finding():
    finding = check("- risk: What `audit.write` keeps is lost.", "Till.java:2")
    assert (finding.line, finding.evidence_status) == (2, "unquoted")


@pytest.mark.parametrize("evidence", ["`return total`", "`if fee < 0: raise ValueError(fee)`"])
def test_a_deleted_guard_is_in_the_change(evidence):
    diff = (
        "--- a/src/pay.py\n+++ b/src/pay.py\n@@ -1,3 +1,2 @@\n def pay(total, fee):\n"
        "-    if fee < 0: raise ValueError(fee)\n     total = total - fee * 100\n"
    )
    finding = check(f"- evidence: {evidence}", "src/pay.py:3", diff=diff)
    assert (finding.evidence_status, finding.in_change) == ("verified", True)


@pytest.mark.parametrize(
    ("quote", "status"),
    [
        ("Step 1: Stop the old server. Step 2: Copy its disk.", "verified"),
        ("Stop the old server. Copy its disk.", "verified"),
        ("Copy its disk. Stop the old server.", "not-found"),
    ],
)
def test_the_steps_of_a_plan(quote, status):
    plan = {"plan.md": "1. Stop the old server.\n2. Copy its disk.\n"}
    finding = check(f'- evidence: "{quote}"', "plan.md:1", diff="", documents=plan)
    assert finding.evidence_status == status
