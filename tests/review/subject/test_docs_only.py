"""What a docs-only skip lets through."""

import json

import pytest

from pidexd.config.project_file import ProjectFile
from pidexd.review.project_rules import ProjectRules
from pidexd.review.subject.docs_only import needs_no_review
from pidexd.review.subject.version_bumps import find_version_bumps
from pidexd.source.kinds import kind_of
from pidexd.source.pin.changes import ChangedFile
from tests.support.pins import Pinner

RULES = ProjectRules(
    ProjectFile(guideline_files=["docs/style.md"]), {"CLAUDE.md": "Follow @docs/git.md too."}
)


def is_skipped(path, old_path=None, modes=("100644", "100644"), patch="+text\n", prefix=""):
    file = ChangedFile(path, old_path or path, kind_of(path), *modes, patch=patch)
    return needs_no_review(file, RULES, prefix, ())


@pytest.mark.parametrize(
    "path",
    [
        *("README.md", "CHANGELOG", "LICENSE.txt", "DESIGN.md", "src/cart/README.rst"),
        *("docs/guide.md", "docs/shot.PNG", "docs/reference/commands.md", "doc/notes.txt"),
        *(".github/CONTRIBUTING.md", ".changeset/odd-cats.md"),
    ],
)
def test_prose_is_skipped(path):
    assert is_skipped(path)


@pytest.mark.parametrize(
    "path",
    [
        *("docs/conf.py", "docs/requirements.txt", "requirements.txt", "docs/page.mdx"),
        *("AGENTS.md", "api/CLAUDE.md", "GEMINI.md", "REVIEW.md", "CLAUDE.local.md", "system.md"),
        *(".claude/commands/ship.md", ".cursor/rules/README.md", ".github/copilot-instructions.md"),
        *("src/prompts/system.md", "docs/prompts/refund.md", "skills/pdf/SKILL.md", "PROMPT.md"),
        *("src/mail/welcome.md", "tests/fixtures/README.md", "docs/style.md", "docs/git.md"),
    ],
)
def test_what_may_run_or_be_obeyed_is_code(path):
    assert not is_skipped(path)


@pytest.mark.parametrize(
    ("path", "details", "expected"),
    [
        ("docs/new.md", {"old_path": "old.md"}, True),
        ("notes.md", {"old_path": "app/db.py"}, False),
        ("bin/history", {"modes": ("100755", "100755")}, False),
        ("README.md", {"modes": ("100755", "100644")}, False),
        ("README.md", {"modes": ("000000", "120000")}, False),
        ("bin/news", {"patch": "@@ -0,0 +1,2 @@\n+#!/bin/sh\n+run\n"}, False),
        ("docs/a.md", {"patch": "+<script setup>\n"}, False),
        ("README.rst", {"patch": "     >>> total([])\n-    0\n+    1\n"}, False),
        ("refund.md", {"prefix": "prompts/"}, False),
    ],
)
def test_a_name_alone_does_not_make_prose(path, details, expected):
    assert is_skipped(path, **details) is expected


def npm_lock(own, other):
    packages = {"": {"version": own}, "node_modules/a": {"version": other}}
    return json.dumps({"version": own, "packages": packages}, indent=2)


# In each text, OWN is the project's version and OTHER is some other one.
FAR = "# A line that keeps the table's name out of the hunk.\n" * 4
VERSIONED = {
    "package.json": '{\n "version": "OWN",\n "a": {\n  "version": "OTHER"\n }\n}\n',
    "package-lock.json": npm_lock("OWN", "OTHER"),
    "Cargo.toml": f'[package]\nversion = "OWN"\n[dependencies.a]\n{FAR}version = "OTHER"\n',
    "Cargo.lock": '[[package]]\nversion = "OWN"\n[[package]]\nversion = "OTHER"\nsource = "x"\n',
    "pyproject.toml": f'[project]\nversion = "OWN"\n[tool.node]\n{FAR}version = "OTHER"\n',
    "uv.lock": '[[package]]\nversion = "OWN"\nsource = { editable = "." }\n'
    '[[package]]\nversion = "OTHER"\nsource = { registry = "x" }\n',
    "Chart.yaml": "version: OWN\ndependencies:\n  - name: a\n    version: OTHER\n",
    "app/__init__.py": '__version__ = "OWN"\nclass Packet:\n    version = "OTHER"\n',
    "app/version.py": '__version__ = "OWN"\nrun("OTHER")\n',
    "VERSION": "OWN\n",
    "third_party/zlib/VERSION": "OTHER\n",
    "vendor/a/package.json": '{\n "version": "OTHER"\n}\n',
}


async def test_only_the_projects_own_version_is_a_version_bump(project, tmp_path):
    pins = Pinner(tmp_path / "pins")

    def write(own, other):
        for path, text in VERSIONED.items():
            project.write(path, text.replace("OWN", own).replace("OTHER", other))

    async def bumps(own, other):
        write(own, other)
        pin = await pins.pin(project)
        return await find_version_bumps(list((await pins.files(pin)).values()), pin)

    write("1.0.0", "2.0.0")
    project.commit()

    assert await bumps("1.1.0", "2.0.0") == {path for path, t in VERSIONED.items() if "OWN" in t}
    assert await bumps("1.0.0", "1.9.0") == set()
    assert await bumps("1.1.0", "1.9.0") == {"VERSION"}
    assert await bumps('1.1"; run("', "2.0.0") == set()
