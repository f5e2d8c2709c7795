"""A true finding counts whatever its file is called."""

import json
import unicodedata
from urllib.parse import quote

import pytest

from tests.findings.test_assess import one

CODE = "return eval(request.body)"
SOURCE = f"def handle(request):\n    {CODE}\n"
NAMES = [
    "my tool.py",
    "My Scripts/old tools/run it.py",
    "a folder with a very long name/b.py",
    "report (1).py",
    "docs (old)/a.py",
    "R&D/a.py",
    "john's.py",
    "a,b.py",
    "c#/Main.cs",
    "x=1/a.py",
    "[id].tsx",
    "données/été.py",
    "हिंदी/फ़ाइल.py",
    "工具 箱/入口.py",
    "🚀.py",
]
LAYOUTS = {
    "fields": "### [high] Input is evaluated\n- file: NAME\n- line: 2\n- evidence: `CODE`\n",
    "with a line": "### [high] Input is evaluated\n- file: NAME:2\n- evidence: `CODE`\n",
    "absolute": "### [high] Input is evaluated\n- file: /w/NAME:2\n- evidence: `CODE`\n",
    "marked": "### [high] Input is evaluated\n**File:** `NAME:2`\n\n**Evidence:** `CODE`\n",
    "quoted": '### [high] Input is evaluated\n- file: "NAME"\n- line: 2\n- evidence: `CODE`\n',
    "heading": "### [high] Input is evaluated in NAME:2\n\n```\nCODE\n```\n",
    "prose": "1. **High**: Input is evaluated. See NAME:2, which has `CODE`\n",
    "in the evidence": "### [high] Input is evaluated\n- evidence: `NAME:2` has `CODE`\n",
    "table": "| Severity | Issue | File | Evidence |\n|-|-|-|-|\n| high | Eval | NAME:2 | `CODE` |",
    "json": json.dumps([{"severity": "high", "title": "Eval", "file": "NAME", "evidence": "CODE"}]),
}


def checked(layout, name, *files):
    text = LAYOUTS[layout].replace("CODE", CODE).replace("NAME", name)
    finding = one(text, files=dict.fromkeys(files, SOURCE))
    return finding.file, finding.line, finding.evidence_status


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_name_in_any_layout(layout):
    assert [checked(layout, name, name) for name in NAMES] == [(n, 2, "verified") for n in NAMES]


def test_the_whole_name_wins_over_its_end():
    assert checked("fields", "my tool.py", "tool.py", "my tool.py")[0] == "my tool.py"
    assert checked("heading", "tool.py", "tool.py", "my tool.py")[0] == "tool.py"


@pytest.mark.parametrize(
    ("cited", "real"),
    [
        (quote("my tool.py"), "my tool.py"),
        ("été.py", unicodedata.normalize("NFD", "été.py")),
        (unicodedata.normalize("NFD", "été.py"), "été.py"),
    ],
)
def test_another_spelling_of_the_same_name(cited, real):
    assert checked("fields", cited, real) == (real, 2, "verified")


def test_a_name_that_no_file_has_is_still_set_aside():
    assert checked("fields", "your tool.py", "my tool.py")[2] == "no-such-file"
