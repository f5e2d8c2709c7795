import subprocess

import pytest

from pidexd.findings.assess import Dismissed, Sources, assess, cited_paths
from pidexd.findings.check.texts import Texts
from pidexd.findings.read.reader import read_findings

QUERY = """cur.execute("SELECT * FROM users WHERE name = '" + name + "'")"""
DB = f"""import sqlite3


def find(name, limit):
    cur = connect().cursor()
    if limit <= 0:
        raise ValueError(
            "the limit must be positive",
        )
    # Look the user up.
    {QUERY}
    try:
        return cur.fetchone()[0]
    except:
        pass
"""


def entry(evidence=QUERY, place="app/db.py:11", title="SQL injection", severity="high"):
    quote = f"- evidence:\n```\n{evidence}\n```\n" if evidence else ""
    return f"### [{severity}] {title}\n- file: {place}\n{quote}\n"


def texts_of(files=None, diff="", documents=None, claims=None):
    files = {"app/db.py": DB} if files is None else files
    wanted = files if claims is None else cited_paths(claims, "/w", diff)
    loaded = {path: files[path] for path in wanted if path in files}
    return Texts(Sources("/w", loaded, diff, documents or {}))


def run(*texts, dismissed=(), previous=(), **sources):
    claims = [c for n, text in enumerate(texts) for c in read_findings(text, f"lane{n}").findings]
    return assess(claims, texts_of(claims=claims, **sources), dismissed=dismissed, earlier=previous)


def one(*texts, **options):
    [finding] = run(*texts, **options)
    return finding


@pytest.fixture
def git_diff(tmp_path):
    def make(old, new, path="app/db.py"):
        for side, text in (("a", old), ("b", new)):
            (tmp_path / side / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / side / path).write_text(text)
        command = ["git", "diff", "--no-index", "--no-prefix", "--no-color", "a", "b"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    return make


@pytest.mark.parametrize(
    ("quote", "line", "status", "corrected"),
    [
        (QUERY, 11, "verified", 11),
        (QUERY, 9, "verified", 11),
        (QUERY, 200, "moved", 11),
        (QUERY.replace(" + ", "+"), 11, "verified", 11),
        ('cur.execute("SELECT * FROM us..." + name + "\'")', 11, "verified", 11),
        ("raise ValueError('the limit must be positive')", 7, "verified", 7),
        (
            "def find(name, limit):\n    # ... checks\n    return cur.fetchone()[0]",
            4,
            "verified",
            4,
        ),
        (f"11 | {QUERY}\n12 | try:", 11, "verified", 11),
        (f"+    {QUERY}\n+    try:", 11, "verified", 11),
        (f"-    {QUERY}\n+    cur.execute(SQL, [name])", 11, "verified", 11),
        (f"{QUERY}  # <-- here", 11, "verified", 11),
        ("except:", 14, "verified", 14),
        ("if limit < 0:", 6, "not-found", 6),
        (QUERY.replace("+ name", "+ names"), 11, "not-found", 11),
        ("return cur.fetchone()[0]\ncur = connect().cursor()", 5, "not-found", 5),
        (f"{QUERY}\nos.system(name)", 11, "not-found", 11),
        ("name", 11, "unquoted", 11),
        (")", 9, "unquoted", 9),
        ("pass", 2, "unquoted", 2),
        ("...", 2, "unquoted", 2),
        ("cur ... name ... cur", 5, "unquoted", 5),
        (None, 11, "unquoted", 11),
    ],
)
def test_checks_a_quote(quote, line, status, corrected):
    finding = one(entry(quote, f"app/db.py:{line}"))
    assert (finding.evidence_status, finding.line) == (status, corrected)


@pytest.mark.parametrize(
    ("evidence", "status"),
    [
        ("The function never checks its input.", "unquoted"),
        ("there is no `escape(name)` in `find`", "unquoted"),
        ("app/db.py:11", "unquoted"),
        ("calls execute() without validation", "unquoted"),
        ("fetchone() is not checked", "unquoted"),
        ("if the user passes limit=0, it crashes", "unquoted"),
        ("if rows is None:", "unquoted"),
        (QUERY, "verified"),
        (f"`app/db.py:11` has `{QUERY}`", "verified"),
        ("`os.system('rm ' + name + suffix)` after `cursor`", "unquoted"),
        ("`os.system(name)`", "not-found"),
    ],
)
def test_tells_a_quote_from_a_remark(evidence, status):
    assert one(entry(None) + f"- evidence: {evidence}").evidence_status == status


@pytest.mark.parametrize(
    "path",
    ["./app/db.py", "/w/app/db.py", "b/app/db.py", "db.py", "app\\db.py", "file:///w/app/db.py"],
)
def test_resolves_a_path(path, git_diff):
    finding = one(entry(place=f"{path}:11"), diff=git_diff("", DB))
    assert (finding.file, finding.evidence_status) == ("app/db.py", "verified")


@pytest.mark.parametrize(
    "path", ["../w2/app/db.py", "/etc/passwd", "/w/../app/db.py", "/w2/app/db.py", "a/../../x.py"]
)
def test_never_leaves_the_workspace(path):
    assert cited_paths(read_findings(entry(place=path), "lane").findings, "/w", "") == set()
    finding = one(entry(place=path))
    assert finding.evidence_status == "no-such-file"
    assert (finding.classification, finding.state) == ("no-evidence", "open")


@pytest.mark.parametrize("path", ["my app/é.py", "app/[id]/(shop)/page.tsx", "Makefile", "bin/run"])
def test_unusual_names(path, git_diff):
    finding = one(entry(place=f"`{path}:11`"), files={path: DB}, diff=git_diff("", DB, path))
    assert (finding.file, finding.evidence_status, finding.in_change) == (path, "verified", True)


@pytest.mark.parametrize("applied", [True, False])
def test_looks_in_both_sides_of_the_diff(applied, git_diff):
    old = DB.replace(QUERY, "cur.execute(SQL, [escape(name)])")
    options = {"diff": git_diff(old, DB), "files": {"app/db.py": DB if applied else old}}
    for quote in (QUERY, "-    cur.execute(SQL, [escape(name)])"):
        finding = one(entry(quote), **options)
        assert (finding.evidence_status, finding.in_change) == ("verified", True)
    assert one(entry("return cur.fetchone()[0]"), **options).in_change is False


@pytest.mark.parametrize(
    ("place", "status"), [("n/a", "verified"), ("7.md", "verified"), ("src/new.py", "moved")]
)
def test_looks_in_the_plan(place, status):
    documents = {"plans/7.md": "# Plan\n\n- We **drop** the users table\n  before the backup.\n"}
    quote = '- evidence: "we drop the users table {} the backup"'
    finding = one(entry(None, place) + quote.format("before"), documents=documents)
    assert (finding.file, finding.line, finding.evidence_status) == ("plans/7.md", 3, status)
    invented = one(entry(None, place) + quote.format("after"), documents=documents)
    assert invented.evidence_status in ("not-found", "no-such-file")


def test_the_plan_does_not_vouch_for_code(git_diff):
    quote = "os.system(command + name)"
    finding = one(entry(quote), diff=git_diff("", DB), documents={"plan.md": quote})
    assert finding.evidence_status == "not-found"


def test_merges_one_defect_and_keeps_another_on_the_line_apart():
    merged, other = run(
        entry() + entry(title="Selects every column although one is needed", severity="low"),
        entry(
            title="The query is built from user input", place="app/db.py:40", severity="critical"
        ),
    )
    assert (merged.severity, merged.sources) == ("critical", ["lane0", "lane1"])
    assert merged.classification == "confirmed-by-multiple-lanes"
    assert (other.classification, other.sources) == ("secondary-only", ["lane0"])
    assert merged.fingerprint != other.fingerprint


@pytest.mark.parametrize("quote", ["os.system(name + suffix)", None])
def test_a_claim_cannot_borrow_evidence_for_its_severity(quote):
    findings = run(entry(severity="low"), entry(quote, severity="critical"))
    assert [f.severity for f in findings if f.evidence_status == "verified"] == ["low"]


def dismissal(finding):
    return [Dismissed(finding.model_copy(update={"dismissed": "trusted"}))]


@pytest.mark.parametrize(
    ("later", "silenced"),
    [
        (entry(title="Selecting all the columns is wasteful"), True),
        (entry(f"{QUERY} ... cur.fetchone()[0]", title="All columns are selected"), True),
        (entry(title="Selects every column", place="app/db.py:26"), False),
        (entry(title="SQL injection"), False),
    ],
    ids=["other words", "a longer quote", "the same line elsewhere", "another defect"],
)
@pytest.mark.parametrize("next_round", [True, False])
def test_what_a_dismissal_covers(later, silenced, next_round):
    files = {"app/db.py": DB + DB.replace("def find", "def search")}
    before = one(entry(title="Selects every column"), files=files)
    previous = [before] if next_round else []
    after = one(later, files=files, dismissed=dismissal(before), previous=previous)
    assert (after.dismissed is not None, after.fingerprint == before.fingerprint) == (silenced,) * 2


def test_dismissing_a_remark_does_not_silence_a_grave_finding_in_other_words():
    before = one(entry(title="Selects every column", severity="low"))
    later = entry(title="Selects the password column too", severity="critical")
    assert one(later, dismissed=dismissal(before)).dismissed is None
    assert one(later.replace("critical", "low"), dismissed=dismissal(before)).dismissed


def test_a_fingerprint_survives_a_shift_and_new_words():
    before = one(entry())
    shifted = {"app/db.py": "import os\n" * 30 + DB}
    reworded = entry(QUERY[:-1], "app/db.py:41", "Query concatenates the name", "critical")
    after = one(reworded, files=shifted, dismissed=dismissal(before))
    assert after.fingerprint == before.fingerprint
    assert after.dismissed == "trusted"


def test_equal_lines_in_two_functions_differ():
    files = {"app/db.py": DB + DB.replace("def find", "def search")}
    first, second = run(entry() + entry(place="app/db.py:26"), files=files)
    assert first.fingerprint != second.fingerprint
    assert one(entry(place="app/db.py:26"), files=files).fingerprint == second.fingerprint


@pytest.mark.parametrize(
    ("hunks", "line", "removal_line"),
    [
        ("@@ -1 +1,3 @@\n a\n+b\n+c\n@@ -8,3 +10,2 @@\n d\n-{}\n e\n", 9, 11),
        ("@@ -8,3 +2,2 @@\n d\n-x\n-{}\n+y\n", 10, 3),
        ("@@ -8,2 +5 @@\n d\n-{}\n\\ No newline at end of file\n", 9, 5),
        ("@@ -1,2 +0,0 @@\n-x\n-{}\n", 2, 1),
        ("@@ -8 +8,2 @@\n d\n+{}\n", 9, None),
    ],
    ids=["between lines", "replaced", "at the end", "with the whole file", "not removed"],
)
def test_says_where_removed_code_stood(hunks, line, removal_line):
    diff = "--- a/app/db.py\n+++ b/app/db.py\n" + hunks.format("check_access(name)")

    finding = one(entry("check_access(name)", f"app/db.py:{line}"), files={}, diff=diff)

    assert (finding.line, finding.removal_line) == (line, removal_line)
