"""Keys in the programs' own files are redacted, and a changed one ends a cooldown."""

import json
import os

import pytest

from pidexd.core.hosts import is_allowed, split_address
from pidexd.core.redact import redact
from pidexd.records.job import LaneJob
from pidexd.runners.output import retry_time
from pidexd.runners.registry import RUNNERS

PI_MODELS, OPENCODE = ".pi/agent/models.json", ".config/opencode/opencode.jsonc"
CODEX_SERVER = 'model_provider = "p"\n[model_providers.p]\n'
STORES = [
    ("pi", PI_MODELS, '{\n// Mine.\n"providers": {"p": {"apiKey": "KEY",},},\n}'),
    ("pi", PI_MODELS, '\ufeff{"providers": {"p": {"models": [{"headers": {"x-a": "KEY"}}]}}}'),
    ("codex", ".codex/config.toml", CODEX_SERVER + 'http_headers = {Authorization = "Bearer KEY"}'),
    ("codex", ".codex/config.toml", CODEX_SERVER + 'query_params = {api-key = "KEY"}'),
    ("claude-code", ".claude/settings.json", '{"env": {"ANTHROPIC_AUTH_TOKEN": "KEY"}}'),
    ("claude-code", ".claude/settings.json", '{"env": {"ANTHROPIC_CUSTOM_HEADERS": "X-A: KEY"}}'),
    ("claude-code", ".claude.json", '{"primaryApiKey": "KEY"}'),
    ("claude-code", ".claude/.credentials.json", '{"claudeAiOauth": {"accessToken": "KEY"}}'),
    (
        "opencode-cli",
        OPENCODE,
        '/* a */ {"provider": {"p": {"options": {"headers": {"a": "KEY"}}}}}',
    ),
    ("opencode-cli", ".local/share/opencode/auth.json", '{"p": {"type": "api", "key": "KEY"}}'),
    ("gemini-cli", ".gemini/.env", "# Mine.\r\nexport GEMINI_API_KEY='KEY'\r\n"),
    ("gemini-cli", ".gemini/oauth_creds.json", '{"refresh_token": "KEY"}'),
]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path / "home"), "PATH": ""})
    monkeypatch.setattr("pidexd.core.redact._known", ())

    def write(name, text):
        path = tmp_path / "home" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    return write


def job(runner, **fields):
    return LaneJob.model_construct(command=[runner], model="p/m", timeout_seconds=60, **fields)


@pytest.mark.parametrize(("runner", "name", "text"), STORES)
def test_a_stored_key_is_redacted_and_its_change_is_seen(home, tmp_path, runner, name, text):
    home(name, text.replace('KEY"', 'plainwords"').replace("'KEY'", "'plainwords'"))
    assert "plainwords" in redact("refused plainwords")

    RUNNERS[runner].make_home(tmp_path / "lane", job(runner))

    assert redact("refused plainwords") == "refused [redacted]"
    before = RUNNERS[runner].login_digest("p/m", [runner])
    home(name, text)
    assert RUNNERS[runner].login_digest("p/m", [runner]) != before


TWO_PROVIDERS = {
    "pi": {
        PI_MODELS: {"providers": {n: {"baseUrl": f"https://{n}.example/v1"} for n in "pq"}},
        ".pi/agent/auth.json": {n: {"type": "api_key", "key": f"key-of-{n}"} for n in "pq"},
    },
    "opencode-cli": {
        OPENCODE: {"provider": {n: {"options": {"baseURL": f"https://{n}.example"}} for n in "pq"}},
        ".local/share/opencode/auth.json": {n: {"type": "api", "key": f"key-of-{n}"} for n in "pq"},
    },
}


@pytest.mark.parametrize("runner", TWO_PROVIDERS)
def test_an_isolated_lanes_home_has_one_provider(home, tmp_path, runner):
    for name, document in TWO_PROVIDERS[runner].items():
        home(name, json.dumps(document))

    made = RUNNERS[runner].make_home(tmp_path / "lane", job(runner, isolated=True))

    files = "".join(path.read_text() for path in (tmp_path / "lane").rglob("*") if path.is_file())
    assert (made.hosts, made.variables) == (("p.example:443",), ())
    assert "key-of-p" in files
    assert "key-of-q" not in files
    assert "q.example" not in files


def test_retry_after(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 100.0)
    headers = ["20", 1.5, "Thu, 01 Jan 1970 00:10:00 GMT", None, "soon", "-1", "nan"]
    assert list(map(retry_time, headers)) == [120, 101.5, 600, None, None, None, None]


def test_opencodes_config_may_be_in_its_variable(home, tmp_path):
    inline = {"model": "p/m", "provider": {"p": {"options": {"baseURL": "http://{env:BOX}:81"}}}}
    os.environ.update(OPENCODE_CONFIG_CONTENT=json.dumps(inline), BOX="box")
    runner = RUNNERS["opencode-cli"]
    assert runner.make_home(tmp_path / "lane", job("opencode")).hosts == ("box:81",)
    assert runner.list_models([]).proposals == ["opencode-cli/p/m"]


PI_LOGINS = ".pi/agent/auth.json"
COPILOT = {"type": "oauth", "access": "tid=1;proxy-ep=proxy.copilot.example;exp=2"}


@pytest.mark.parametrize(
    ("runner", "model", "stored", "variables", "host"),
    [
        ("pi", "github-copilot/m", COPILOT, {}, "api.business.githubcopilot.com"),
        ("pi", "github-copilot/m", COPILOT, {}, "api.copilot.example"),
        (
            "pi",
            "github-copilot/m",
            COPILOT | {"enterpriseUrl": "ghe.example"},
            {},
            "api.ghe.example",
        ),
        ("pi", "anthropic/m", {"type": "oauth"}, {}, "platform.claude.com"),
        ("pi", "openai-codex/m", {"type": "oauth"}, {}, "auth.openai.com"),
        ("opencode-cli", "togetherai/m", {}, {}, "api.together.xyz"),
        ("claude-code", "opus", {}, {"ANTHROPIC_BASE_URL": "https://llm.example"}, "llm.example"),
        (
            "gemini-cli",
            "pro",
            {},
            {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_CLOUD_LOCATION": "eu"},
            "aiplatform.eu.rep.googleapis.com",
        ),
    ],
)
def test_a_lane_may_reach_the_hosts_that_its_program_calls(
    home, tmp_path, runner, model, stored, variables, host
):
    home(PI_LOGINS, json.dumps({model.partition("/")[0]: stored}))
    os.environ.update(variables)

    isolated = job(runner, isolated=True).model_copy(update={"model": model})
    hosts = RUNNERS[runner].make_home(tmp_path / "lane", isolated).hosts

    assert is_allowed(host, 443, [split_address(address) for address in hosts])
