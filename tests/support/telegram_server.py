"""A strict stand-in for the Bot API's sendMessage, on loopback.

with TelegramServer() as telegram:
    environ.update(telegram.environment)
    telegram.script(outage(), throttled(1))  # the next two answers; then it accepts
    [message] = telegram.wait_for(1)
"""

import contextlib
import json
import threading
import time
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

TOKEN = "7012345678:" + "AAH-made_up_for_tests_0123456789xyz"
CHAT_ID = "424242"
FIELDS = {"chat_id", "text", "link_preview_options", "message_thread_id"}


@dataclass(frozen=True)
class Answer:
    status: int
    body: object = b""
    location: str | None = None


@dataclass(frozen=True)
class Request:
    path: str
    body: dict
    at: float


HANG_UP = Answer(0)
# Holds the request until `release()` or the server's end, and then hangs up.
STALL = Answer(-1)


def refused(code, description, **parameters):
    body = {"ok": False, "error_code": code, "description": description}
    return Answer(code, body | ({"parameters": parameters} if parameters else {}))


def throttled(seconds):
    return refused(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


def outage():
    return Answer(502, b"<html><h1>502 Bad Gateway</h1></html>")


class TelegramServer:
    """`requests` holds every call, and `messages` the bodies of those that it accepted."""

    def __init__(self, token=TOKEN, chat_id=CHAT_ID):
        self.token, self.chat_id = token, str(chat_id)
        self.requests, self.messages = [], []
        # While this is set, it is the answer to every call that the script does not cover.
        self.always = None
        self._script, self._former_chats = deque(), set()
        self._changed, self._released = threading.Condition(), threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.telegram = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {
            "TELEGRAM_BOT_TOKEN": token,
            "TELEGRAM_CHAT_ID": self.chat_id,
            "PIDEXD_TELEGRAM_API_BASE": self.url,
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self._server.shutdown()
        self._server.server_close()

    @property
    def texts(self):
        return [message["text"] for message in self.messages]

    def script(self, *answers):
        self._script.extend(answers)

    def migrate(self, new_chat_id):
        self._former_chats.add(self.chat_id)
        self.chat_id = str(new_chat_id)

    def release(self):
        self._released.set()

    def wait_for(self, count, timeout=60):
        return self._wait(self.messages, count, timeout)

    def wait_for_requests(self, count, timeout=60):
        return self._wait(self.requests, count, timeout)

    def _wait(self, items, count, timeout):
        with self._changed:
            arrived = self._changed.wait_for(lambda: len(items) >= count, timeout)
            assert arrived, f"{len(items)} of {count} arrived; the calls were {self.requests}"
            return list(items)

    def answer(self, path, body):
        with self._changed:
            self.requests.append(Request(path, body, time.monotonic()))
            self._changed.notify_all()
            answer = self._script.popleft() if self._script else self.always
            answer = answer or self._fault(urlsplit(path).path, body)
            if answer is None:
                self.messages.append(body)
                result = {"message_id": len(self.messages), "text": body["text"]}
                return Answer(200, {"ok": True, "result": result})
        if answer is STALL:
            self._released.wait(120)
        return answer

    def _fault(self, path, body):
        text, chat_id = body.get("text"), str(body.get("chat_id"))
        if not path.startswith(f"/bot{self.token}/"):
            return refused(401, "Unauthorized")
        if path != f"/bot{self.token}/sendMessage":
            return refused(404, "Not Found")
        if chat_id in self._former_chats:
            cause = "Bad Request: group chat was upgraded to a supergroup chat"
            return refused(400, cause, migrate_to_chat_id=int(self.chat_id))
        if not isinstance(text, str) or not text.strip():
            return refused(400, "Bad Request: message text is empty")
        for wrong, cause in (
            (chat_id != self.chat_id, "chat not found"),
            (len(text.encode("utf-16-le", "replace")) > 2 * 4096, "message is too long"),
            (any("\ud800" <= c <= "\udfff" for c in text), "strings must be encoded in UTF-8"),
            (body.get("message_thread_id") == 1, "message thread not found"),
            # Stricter than Telegram: a parse_mode would make a lane's words markup.
            (body.keys() - FIELDS, f"unexpected fields {sorted(body.keys() - FIELDS)}"),
        ):
            if wrong:
                return refused(400, f"Bad Request: {cause}")
        return None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = {}
        if self.headers.get_content_type() == "application/json":
            with contextlib.suppress(ValueError, TypeError):
                body = dict(json.loads(data))
        answer = self.server.telegram.answer(self.path, body)
        if answer.status <= 0:
            return
        raw = isinstance(answer.body, bytes)
        payload = answer.body if raw else json.dumps(answer.body).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(answer.status)
            self.send_header("Content-Type", "text/html" if raw else "application/json")
            self.send_header("Content-Length", str(len(payload)))
            if answer.location:
                self.send_header("Location", answer.location)
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, *_):
        pass
