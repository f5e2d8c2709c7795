"""`pidexd mcp` over stdio, with the SDK's client and with real agent programs."""

import itertools
import json
import signal
import subprocess
from concurrent.futures import Future
from types import SimpleNamespace
from unittest.mock import AsyncMock

import anyio.to_thread
import pytest
from mcp import Client, MCPError, StdioServerParameters

from pidexd.batch.validation import validate
from pidexd.cli.mcp import tools
from pidexd.records.run import Run
from tests.batch.plans import DONE, agents, change, plan, statuses, task
from tests.support.installation import PIDEXD, writes
from tests.support.needs import need_program
from tests.support.project import FINDING, routing
from tests.support.waiting import until

VALIDATORS = ["run_parallel_batch_validate", "vgxness_run_parallel_batch_validate"]


def connect(pidexd, project, **options):
    server = StdioServerParameters(
        command=PIDEXD[0], args=[*PIDEXD[1:], "mcp"], env=pidexd.environment, cwd=str(project)
    )
    return Client(server, **options)


async def call(client, name, arguments=None, **options):
    result = await client.call_tool(name, arguments, **options)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def refusal(client, name, arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error
    return result.content[0].text


async def test_validating_answers_any_shape_and_changes_nothing(pidexd, project):
    files = sorted(pidexd.folder.rglob("*"))
    documents = [plan(task("a")), plan(change("a", ".", "..")), {}, {"tasks": 7, "x": [None]}]

    async with connect(pidexd, project) as client:
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
        for name, document in itertools.product(VALIDATORS, documents):
            answer = await call(client, name, document)
            assert answer["validation"] == validate(document, str(project))
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("approve")

    assert (answer["kind"], answer["version"]) == ("parallel-agent-batch-validation", 1)
    assert answer["launchGuidance"]["mcpExecutesSubagents"] is False
    assert [flag for flag, on in answer["safety"].items() if on] == ["readOnly", "validatesOnly"]
    assert sorted(pidexd.folder.rglob("*")) == files
    writers = [name for name, hint in hints.items() if not hint.read_only_hint]
    assert writers == ["run_parallel_batch", "start_review", "start_fix", "cancel_run"]


@pytest.mark.parametrize(("daemon", "mode"), [(True, "legacy"), (False, "auto")])
async def test_an_agent_runs_a_batch_and_a_review(pidexd, project, daemon, mode):
    agents(pidexd, slow=pidexd.held_until("go") + DONE, risky=DONE)
    pidexd.lanes(finder=writes(f"{FINDING}\n{routing('REJECTED')}"))
    if daemon:
        await anyio.to_thread.run_sync(pidexd.start)
    document = plan(task("slow"), task("risky", riskTier="risky", requiresPreflight=True))
    heard = []

    async def listen(progress, total, message):
        heard.append((progress, total, message))
        if "slow running" in message:
            pidexd.release("go")

    async with connect(pidexd, project, mode=mode) as client:
        approving = await refusal(client, "run_parallel_batch", {**document, "approve": ["risky"]})
        named = {"run_id": (await call(client, "run_parallel_batch", document))["run_id"]}
        early = await call(client, "wait_for_run", {**named, "timeout_seconds": 0.3})
        batch = await call(client, "wait_for_run", named, progress_callback=listen)
        assert await call(client, "get_run", named) == batch

        request = {"project": str(project), "trigger": "after-implementation"}
        started = await call(client, "start_review", request)
        review = await call(client, "wait_for_run", {"run_id": started["run_id"]})
        status = await call(client, "lane_status")

        fixing = {"run_id": review["run_id"], "lane": pidexd.script("idle", "true"), "rounds": 1}
        started = await call(client, "start_fix", fixing)
        fix = await call(client, "wait_for_run", {"run_id": started["run_id"]})
        assert fix["fixing"]["open"] == [review["findings"][0]["fingerprint"]]

        assert "run-not-found" in await refusal(client, "get_run", {"run_id": "nothing"})
        assert "run_id" in await refusal(client, "wait_for_run", {})
        assert "trigger" in await refusal(client, "start_review", {"project": str(project)})

    assert "approve is not a known field" in approving
    assert early["gate"] is None
    assert statuses(batch) == {"slow": "success", "risky": "skipped"}
    assert "Seen at README.md:1." in project.read(batch["merge_artifact"])
    assert len(heard) > 1 and all(a[0] < b[0] for a, b in itertools.pairwise(heard))
    assert heard[-1] == (3, 3, "needs-correction: slow success, risky skipped")
    assert (review["gate"], review["findings"][0]["line"]) == ("needs-correction", 2)
    assert status["agents"][0]["provider_models"][0]["last_status"] == "success"


async def test_the_tools_and_a_long_run_fit_a_clients_limits(pidexd, project):
    project.write("app/many.py", "".join(f"step_{n}(order)\n" for n in range(60)))
    card = "### [high] Defect {0} of its own\n- file: app/many.py\n- line: {1}\n"
    card += "- risk: {2}\n- evidence: `step_{0}(order)`\n\n"
    cards = "".join(card.format(n, n + 1, f"hazard{n} " * 80) for n in range(0, 60, 2))
    pidexd.lanes(finder=pidexd.held_until("go") + writes(cards + routing("REJECTED")))
    request = {"project": str(project), "trigger": "after-implementation"}

    async with connect(pidexd, project) as client:
        listing = (await client.list_tools()).model_dump(by_alias=True, exclude_none=True)
        started = await call(client, "start_review", request)
        named = {"run_id": started["run_id"]}
        pidexd.release("go")
        result = await client.call_tool("wait_for_run", named | {"timeout_seconds": 3600})
        whole = await call(client, "get_run", named | {"full": True})
        for_agent = await client.call_tool("get_run", named | {"format": "agent"})

    assert len(json.dumps(listing)) < 17_000
    assert "wait_for_run" in started["next"] and "next" not in whole
    text, report = result.content[0].text, for_agent.content[0].text
    assert text.startswith('{"gate":"needs-correction"') and len(text.encode()) < 20_000
    assert json.loads(text).keys() == {*whole, "shortened"}
    assert result.structured_content == whole and len(json.dumps(whole)) > 20_000
    assert "1. [high] Defect" in json.loads(report)["report"] and len(report.encode()) < 20_000


async def test_a_wait_ends_before_codex_gives_up_on_it(monkeypatch):
    queued = Run(project="/w", trigger="after-plan").model_dump()
    connection = SimpleNamespace(call=AsyncMock(return_value=queued), ending=lambda _: Future())
    assert tools._LONGEST_WAIT_SECONDS < 300
    monkeypatch.setattr(tools, "_LONGEST_WAIT_SECONDS", 0.1)

    asked = {"run_id": queued["run_id"], "timeout_seconds": 3600}
    result = await tools.wait_for_run(tools.ToolCall(asked, connection, AsyncMock()))

    assert result["state"] == "queued" and "wait_for_run" in result["next"]


async def test_a_daemons_run_outlives_the_session_and_can_be_cancelled(pidexd, project):
    agents(pidexd, a=pidexd.held_until("never"))
    await anyio.to_thread.run_sync(pidexd.start)
    async with connect(pidexd, project) as client:
        run = await call(client, "run_parallel_batch", plan(task("a")))
    pidexd.until_holding(run)

    async with connect(pidexd, project) as client:
        run = await call(client, "cancel_run", {"run_id": run["run_id"]})

    assert run["gate"] == "cancelled"


def start_by_hand(pidexd, project):
    """A server with no daemon, once its batch is running. Every line of stdout must be protocol."""
    agents(pidexd, a=pidexd.held_until("never"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    server = pidexd.spawn("mcp", cwd=project.path, **pipes)

    def send(method, params, **more):
        print(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}),
            file=server.stdin,
        )
        return json.loads(server.stdout.readline())["result"] if more else None

    client = {"name": "test", "version": "1"}
    send(
        "initialize",
        {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client},
        id=1,
    )
    send("notifications/initialized", {})
    started = send("tools/call", {"name": "run_parallel_batch", "arguments": plan(task("a"))}, id=2)
    run = started["structuredContent"]
    until(lambda: "holding" in pidexd.transcript(run, run["lanes"][0]))
    return server, run["run_id"]


@pytest.mark.parametrize("number", [None, signal.SIGTERM])
@pytest.mark.slow
def test_with_no_daemon_the_sessions_end_cancels_its_runs(pidexd, project, number):
    server, run_id = start_by_hand(pidexd, project)

    if number:
        server.send_signal(number)
        server.wait(60)

    assert server.communicate(timeout=60)[0] == ""
    assert pidexd.processes() == []
    assert json.loads(pidexd.cli("runs", run_id, "--json").stdout)["gate"] == "cancelled"


@pytest.mark.slow
async def test_waiting_for_a_killed_sessions_run_ends(pidexd, project):
    server, run_id = start_by_hand(pidexd, project)
    server.kill()
    server.communicate()

    async with connect(pidexd, project) as client:
        run = await call(client, "wait_for_run", {"run_id": run_id})

    assert (run["gate"], run["error"]) == ("blocked", "interrupted")


@pytest.mark.slow
def test_pi_connects_after_the_documented_line(pidexd, provider):
    need_program("pi")

    def pi(*words):
        command = [*provider.prefix, "pi", "mcp", *words]
        options = {"env": pidexd.environment, "cwd": pidexd.home, "stdin": subprocess.DEVNULL}
        return subprocess.check_output(command, text=True, **options)

    pi("add", "pidexd", "--", *PIDEXD, "mcp")

    assert "wait_for_run" in pi("list")
