"""Which files the page may read, and what becomes of their Markdown."""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pidexd.config.places import Places
from pidexd.core.errors import NotFoundError
from pidexd.records.run import Primary, Run
from pidexd.server.dashboard.artifacts import SHOWN_BYTES, read_artifact
from pidexd.server.dashboard.markdown import render
from tests.server.dashboard.port import Port
from tests.support.installation import writes
from tests.support.project import routing

MERGE = "agents.output/parallel-agents/merge.md"
HARMLESS = {"p", "blockquote", "ul", "ol", "li", "em", "strong", "s", "a", "pre", "code", "mark"}
HARMLESS |= {"table", "thead", "tbody", "tr", "th", "td", "hr", "br", "h3", "h4", "h5", "h6"}
PIECES = ["<script>", "<img src=x>", "[a](", "![a](", "javascript:", "http://a", "//a", ")", "<"]
PIECES += [">", "*", "~~", "`", "```", "\n", "\n\n", "# ", "- ", "3. ", "|a|\n|:-|\n", ' "t"', "a"]


def elements(nodes):
    for node in nodes:
        if not isinstance(node, str):
            yield node
            yield from elements(node[2:])


@pytest.mark.parametrize(
    ("text", "inside"),
    [
        ("**a** `<b>`", [["strong", {}, "a"], " ", ["code", {}, "<b>"]]),
        ("[a](https://example.invalid/)", [["a", {"href": "https://example.invalid/"}, "a"]]),
        ("[a](javascript:alert(1))", ["[a](javascript:alert(1))"]),
        ("[a](/v1/config)", ["a"]),
        ("[a](//example.invalid)", ["a"]),
        ("![a plot](https://example.invalid/a.png)", [["mark", {}, "Image not loaded: a plot"]]),
        ("a <b onclick=x>c", ["a ", "<b onclick=x>", "c"]),
        ("a<br>b", ["a", ["br", {}], "b"]),
    ],
)
def test_a_paragraph(text, inside):
    [[tag, _, *children]], _ = render(text)
    assert (tag, [child for child in children if child]) == ("p", inside)


def test_html_and_the_routing_block_are_shown_as_text():
    nodes, _ = render(f"<script>alert(1)</script>\n\n{routing()}")
    assert nodes == [["pre", {}, "<script>alert(1)</script>"], ["pre", {}, routing().strip()]]


@settings(deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_gives_only_harmless_elements(text):
    for tag, attributes, *_ in elements(render(text)[0]):
        assert tag in HARMLESS and attributes.keys() <= {"href", "start"}
        assert attributes.get("href", "http://").startswith("http://")


def test_depth_and_size_are_bounded():
    nodes, _ = render("*a **a " * 2000 + "b" + " a** a*" * 2000)
    assert len(list(elements(nodes))) < 40
    nodes, cut = render("a\n\n" * 15_000)
    assert cut and len(nodes) < 15_000


@pytest.fixture
def read(tmp_path, project):
    def read(path=MERGE, **fields):
        run = Run(project=str(project), trigger="after-plan", merge_artifact=MERGE, **fields)
        return read_artifact(run, path, Places(str(tmp_path / "root")))

    return read


def test_only_the_runs_own_files_are_read(project, read):
    other = project.write("agents.output/parallel-agents/other.md", "another run's")
    for path in (other, "README.md", f"{project}/README.md", "agents.output/../README.md"):
        with pytest.raises(NotFoundError, match="has no artifact"):
            read(path)
    outside = "agents.output/../README.md"
    with pytest.raises(NotFoundError, match="has no artifact"):
        read(outside, primary=Primary(state="ready", artifact=outside))
    assert read(other, primary=Primary(state="ready", artifact=other))["text"] == "another run's"


def test_no_link_is_followed_and_no_pipe_awaited(project, read):
    with pytest.raises(NotFoundError, match="no such file"):
        read()
    project.write("elsewhere/parallel-agents/merge.md", "private")
    (project.path / "agents.output").symlink_to("elsewhere")
    with pytest.raises(NotFoundError, match="in place of its folder"):
        read()

    (project.path / "agents.output").unlink()
    merge = project.path / MERGE
    merge.parent.mkdir(parents=True)
    merge.symlink_to(project.path / "README.md")
    with pytest.raises(NotFoundError, match="it is a link"):
        read()
    merge.unlink()
    os.mkfifo(merge)
    with pytest.raises(NotFoundError, match="it is a pipe"):
        read()


def test_a_file_is_decoded_redacted_and_cut(project, read):
    key = "sk-" + "A1b2" * 8
    project.write(MERGE, f"é \u202e{key}\r\n".encode("utf-16"))
    assert read()["text"] == "é sk-A…A1b2\n"

    project.write(MERGE, ("a" * 99 + "\n") * 10_000)
    shown = read()
    assert shown["truncated"] and len(shown["text"]) == SHOWN_BYTES // 100 * 100


def test_a_sandboxs_artifact_comes_from_its_archive(project, read, tmp_path):
    project.write(MERGE, "the host's")
    archived = tmp_path / "root/state/project-archives/shop" / MERGE
    archived.parent.mkdir(parents=True)
    archived.write_text("the sandbox's")
    assert read(project_mode="project-pipeline", project_id="shop")["text"] == "the sandbox's"


def test_the_route_serves_a_real_runs_artifacts(daemon, project):
    daemon.lanes(brief=writes(f"# Fine\nNO_FINDINGS\n{routing()}"))
    run, port = daemon.review(project, primary_artifact=project.primary()), Port(daemon)

    shown = json.loads(port.artifact(run, run["lanes"][0]["artifact"]).text)
    assert shown["nodes"][0] == ["h3", {}, "Fine"]
    for path in (run["merge_artifact"], run["primary"]["artifact"]):
        assert port.artifact(run, path).status == 200
    assert port.artifact(run, "README.md").error == "artifact-not-found"
    assert port.artifact({"run_id": "none"}, "README.md").error == "run-not-found"
