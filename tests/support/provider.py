"""Start the scripted model provider, and point an installation's real Pi or Codex at it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import trustme

from tests.support import model_server
from tests.support.needs import need_program, unavailable
from tests.support.project import routing
from tests.support.waiting import whole_lines

ADDRESS = f"http://127.0.0.1:{model_server.PORT}"
BASE_URL = f"{ADDRESS}/v1"
API_KEY = "mock-provider-key-0123456789"


def pi_review(body="NO_FINDINGS", verdict="APPROVED", route_to="orchestrator", before=()):
    """Steps in which Pi writes its artifact and signs off."""
    block = routing(verdict, route_to)
    write = {"tool": "write", "args": {"path": "{artifact}", "content": f"{body}\n\n{block}"}}
    return [*before, write, {"text": f"Done.\n\n{block}"}]


def bash(command):
    return {"tool": "bash", "args": {"command": command}}


def shell(command):
    """A step in which Codex runs a command."""
    return {"tool": "exec_command", "args": {"cmd": command, "yield_time_ms": 30_000}}


def codex_review(body="NO_FINDINGS", verdict="APPROVED", route_to="orchestrator", before=()):
    """Steps in which Codex writes its artifact and signs off."""
    block = routing(verdict, route_to)
    write = shell(f"cat > {{artifact}} <<'END_OF_ARTIFACT'\n{body}\n\n{block}END_OF_ARTIFACT")
    return [*before, write, {"text": f"Done.\n\n{block}"}]


def codex_config(login='env_key = "MOCK_KEY"', base_url=BASE_URL):
    return f"""\
model = "m1"
model_provider = "mock"
chatgpt_base_url = "{BASE_URL}/chatgpt/"

[model_providers.mock]
name = "mock"
base_url = "{base_url}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
{login}
"""


class Provider:
    def __init__(self, folder):
        need_program("nsenter")
        self.folder = folder
        folder.mkdir()
        self._script = {}
        self.process = subprocess.Popen(
            [sys.executable, "-m", model_server.__name__, folder],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if (line := self.process.stdout.readline()) != "ready\n":
            unavailable(line)
        as_user = ["--user", "--preserve-credentials"] if os.getuid() else []
        # Put before a command, so that it can reach this provider and nothing else.
        self.prefix = ["nsenter", "--target", str(self.process.pid), "--net", *as_user]

    def script(self, **steps_by_model):
        self._script |= steps_by_model
        # Replaced in one step, since a lane may be asking.
        (self.folder / "next.json").write_text(json.dumps(self._script))
        (self.folder / "next.json").replace(self.folder / "script.json")

    def requests(self, model=None):
        found = map(json.loads, whole_lines(self.folder / "requests.jsonl"))
        return [request for request in found if model in (None, request["body"].get("model"))]

    def stand_in_for(self, installation, *hosts):
        """Answer for these hosts too, as the installation's proxy, with a certificate it trusts."""
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "authority.pem")
        certificate = authority.issue_cert(*hosts).private_key_and_cert_chain_pem
        certificate.write_to_path(self.folder / "server.pem")
        installation.prefix = self.prefix
        installation.environment["HTTPS_PROXY"] = ADDRESS
        for name in ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"):
            installation.environment[name] = str(self.folder / "authority.pem")

    def serve_pi(self, installation, models=("m1", "m2", "judge")):
        """Returns Pi's folder. The provider is called `mock`."""
        need_program("pi", "node")
        installation.prefix = self.prefix
        installation.environment["MOCK_KEY"] = API_KEY
        folder = installation.home / ".pi/agent"
        folder.mkdir(parents=True, exist_ok=True)
        mock = {"baseUrl": BASE_URL, "api": "openai-completions", "apiKey": "$MOCK_KEY"}
        mock["models"] = [{"id": model, "reasoning": True} for model in models]
        (folder / "models.json").write_text(json.dumps({"providers": {"mock": mock}}))
        (folder / "settings.json").write_text(json.dumps({"retry": {"enabled": False}}))
        (folder / "auth.json").write_text("{}")
        return folder

    def serve_codex(self, installation):
        """Returns Codex's folder. Its lanes are ("codex", MODEL), for any model in the script."""
        need_program("codex", "node")
        installation.prefix = self.prefix
        installation.environment["MOCK_KEY"] = API_KEY
        folder = installation.home / ".codex"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.toml").write_text(codex_config())
        return folder

    def close(self):
        self.process.communicate("", timeout=30)
