"""A scripted model provider on loopback, in a network namespace that it makes for itself.

Run as `python model_server.py FOLDER`. FOLDER/script.json maps each model to its steps, and the
conversation's length picks the step, so concurrent lanes do not disturb each other. A step is
{"text"}, {"tool", "args"}, {"code"} (for Codex's code mode), {"status", "error"} or {"hang"}.
`{artifact}` in a step stands for the path that the prompt assigns.
Each request is appended to FOLDER/requests.jsonl.

`/token` refreshes an OAuth login, once the file named by the script's `refresh_latch` exists.
"""

import base64
import ctypes
import fcntl
import json
import os
import re
import socket
import struct
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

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


class Provider(BaseHTTPRequestHandler):
    folder = Path()
    lock = threading.Lock()
    # An OAuth refresh token works once, as real ones do.
    generation = 0

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.answer(404, {"error": {"message": "no such route"}})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        entry = {"path": self.path, "authorization": self.headers["Authorization"], "body": body}
        with self.lock, open(self.folder / "requests.jsonl", "a") as log:
            log.write(json.dumps(entry) + "\n")
        script = json.loads((self.folder / "script.json").read_text())
        if self.path.endswith("/token"):
            self.refresh(body, script.get("refresh_latch"))
            return
        step = self.choose(script[body["model"]], body)
        if script.get("needs_newest_token") and not self.has_newest_token():
            step = {"status": 401, "error": "this access token has expired"}
        if step.get("hang"):
            time.sleep(170)
        elif "status" in step:
            error = step["error"] if isinstance(step["error"], dict) else {"message": step["error"]}
            self.answer(step["status"], {"error": error})
        elif self.path.endswith("/responses"):
            self.stream(responses_events(step))
        elif not body.get("stream"):
            self.answer(200, {"choices": [{"message": {"content": step["text"]}}]})
        else:
            self.stream(chat_events(step, body["model"]))

    def has_newest_token(self):
        newest = Provider.generation
        tokens = (f"access-token-{newest}", chatgpt_tokens(newest)["access_token"])
        return newest and (self.headers["Authorization"] or "").removeprefix("Bearer ") in tokens

    def choose(self, steps, body):
        turns = body.get("messages") or body.get("input")
        done = sum(t.get("role") == "tool" or t.get("type", "").endswith("_output") for t in turns)
        assigned = re.search(r"- Artifact: ([\w./-]+)", json.dumps(turns))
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
            self.answer(200, tokens if "refresh" in body else chatgpt_tokens(Provider.generation))

    def answer(self, status, document):
        self.send(status, "application/json", json.dumps(document))

    def stream(self, events):
        lines = (f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events)
        self.send(200, "text/event-stream", "".join(lines))

    def send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


def chat_events(step, model):
    if "tool" in step:
        function = {"name": step["tool"], "arguments": json.dumps(step["args"])}
        call = {"index": 0, "id": f"call_{os.urandom(4).hex()}", "type": "function"}
        delta, finish = {"tool_calls": [{**call, "function": function}]}, "tool_calls"
    else:
        delta, finish = {"content": step["text"]}, "stop"
    chunk = {"id": "chat", "object": "chat.completion.chunk", "model": model}
    usage = {"prompt_tokens": 4321, "completion_tokens": 8765, "total_tokens": 13086}
    yield {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}
    yield "[DONE]"


def responses_events(step):
    if "code" in step:
        item = {"type": "custom_tool_call", "call_id": f"call_{os.urandom(4).hex()}"}
        item |= {"name": "exec", "input": step["code"]}
    elif "tool" in step:
        item = {"type": "function_call", "call_id": f"call_{os.urandom(4).hex()}"}
        item |= {"name": step["tool"], "arguments": json.dumps(step["args"])}
    else:
        content = [{"type": "output_text", "text": step["text"]}]
        item = {"type": "message", "role": "assistant", "id": "message", "content": content}
    usage = {"input_tokens": 4321, "output_tokens": 8765, "total_tokens": 13086}
    yield {"type": "response.created", "response": {"id": "response"}}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": {"id": "response", "usage": usage}}


if __name__ == "__main__":
    enter_own_network()
    Provider.folder = Path(sys.argv[1])
    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    # Ends with the test that started it.
    sys.stdin.read()
