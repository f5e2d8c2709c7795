"""A scripted model provider on loopback, in a network namespace that it makes for itself.

Run as `python -m tests.support.model_server FOLDER`. FOLDER/script.json maps each model to its
steps (`*` stands for any other), and the conversation's length picks the step, so concurrent lanes
do not disturb each other. A step is {"text"}, {"tool", "args"}, {"code"} (for Codex's code mode),
{"status", "error", "headers"} or {"hang"}. With {"cut": "limit"} the answer stops at the token
limit, and with {"cut": "stream"} it breaks off; {"finish"} gives any other reason for its end.
`{artifact}` in a step stands for the path that the prompt assigns. A step with {"first": STEP}
plays STEP the first time, and one with {"routes"} is served only on those. With {"ollama": N}, the
server cuts the conversation to N tokens and counts them as Ollama does, a word being a token.
Each request is appended to FOLDER/requests.jsonl.

`/token` refreshes an OAuth login, once the file named by the script's `refresh_latch` exists.
As a proxy, it answers for any host itself, with the certificate in FOLDER/server.pem.
"""

import base64
import ctypes
import fcntl
import json
import os
import re
import socket
import ssl
import struct
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from tests.support.model_formats import format_for

PORT = 8099
_NEW_NETWORK, _NEW_USER = 0x40000000, 0x10000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def enter_own_network():
    uid, gid = os.getuid(), os.getgid()
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(_NEW_NETWORK | (_NEW_USER if uid else 0)):
        sys.exit(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH14x", b"lo", _UP))


def jwt(**claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "signature"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def chatgpt_tokens(generation, expires=4_000_000_000):
    account = {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"}
    return {
        "id_token": jwt(**{"https://api.openai.com/auth": account}),
        "access_token": jwt(exp=expires, generation=generation),
        "refresh_token": f"refresh-token-{generation}",
    }


def read_by_ollama(messages, context):
    """Ollama drops the oldest messages but the system's, and then cuts what is left."""
    system = sum(len(m["content"].split()) for m in messages if m["role"] == "system")
    sizes = [len(str(m.get("content")).split()) for m in messages if m["role"] != "system"]
    while len(sizes) > 1 and system + sum(sizes) > context:
        del sizes[0]
    return min(system + sum(sizes), context)


class Provider(BaseHTTPRequestHandler):
    folder = Path()
    lock = threading.Lock()
    # An OAuth refresh token works once, as real ones do.
    generation = 0
    tried = set()

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.answer(404, {"error": {"message": "no such route"}})

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        connection = self.connection
        if self.path.endswith(":443"):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.folder / "server.pem")
            connection = context.wrap_socket(connection, server_side=True)
        with connection:
            Provider(connection, self.client_address, self.server)

    def do_POST(self):
        body, route = self.read_body(), self.path.partition("?")[0]
        if named := re.search(r"/models/(.+):\w+$", route):
            body["model"] = named[1]
        keys = (self.headers[name] for name in ("Authorization", "x-api-key", "x-goog-api-key"))
        entry = {"host": self.headers["Host"], "path": self.path, "body": body}
        entry |= {"authorization": next(filter(None, keys), None), "headers": dict(self.headers)}
        with self.lock, open(self.folder / "requests.jsonl", "a") as log:
            log.write(json.dumps(entry) + "\n")
        script = json.loads((self.folder / "script.json").read_text())
        if route.endswith("/token"):
            self.refresh(body, script.get("refresh_latch"))
        elif route.endswith("/tokeninfo"):
            self.answer(200, {"expires_in": 3600, "scope": "all"})
        elif route.endswith(":loadCodeAssist"):
            self.answer(200, {"currentTier": {"id": "standard"}, "cloudaicompanionProject": "p"})
        elif form := format_for(route):
            step = self.choose(script.get(body["model"]) or script["*"], form, body)
            if "first" in step and body["model"] not in self.tried:
                self.tried.add(body["model"])
                step = step["first"]
            if not route.endswith(tuple(step.get("routes", [""]))):
                step = {"status": 404, "error": "no such route"}
            if "ollama" in step:
                step["read"] = read_by_ollama(body["messages"], step["ollama"])
            if script.get("needs_newest_token") and not self.has_newest_token():
                step = {"status": 401, "error": "this access token has expired"}
            self.play(step, form, body["model"], body.get("stream") or ":stream" in route)
        else:
            self.do_GET()

    def read_body(self):
        data = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if "urlencoded" in (self.headers["Content-Type"] or ""):
            return dict(parse_qsl(data.decode()))
        return json.loads(data) if data.startswith(b"{") else {}

    def play(self, step, form, model, streaming):
        if step.get("hang"):
            time.sleep(170)
        elif "status" in step:
            error = step["error"] if isinstance(step["error"], dict) else {"message": step["error"]}
            self.answer(step["status"], form.error(step["status"], error), step.get("headers"))
        elif streaming:
            self.stream(form.events(step, model))
        elif step.get("cut") == "stream":
            self.send(200, "application/json", '{"id": ', {"Content-Length": "1000"})
        else:
            self.answer(200, form.whole(step, model))

    def has_newest_token(self):
        newest = Provider.generation
        tokens = (f"access-token-{newest}", chatgpt_tokens(newest)["access_token"])
        return newest and (self.headers["Authorization"] or "").removeprefix("Bearer ") in tokens

    def choose(self, steps, form, body):
        done = form.tool_results(body)
        assigned = re.search(r"- Artifact: ([\w./-]+)", json.dumps(body))
        step = json.dumps(steps[min(done, len(steps) - 1)])
        return json.loads(step.replace("{artifact}", assigned[1] if assigned else ""))

    def refresh(self, body, latch):
        deadline = time.monotonic() + 170
        while latch and not os.path.exists(latch) and time.monotonic() < deadline:
            time.sleep(0.02)
        with self.lock:
            offered = body.get("refresh") or body.get("refresh_token")
            if offered != f"refresh-token-{Provider.generation}":
                message = "this refresh token has already been used"
                self.answer(401, {"error": {"code": "refresh_token_reused", "message": message}})
                return
            Provider.generation += 1
            tokens = {name: f"{name}-token-{Provider.generation}" for name in ("access", "refresh")}
            if "refresh" not in body:
                tokens = chatgpt_tokens(Provider.generation) | {"expires_in": 28_800}
            if "scope" in body:
                tokens["scope"] = body["scope"]
            self.answer(200, tokens)

    def answer(self, status, document, headers=None):
        self.send(status, "application/json", json.dumps(document), headers)

    def stream(self, events):
        lines = []
        for event in events:
            if isinstance(event, dict) and "type" in event:
                lines.append(f"event: {event['type']}\n")
            lines.append(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n")
        self.send(200, "text/event-stream", "".join(lines))

    def send(self, status, kind, text, headers=None):
        self.send_response(status)
        usual = {"Content-Type": kind, "Content-Length": str(len(text.encode()))}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    enter_own_network()
    Provider.folder = Path(sys.argv[1])
    ThreadingHTTPServer.request_queue_size = 256
    # A client that hangs up is no fault, and nobody reads this program's errors.
    sys.stderr = open(Provider.folder / "errors", "w", buffering=1)  # noqa: SIM115
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    # Ends with the test that started it.
    sys.stdin.read()
