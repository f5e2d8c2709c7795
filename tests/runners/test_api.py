"""The built-in reviewer: its providers, its keys, its turns and its tools."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pidexd.core.clock import parse_timestamp
from pidexd.findings.answer.reading import read_answer
from pidexd.runners.api.endpoints import endpoints
from pidexd.runners.api.review import Review, as_text
from pidexd.runners.api.tools import RefusedError, ReviewerTools
from pidexd.runners.output import CUT_AT_LIMIT
from tests.runners.agents import AGENTS, answer
from tests.support.project import BUGGY_LINE
from tests.support.provider import ADDRESS, BASE_URL
from tests.support.waiting import until

# Each test starts the built-in reviewer, which takes as long as an agent program.
pytestmark = pytest.mark.slow

HOSTS = {
    "openai": "api.openai.com",
    "anthropic": "api.anthropic.com",
    "google": "generativelanguage.googleapis.com",
    "openrouter": "openrouter.ai",
    "deepseek": "api.deepseek.com",
}
GIVES = {
    "tool": "give_review",
    "args": {"findings": [], "notes": "Read.", "verdict": "APPROVED", "reason": "It is sound."},
}


def test_each_provider_gets_its_own_key_and_no_other(pidexd, project, provider):
    provider.stand_in_for(pidexd, *HOSTS.values())
    keys = {name: f"the-key-of-{name}" for name in HOSTS}
    pidexd.environment |= {f"{name.upper()}_API_KEY": key for name, key in keys.items()}
    pidexd.environment |= {
        "OLLAMA_HOST": ADDRESS.removeprefix("http://"),
        "OPENAI_ORG_ID": "the-org",
    }
    pidexd.set(**{"api.providers.local.base_url": BASE_URL})
    provider.script(**{"*": [{"tool": "list_files", "args": {}}, answer()]})
    names = [*HOSTS, "ollama", "local"]

    run = pidexd.start().review(project, lanes=[f"api/{name}/maker/{name}" for name in names])

    assert {lane["status"] for lane in run["lanes"]} == {"success"}, run["lanes"]
    for name in names:
        first, second = provider.requests(f"maker/{name}")
        assert first["host"] == HOSTS.get(name, ADDRESS.removeprefix("http://"))
        assert (first["authorization"] or "").removeprefix("Bearer ") == keys.get(name, "")
        assert json.dumps(first).count("the-key-of") == (2 if name in keys else 0)
        assert "the-org" not in json.dumps(first)
        assert ("context-compression" in json.dumps(first)) == (name == "openrouter")
        assert "README.md" in json.dumps(second["body"])


def test_a_review_given_as_a_tool_call_is_whole_on_every_route_unless_it_was_cut(
    pidexd, project, provider
):
    provider.stand_in_for(pidexd, *HOSTS.values())
    pidexd.environment |= {f"{name.upper()}_API_KEY": f"the-key-of-{name}" for name in HOSTS}
    provider.script(whole=[GIVES], cut=[GIVES | {"cut": "limit"}])
    routes = ("openai", "anthropic", "google", "deepseek")
    lanes = [f"api/{name}/{model}" for model in ("whole", "cut") for name in routes]

    run = pidexd.start().review(project, lanes=lanes)

    for lane in run["lanes"][:4]:
        assert (lane["status"], lane["form"], lane["notes"]) == ("success", "asked", "Read."), lane
    for lane in run["lanes"][4:]:
        assert (lane["status"], lane["message"]) == ("failed", CUT_AT_LIMIT.failure), lane
    assert "by calling `give_review`" in json.dumps(provider.requests("whole")[0])


def test_its_fields_are_read_back_as_they_were_given():
    code = 'text = """\n```\n### [high] No finding\n\n\tindented\n```\n"""'
    finding = {"severity": "low", "title": "Two\nlines", "file": "a.py", "line": 3}
    finding |= {"risk": "One.\n- fix: Two.", "fix": "Mend it.", "evidence": code}
    finding |= {"proof": f"python3 <<END\n{code}\nEND", "patch": " ```\n-old\n+new"}
    review = Review(
        findings=[finding],
        answers=[{"id": "0c44e1b2d9aa", "answer": "withdrawn", "reason": "It is\nchecked."}],
        notes="## Summary\n### [high] Only a suspicion",
        verdict="APPROVED_WITH_COMMENTS",
        reason="Fine.\nverdict: REJECTED",
    )

    reading = read_answer(as_text(review))

    (claim,) = reading.claims
    assert (reading.form, reading.rejects) == ("asked", False)
    assert (claim.title, claim.file, claim.line, claim.fix) == ("Two lines", "a.py", 3, "Mend it.")
    assert claim.reported_proof.script.strip() == finding["proof"]
    assert claim.reported_proof.patch.rstrip() == finding["patch"]
    assert reading.answers["0c44e1b2d9aa"].reason == "It is checked."
    assert "Only a suspicion" in reading.notes


def test_its_process_holds_no_other_key(pidexd, project, provider):
    agent = AGENTS["api"].serve(provider, pidexd)
    pidexd.environment |= {"OPENAI_API_KEY": "another-key", "DATABASE_URL": "another-secret"}
    provider.script(m1=[{"hang": True}])

    run = pidexd.start().submit(project, lanes=agent.lanes("m1"))
    until(provider.requests, "the request")

    ours, parents = [], [pidexd.process.pid]
    while parents:
        for listed in Path(f"/proc/{parents.pop()}/task").glob("*/children"):
            children = listed.read_text().split()
            ours += [Path(f"/proc/{pid}/environ").read_bytes() for pid in children]
            parents += children
    assert any(b"MOCK_PASS=" in text for text in ours)
    assert not any(b"another-" in text for text in ours)
    pidexd.ok("POST", f"/v1/runs/{run['run_id']}/cancel")


def test_a_lane_that_cannot_work_says_why(pidexd, project, provider):
    agent = AGENTS["api"].serve(provider, pidexd)
    pidexd.set(**{"api.max_turns": 3})
    provider.script(m1=[{"tool": "read_file", "args": {"path": "../outside"}}])

    lanes = [*agent.lanes("m1"), "api/nobody/m1", "api/m1", "api/openai/m1"]
    looping, unknown, unnamed, keyless = pidexd.start().review(project, lanes=lanes)["lanes"]

    assert "within 3 turns" in looping["message"]
    _, second, third = (json.dumps(request["body"]) for request in provider.requests())
    assert "lies outside the project" in second
    assert ("is your last" in second, "is your last" in third) == (False, True)
    assert "[api.providers.nobody]" in unknown["message"]
    assert "like api/openai/" in unnamed["message"]
    assert keyless["warning_type"] == "auth-failed"
    assert "OPENAI_API_KEY is not set" in keyless["message"]


def test_retry_after_sets_the_cooldown(pidexd, project, provider):
    agent = AGENTS["api"].serve(provider, pidexd)
    provider.script(m1=[{"status": 429, "error": "No.", "headers": {"Retry-After": "7200"}}])

    [lane] = pidexd.start().review(project, lanes=agent.lanes("m1"))["lanes"]

    end = parse_timestamp(pidexd.status()["lanes"][lane["lane_id"]]["cooldown_until"])
    assert 6900 < end - time.time() <= 7201


def test_one_outage_is_tried_again_on_every_route(pidexd, project, provider):
    names = ["openai", "anthropic", "google"]
    provider.stand_in_for(pidexd, *HOSTS.values())
    pidexd.environment |= {f"{name.upper()}_API_KEY": "a-made-up-key" for name in names}
    provider.script(**{"*": [answer() | {"first": {"status": 503, "error": "Overloaded."}}]})

    run = pidexd.start().review(project, lanes=[f"api/{name}/{name}" for name in names])

    assert [lane["status"] for lane in run["lanes"]] == ["success"] * 3
    assert [len(provider.requests(name)) for name in names] == [2] * 3


def test_a_gateway_serves_openais_newer_models_on_the_route_that_it_has(pidexd, project, provider):
    pidexd.prefix = provider.prefix
    pidexd.environment |= {"OPENAI_BASE_URL": BASE_URL, "OPENAI_API_KEY": "a-made-up-key"}
    routes = {"gpt-5.6-sol": "/responses", "gpt-5.6-terra": "/completions", "gpt-5.6": "/neither"}
    provider.script(**{model: [answer() | {"routes": [routes[model]]}] for model in routes})

    lanes = pidexd.start().review(project, lanes=[f"api/openai/{m}" for m in routes])["lanes"]

    assert [lane["status"] for lane in lanes] == ["success", "success", "failed"]
    assert "no such route" in lanes[2]["message"]
    assert "Traceback" not in lanes[2]["message"]


def test_a_conversation_that_ollama_cut_is_no_review(pidexd, project, provider):
    agent = AGENTS["api"].serve(provider, pidexd)
    project.write(".gitignore", "long\n")
    project.write("long", ("x " * 450 + "\n") * 40)
    read = {"tool": "read_file", "args": {"path": "long"}}
    # With the last, the prompt fits at first, and is dropped once the file has been read.
    for model, context in {"roomy": 64_000, "small": 100, "outgrown": 18_200}.items():
        provider.script(**{model: [step | {"ollama": context} for step in (read, GIVES)]})

    run = pidexd.start().review(project, lanes=agent.lanes("roomy", "small", "outgrown"))

    roomy, *cut = run["lanes"]
    assert roomy["status"] == "success"
    for lane in cut:
        assert (lane["status"], lane["warning_type"]) == ("failed", "tooling-error")
        assert "OLLAMA_CONTEXT_LENGTH" in lane["message"]
    assert [len(provider.requests(model)) for model in ("small", "outgrown")] == [2, 4]


def test_a_socks_proxy_that_is_not_needed_does_no_harm(pidexd, project, provider):
    agent = AGENTS["api"].serve(provider, pidexd)
    pidexd.environment |= {"ALL_PROXY": "socks://127.0.0.1:1/", "NO_PROXY": "127.0.0.1"}
    provider.script(m1=[answer()])

    [lane] = pidexd.start().review(project, lanes=agent.lanes("m1"))["lanes"]

    assert lane["status"] == "success", lane["message"]


def test_the_daemon_never_imports_it():
    script = "import sys, pidexd.server.serve; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "pidexd.runners.api.runner" in loaded
    assert not loaded & {"pydantic_ai", "openai", "anthropic", "pidexd.runners.api.reviewer"}


@pytest.mark.parametrize(
    ("host", "address"),
    [
        (None, "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        ("box:9000", "http://box:9000/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        (" https://box/v1/ ", "https://box/v1"),
    ],
)
def test_ollamas_address(monkeypatch, host, address):
    monkeypatch.setattr("os.environ", {"OLLAMA_HOST": host} if host else {})
    assert endpoints("{}")["ollama"][:2] == (address, None)


def test_a_table_with_a_big_providers_name_does_not_get_that_providers_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    tables = {"openai": {"base_url": "http://gateway/v1", "key_env": None}}
    assert endpoints(json.dumps(tables))["openai"][:2] == ("http://gateway/v1", None)


@pytest.fixture
def tools(project, tmp_path):
    (tmp_path / "outside").write_text("secret")
    (tmp_path / "plan.md").write_text("The plan")
    (project.path / "link").symlink_to(tmp_path / "outside")
    project.write("app/.env", "secret")
    return ReviewerTools(project.path, [str(tmp_path / "plan.md")])


def test_the_tools_show_the_project_and_its_inputs(tools, project):
    project.write("é new.py", "cur = 1\n")
    assert tools.read_file("app/db.py", 2) == f"2\t    {BUGGY_LINE}"
    assert tools.read_file("../plan.md") == "1\tThe plan"
    assert "app/" in tools.list_files().split("\n")
    assert tools.search(r"cur\.ex|cur =").split("\n") == [
        f"app/db.py:2:    {BUGGY_LINE}",
        "é new.py:1:cur = 1",
    ]
    assert tools.search("secret") == "[nothing]"
    assert f"+    {BUGGY_LINE}" in tools.show_diff()
    assert "new file: é new.py" in tools.show_diff()


def test_the_editing_tools_change_one_place_and_keep_line_ends(tools, project):
    file = project.path / "new/a.py"
    tools.write_file("new/a.py", "a = 1\r\nb = 1\r\n")
    for vague in ("= 1", "c = 1", ""):
        with pytest.raises(RefusedError, match="must stand there once"):
            tools.edit_file("new/a.py", vague, "x")
    tools.edit_file("new/a.py", "1\nb", "2\nc")
    assert file.read_bytes() == b"a = 2\r\nc = 1\r\n"
    tools.delete_file("new/a.py")
    assert not file.exists()


@pytest.mark.parametrize("path", ["../plan.md", "link", "app/.env", ".git/HEAD", "agents.output/a"])
def test_the_editing_tools_refuse_all_else(tools, path):
    for call in (tools.delete_file, lambda path: tools.write_file(path, "")):
        with pytest.raises(RefusedError):
            call(path)


@pytest.mark.parametrize("path", ["../outside", "/etc/passwd", "link", "app/.env", ".git/config"])
def test_the_tools_refuse_all_else(tools, path):
    for call in (tools.read_file, tools.list_files, lambda path: tools.search(".", path)):
        with pytest.raises(RefusedError):
            call(path)


def test_a_revision_cannot_be_an_option(tools):
    with pytest.raises(RefusedError):
        tools.show_diff("--output=written")


@pytest.mark.parametrize("width", [10, 5000])
def test_a_large_file_comes_in_bounded_pages(tools, project, width):
    project.write("large", ("x" * width + "\n") * 1000)
    *lines, last = tools.read_file("large").split("\n")
    assert len("".join(lines)) < 42_000
    assert last == f"[1,000 lines in all; go on with start_line={len(lines) + 1}]"
