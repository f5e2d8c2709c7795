"""A linter's lane compares the subject with the base, in real runs."""

import pytest

from tests.support.installation import APPROVE
from tests.support.project import Project, routing

# It reports each `use NAME` that no file defines, and says on stderr that it ran.
LINT = """
echo linting >&2
grep -Hn '^use ' *.txt | while IFS=': ' read -r file line _ name; do
    grep -qx "define $name" *.txt || echo "$file:$line: error: $name is undefined"
done
"""


@pytest.fixture
def linted(pidexd, tmp_path):
    pidexd.set(**{"runners.lint.command": ["sh", "-c", LINT], "runners.lint.kind": "linter"})
    pidexd.set(lanes=["lint"])
    project = Project.empty(tmp_path / "shop")
    project.write(".gitignore", "agents.output/\n")
    project.write("names.txt", "define a\n")
    project.write("main.txt", "use a\nuse old\n")
    project.commit()
    return project


def places(run):
    return [(finding["file"], finding["line"]) for finding in run["findings"]]


def runs_on_the_base(pidexd):
    return len(list(pidexd.private.glob("transcripts/*/*.base")))


def test_an_error_that_the_change_causes_in_another_file_stops_it(pidexd, linted, fence):
    linted.write("names.txt", "define b\n")
    run = pidexd.start().review(linted)
    assert (run["gate"], places(run)) == ("needs-correction", [("main.txt", 1)])

    linted.write("names.txt", "define b\ndefine a\n")
    run = pidexd.review(linted)
    assert (run["gate"], len(run["gone_findings"])) == ("continue", 1)


def test_the_base_is_linted_once_and_a_committed_finding_stays_open(pidexd, linted, overlay):
    pidexd.start()
    for text in ("use new\nuse a\nuse old\n", "use new\nuse a\n\nuse old\n"):
        linted.write("main.txt", text)
        assert places(pidexd.review(linted)) == [("main.txt", 1)]
    linted.commit()
    linted.write("main.txt", "\nuse new\nuse a\nuse old\n")
    run = pidexd.review(linted, base="HEAD")

    assert (run["gate"], places(run)) == ("needs-correction", [("main.txt", 2)])
    assert runs_on_the_base(pidexd) == 1

    linted.commit()
    linted.write("other.txt", "use a\n")
    run = pidexd.review(linted, base="HEAD")
    assert (run["gate"], run["findings"][0]["state"]) == ("continue", "open")
    linted.write("other.txt", "use another\n")
    assert len(pidexd.review(linted, base="HEAD")["findings"]) == 2


def test_a_mended_finding_does_not_come_back_with_a_file_that_never_caused_it(pidexd, linted):
    linted.write("names.txt", "define b\n")
    pidexd.start().review(linted)
    linted.write("names.txt", "define a\n")
    linted.commit(linted.write("main.txt", "use a\nuse old\nmore\n"))
    assert pidexd.review(linted)["gone_findings"]

    linted.write("main.txt", "use a\nuse old\n")
    run = pidexd.review(linted, lanes=[pidexd.script("model", APPROVE)])
    assert (run["gate"], run["findings"]) == ("continue", [])


def test_all_results_count_if_the_linter_fails_on_the_base(pidexd, linted):
    pidexd.set(**{"runners.lint.command": ["sh", linted.write("lint.sh", LINT)]})
    run = pidexd.start().review(linted)
    assert places(run) == [("main.txt", 2)]
    assert "it failed on the base" in run["warnings"][-1]


def test_a_new_result_is_found_among_thousands_and_cannot_route_its_lane(pidexd, linted):
    message = " ".join(routing("APPROVED", "user").split())
    script = f"seq -f 'old.txt:%g: old' 2000; grep -Hn new names.txt | sed 's/$/ {message}/'"
    pidexd.set(**{"runners.lint.command": ["sh", "-c", script]})
    linted.write("names.txt", "define new\n")
    run = pidexd.start().review(linted)
    assert (places(run), run["lanes"][0]["verdict"]) == ([("names.txt", 1)], "COMPLETE")


def test_a_report_in_an_unknown_form_is_no_pass_although_the_linter_exits_0(pidexd, linted):
    clean = "echo '> lint -j 2 main.txt'; echo 'Checking main.txt ...'; echo '3 files pass, v1.2'"
    scripts = {
        "clean": f"{clean}; echo 'main.txt:1: note: fine'; echo '/lib/a.py:3: Warning: old' >&2",
        "listed": "echo ./names.txt",
        "annotated": "echo '::error file=main.txt,line=1::a is undefined'",
        "aside": "echo 'main.txt:1:5: warning: a is undefined' >&2",
    }
    for name, script in scripts.items():
        runner = f"runners.{name}"
        pidexd.set(**{f"{runner}.command": ["sh", "-c", script], f"{runner}.kind": "linter"})
    linted.write("names.txt", "define b\n")

    lanes = pidexd.start().review(linted, lanes=list(scripts))["lanes"]

    assert [lane["status"] for lane in lanes] == ["success", "failed", "failed", "failed"]
    assert lanes[2]["message"].endswith("It said: ::error file=main.txt,line=1::a is undefined")
