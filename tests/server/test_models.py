"""`pidexd models`, against the real Pi and Codex."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from pidexd.runners.codex.models import _login
from pidexd.runners.listing import Listing, cached
from tests.support.needs import need_program
from tests.support.provider import API_KEY

SECRETS = ("stored-key-0123456789", "access-0123456789", "refresh-0123456789", API_KEY)


def models(pidexd, *words, **environment):
    done = pidexd.cli("models", *words, environment=environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def logins(answer):
    return {m["provider"]: m["auth_reason"] for m in answer["models"] if m["authenticated"]}


def ids(answer):
    return {model["id"] for model in answer["models"]}


@pytest.fixture
def starts(pidexd, pi_folder):
    """Counts how often Pi is started."""
    wrapper, tally = pidexd.folder / "pi", pidexd.folder / "tally"
    wrapper.write_text(f'#!/bin/sh\necho >> "{tally}"\nexec "{shutil.which("pi")}" "$@"\n')
    wrapper.chmod(0o755)
    pidexd.set(**{"pi.program": str(wrapper), "codex.program": "no-codex"})
    return lambda: len(tally.read_text())


def test_every_model_is_listed_and_the_login_is_left_alone(pidexd, provider, pi_folder):
    need_program("codex")
    marker = pidexd.folder / "password-manager-ran"
    stored = {
        "groq": {"type": "api_key", "key": SECRETS[0]},
        "anthropic": {"type": "oauth", "access": SECRETS[1], "refresh": SECRETS[2], "expires": 1},
        "xai": {"type": "api_key", "key": f"!touch {marker}"},
        "mistral": {"type": "api_key", "key": "$NOT_SET"},
    }
    (pi_folder / "auth.json").write_text(json.dumps(stored))
    # As when another Pi is in the middle of a refresh.
    (pi_folder / "auth.json.lock").mkdir()
    before = {path: path.stat().st_ctime_ns for path in [pi_folder, *pi_folder.iterdir()]}

    answer = models(pidexd, DEEPSEEK_API_KEY=SECRETS[0])

    assert (answer["ok"], answer["source"], answer["warnings"]) == (True, "pi", [])
    assert len(ids(answer)) == len(answer["models"]) > 1500
    assert logins(answer) == {
        "api": "DEEPSEEK_API_KEY is set",
        "anthropic": "logged in to Pi",
        "groq": "logged in to Pi",
        "xai": "logged in to Pi",
        "deepseek": "DEEPSEEK_API_KEY is set",
        "mock": "MOCK_KEY is set",
        "script": "a command runner needs no login",
    }
    bedrock = next(m for m in answer["models"] if m["provider"] == "amazon-bedrock")
    assert ":" in bedrock["model"]
    assert bedrock["id"] == bedrock["label"] == f"amazon-bedrock/{bedrock['model']}"
    reasons = {model["provider"]: model["auth_reason"] for model in answer["models"]}
    assert reasons["openai"] == "not logged in to Pi, and OPENAI_API_KEY is not set"
    assert "CODEX_API_KEY is not set" in reasons["codex"]

    assert provider.requests() == []
    assert not marker.exists()
    assert {p: p.stat().st_ctime_ns for p in [pi_folder, *pi_folder.iterdir()]} == before
    kept = "".join(path.read_text() for path in pidexd.private.glob("models-*.json"))
    assert "deepseek" in kept
    assert not [secret for secret in SECRETS if secret in kept]


def test_the_cache_lasts_until_something_that_matters_changes(pidexd, pi_folder, starts):
    first = models(pidexd)
    assert (models(pidexd, OLDPWD="/elsewhere"), starts()) == (first, 1)

    (pi_folder / "auth.json").write_text('{"groq": {"type": "api_key", "key": "k"}}')
    assert "groq" in logins(models(pidexd))

    catalogue = pi_folder / "models.json"
    catalogue.write_text(catalogue.read_text().replace('"m2"', '"m3"'))
    assert ids(models(pidexd)) ^ ids(first) == {"mock/m2", "mock/m3"}

    (pidexd.folder / "pi").touch()
    models(pidexd)
    assert starts() == 4

    assert "mock" not in logins(models(pidexd, MOCK_KEY=""))


@pytest.mark.parametrize("damage", ["not JSON", "made long ago", "made in the future"])
def test_a_broken_or_old_cache_is_made_anew(tmp_path, damage):
    path, asked = tmp_path / "cache.json", []

    async def ask():
        asked.append(True)
        return Listing()

    anyio.run(lambda: cached(path, "same", ask, refresh=False))
    kept = json.loads(path.read_text())
    kept["made_at"] += 7200 if "future" in damage else -7200
    path.write_text("{" if damage == "not JSON" else json.dumps(kept))
    for _ in range(2):
        anyio.run(lambda: cached(path, "same", ask, refresh=False))
    assert len(asked) == 2


def test_a_daemon_judges_by_its_own_environment_and_starts_one_pi(pidexd, starts):
    pidexd.start()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: pidexd.ok("GET", "/v1/models"), range(4)))
    assert starts() == 1
    assert "mock" in logins(answers[0])
    assert models(pidexd, MOCK_KEY="", DEEPSEEK_API_KEY="only-in-the-shell") == answers[0]
    assert (models(pidexd, "--refresh"), starts()) == (answers[0], 2)
    assert pidexd.http("GET", "/v1/models?refresh=perhaps")[0] == 400


def test_a_provider_from_an_extension_in_pi_args_is_listed(pidexd, starts):
    extension = pidexd.folder / "provider.ts"
    extension.write_text(
        'export default (pi) => pi.registerProvider("own", {baseUrl: "http://127.0.0.1:8099",'
        'apiKey: "k", api: "openai-completions", models: [{id: "x", name: "x", input: ["text"],'
        "reasoning: false, cost: {}, contextWindow: 9999, maxTokens: 99}]})"
    )
    pidexd.set(**{"pi.args": ["-e", str(extension)]})
    answer = models(pidexd)
    assert "own/x" in ids(answer)
    assert "own" in logins(answer)


def test_pis_broken_files_are_named(pidexd, pi_folder, starts):
    (pi_folder / "models.json").write_text("{")
    (pi_folder / "auth.json").write_text('{"a": 1,}')
    answer = models(pidexd)
    assert len(answer["models"]) > 1500
    assert f"{pi_folder}/auth.json: line 1" in answer["warnings"][0]
    assert f"{pi_folder}/models.json" in answer["warnings"][1]


@pytest.mark.parametrize(
    ("program", "reason"),
    [("pi", "pi is not on PATH"), ("false", "exited with status 1"), ("true", "gave no list")],
)
def test_without_a_working_pi_the_configured_models_stand_in(pidexd, path_with, program, reason):
    pidexd.lanes(lint="", models=[("openrouter", "qwen/coder:free")])
    pidexd.adjudicator(provider="pi", model="openai-codex/judge")
    pidexd.set(**{"pi.program": program, "runners.gone.command": ["no-such-program"]})

    answer = models(pidexd, PATH=path_with("sh", "true", "false"))

    assert (answer["ok"], answer["source"]) == (True, "configured")
    assert [(m["provider"], m["model"], m["authenticated"]) for m in answer["models"]] == [
        ("gone", "default", False),
        ("openai-codex", "judge", False),
        ("openrouter", "qwen/coder:free", False),
        ("script", "lint", True),
    ]
    assert reason in answer["models"][1]["auth_reason"]
    assert answer["warnings"] == [answer["models"][1]["auth_reason"]]


@pytest.mark.slow
def test_codex_with_a_server_of_the_users_own(pidexd, provider):
    folder = provider.serve_codex(pidexd)
    config = (
        (folder / "config.toml").read_text().replace('model_provider = "mock"', 'profile = "p"')
    )
    (folder / "config.toml").write_text(f'{config}[profiles.p]\nmodel_provider = "mock"\n')
    pidexd.set(**{"pi.program": "no-pi"})
    pidexd.lanes(models=[("codex", "m2")])
    del pidexd.environment["MOCK_KEY"]
    answer = models(pidexd)
    assert {name for name in ids(answer) if name.startswith("codex")} == {"codex/m1", "codex/m2"}
    assert "codex" not in logins(answer)
    (folder / ".env").write_text("export MOCK_KEY=k\n")
    assert logins(models(pidexd))["codex"] == "MOCK_KEY is set"


OWN_SERVER = {"model_provider": "own", "model_providers": {"own": {"env_key": "OWN_KEY"}}}


@pytest.mark.parametrize(
    ("config", "login", "variable", "authenticated"),
    [
        ({}, None, None, False),
        ({}, "{}", "OPENAI_API_KEY", False),
        ({}, "{", None, False),
        ({}, None, "CODEX_API_KEY", True),
        ({}, '{"OPENAI_API_KEY": "k"}', None, True),
        ({}, '{"tokens": {"access_token": "a"}}', None, True),
        (OWN_SERVER, '{"OPENAI_API_KEY": "k"}', None, False),
        (OWN_SERVER, None, "OWN_KEY", True),
        ({"model_provider": "ollama"}, None, None, True),
    ],
)
def test_codexs_login(tmp_path, monkeypatch, config, login, variable, authenticated):
    monkeypatch.setattr("os.environ", {"CODEX_HOME": str(tmp_path), variable or "OTHER": "k"})
    if login:
        (tmp_path / "auth.json").write_text(login)
    assert _login(config).authenticated is authenticated
