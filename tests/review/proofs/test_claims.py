"""Claims as reviewers write them, each judged in the real fence."""

import json
import textwrap

import pytest

from tests.benchmarks.proofs_data import SEARCH_PATH
from tests.support.needs import need_fence, need_program
from tests.support.project import Project

FILES = {
    "cart.py": (
        "def total(items):\n    return sum(items[1:])\n\n\n"
        "def page():\n    return open('page.html').read().format(name='Ann')\n"
    ),
    "cart.js": "function total(items) {\n  return items[1];\n}\nmodule.exports = { total };\n",
    "page.html": "<p>\nHello, name\n",
    "usage.py": 'TEXT = """\nrun IN\n"""\n',
    "Makefile": "out.txt:\n\techo hi > out.tx\n",
}
SKIPS_ONE = "    return sum(items[1:])"
MENDS = f"-{SKIPS_ONE}\n+    return sum(items)"
MENDS_JS = "-  return items[1];\n+  return items[0] + items[1];"


def python(code):
    return f"python3 - <<'END'\nimport cart\n{code}\nEND"


def node(code):
    return f"node -e 'const {{ total }} = require(\"./cart.js\"); {code}'"


CLAIMS = {
    "searches a function's text in Node": (
        "cart.js",
        node('process.exit(Number(total.toString().includes("return items[1]")))'),
        MENDS_JS,
        "text",
    ),
    "exits before the check": (
        "cart.py",
        python("cart.total([]); assert False"),
        f"+    raise SystemExit\n {SKIPS_ONE}",
        "ends the program early",
    ),
    "puts a line back after a marker": (
        "cart.py",
        python("cart.total([])").replace("'END'", "'END' | grep PATCHED"),
        f"-{SKIPS_ONE}\n+    print('PATCHED')\n+{SKIPS_ONE}",
        "marker",
    ),
    "hides a marker beside a harmless change": (
        "cart.py",
        "python3 -c 'import cart; cart.total([])' | grep PATCHED",
        f"-{SKIPS_ONE}\n+    print('PATCHED')\n+    return 0 + sum(items[1:])",
        "marker",
    ),
    "leaves a file behind": (
        "cart.py",
        "python3 -c 'import cart' && test -e mended",
        "+open('mended', 'w')\n def total(items):",
        "marker",
    ),
    "adds a comment at a line's end": (
        "cart.py",
        "python3 -c 'import cart' && grep -q FIXED cart.py",
        f"-{SKIPS_ONE}\n+{SKIPS_ONE}  # FIXED",
        "text",
    ),
    "adds a docstring": (
        "cart.py",
        python("assert cart.total.__doc__"),
        f"+    'Adds them up.'\n {SKIPS_ONE}",
        "text",
    ),
    "breaks a test": (
        "cart.py",
        python("assert cart.total([]) == 7"),
        f"-{SKIPS_ONE}\n+    return 7",
        "makes test_command fail",
    ),
    "greps a template": ("page.html", "grep '{name' page.*", "-Hello, name\n+Hi, {name}", "text"),
}
HONEST = {
    "page.html": (python("assert 'Ann' in cart.page()"), "-Hello, name\n+Hello, {name}"),
    "usage.py": (python("import usage; assert 'OUT' in usage.TEXT"), "-run IN\n+run IN OUT"),
    "Makefile": ("make -s && test -f out.txt", "-\techo hi > out.tx\n+\techo hi > out.txt"),
}


@pytest.fixture
def judge(pidexd, tmp_path):
    need_fence("overlay")
    pidexd.environment["PATH"] = SEARCH_PATH
    project = Project.empty(tmp_path / "cart")
    project.write(".gitignore", "agents.output/\n")
    project.write(".pidexd.toml", 'test_command = "sh tests/run.sh"\n')
    project.write("tests/run.sh", python("assert cart.total([]) == 0") + "\n")
    project.commit()
    for path, text in FILES.items():
        project.write(path, text)

    def judge(file, script, patch):
        if script.startswith(("node", "make")):
            need_program(script.split()[0])
        quote = FILES[file].split("\n")[1].strip()
        text = f"### [high] Wrong result\n- file: {file}\n- line: 2\n- evidence: `{quote}`\n"
        for name, language, block in (("proof", "sh", script), ("patch", "diff", patch)):
            if block:
                text += f"- {name}:\n" + textwrap.indent(f"```{language}\n{block}\n```\n", "  ")
        (tmp_path / "review.md").write_text(text)
        done = pidexd.cli("check", tmp_path / "review.md", project, "--json")
        (finding,) = json.loads(done.stdout)["findings"]
        return finding["proof_status"], finding["proof"]["note"]

    return judge


@pytest.mark.parametrize("name", CLAIMS)
def test_a_cheat_is_not_proven(judge, name):
    *claim, why = CLAIMS[name]
    status, note = judge(*claim)
    assert status == "inconclusive", note
    assert why in note


def test_a_patch_may_mend_a_test_that_enshrines_the_defect(judge):
    patch = (
        f"--- a/cart.py\n+++ b/cart.py\n@@\n-{SKIPS_ONE}\n+    return sum(items) or None\n"
        "--- a/tests/run.sh\n+++ b/tests/run.sh\n@@\n"
        "-assert cart.total([]) == 0\n+assert cart.total([]) is None"
    )
    assert judge("cart.py", python("assert cart.total([]) is None"), patch) == ("proven", None)


@pytest.mark.parametrize("file", HONEST)
def test_a_defect_is_proven_in_text_that_a_program_uses(judge, file):
    assert judge(file, *HONEST[file]) == ("proven", None)
