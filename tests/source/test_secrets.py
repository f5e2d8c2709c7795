"""Untracked secrets stay out of the pin, the prompt and the lane's view."""

import json

import pytest

from pidexd.core.redact import redact_code
from pidexd.source.host import HostWorkspace
from pidexd.source.pin.secrets import secrets_among
from tests.support.installation import APPROVE
from tests.support.project import Project

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n-----END OPENSSH PRIVATE KEY-----\n"


async def test_secrets_are_known_by_name_or_by_content_and_code_is_none(project):
    secret = {".env": "", "app/.env.local": "", "deploy": KEY, "a/client_secret.json": "{}"}
    secret |= {".aws/config": "", "service.json": json.dumps({"private_key": KEY})}
    plain = {".env.example": "", "secrets.py": "", "id_rsa_tool.sh": "", "app/key.py": KEY}
    for path, text in (secret | plain).items():
        project.write(path, text)

    found = await secrets_among(HostWorkspace(str(project)), str(project), secret | plain)

    assert sorted(found) == sorted(secret)


def test_an_untracked_secret_is_omitted_and_is_no_gap(pidexd, project, overlay):
    project.write(".env.local", "PASSWORD=hunter2\n")
    project.write("deploy", KEY)
    pidexd.lanes(lane=f"grep -c hunter; grep -rl hunter .\n{APPROVE}")

    run = json.loads(pidexd.cli("review", project, "--json").stdout)

    assert (run["gate"], run["subject"]["stale"]) == ("continue", False)
    omitted = {item["path"]: item["reason"] for item in run["subject"]["omitted"]}
    assert omitted == {".env.local": "secret", "deploy": "secret"}
    assert pidexd.transcript(run, run["lanes"][0]) == "0\n"
    project.git("clean", "-fq", ".env.local", "deploy")
    without = json.loads(pidexd.cli("review", project, "--json").stdout)
    assert without["subject"]["tree"] == run["subject"]["tree"]


def test_a_secret_alone_is_no_change(pidexd, tmp_path):
    project = Project.empty(tmp_path / "quiet")
    project.write("a.py", "x = 1\n")
    project.commit()
    project.write(".env", "PASSWORD=hunter2\n")
    pidexd.lanes(lane=APPROVE)

    run = json.loads(pidexd.cli("review", project, "--base", "HEAD", "--json").stdout)

    assert run["skipped"] == "no-diff"


@pytest.mark.parametrize(
    "line",
    [
        'PASSWORD = "{}"',
        "db_password: str = '{}'",
        "{{'password': '{}', 'port': 1}}",
        '{{\\"password\\": \\"{}\\"}}',
        'if password == "{}":',
        'settings["SECRET_KEY"] = "{}"',
        'apiKey := "{}"',
        "export DB_PASSWORD={}",
        "connect(user='app', passwd='{}')",
        '{{"with the token": "{}"}}',
        'FACEBOOK_PAGE_TOKEN = "{}"',
        'ENV_API_KEY = "{}"',
    ],
)
def test_a_hard_coded_secret_is_hidden_wherever_the_text_repeats_it(line):
    secret = "correctHorseBatteryStaple"

    text = redact_code(f"The value {secret} is in the code:\n{line.format(secret)}\n")

    assert text == f"The value [redacted] is in the code:\n{line.format('[redacted]')}\n"


@pytest.mark.parametrize(
    "text",
    [
        'password = request.form["password"]',
        "login(password=password)",
        'PASSWORD = os.environ["DB_PASSWORD"]',
        'token = "identifier"',
        "password: required",
        'password = "${DB_PASSWORD}"',
        "PWD=/home/user/shop",
        "- risk: the token: anyone can read it",
        '{"with the token": "caller-is-a-lane"}',
        "Unexpected token: 'u32x'",
        'list(page_token="tok_1", max_token=100000 )',
        'type = hidden ? "password" : "text"',
        "private_key: Ed25519PrivateKey | None",
        "API_KEY=process.env.S3_KEY",
        "pip install tiktoken==0.2.0",
        'Token: "#cccccc"',
        'AWS_SESSION_TOKEN = "AWS_SESSION_TOKEN"',
        'ENV_API_KEY = "ANTHROPIC_API_KEY"',
    ],
)
def test_code_that_only_handles_a_secret_stays_as_it_is(text):
    assert redact_code(text) == text
