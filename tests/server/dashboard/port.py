"""Plain HTTP to a daemon's dashboard."""

import contextlib
import http.client
import json
from urllib.parse import parse_qs, quote, urlsplit


class Port:
    def __init__(self, installation):
        self.url = installation.ok("GET", "/v1/dashboard")["url"]
        parts = urlsplit(self.url)
        self.number = parts.port
        self.origin = f"http://{parts.netloc}"
        [self.token] = parse_qs(parts.query)["token"]

    def send(self, method, path, body=None, *, token=True, headers=None):
        """The response, with `text` and, for a refusal, its `error` code."""
        bearer = {"Authorization": f"Bearer {self.token}"} if token else {}
        connection = http.client.HTTPConnection("127.0.0.1", self.number, timeout=60)
        with contextlib.closing(connection):
            connection.request(method, path, body and json.dumps(body), bearer | (headers or {}))
            response = connection.getresponse()
            is_endless = response.getheader("Content-Type") == "text/event-stream"
            response.text = "" if is_endless else response.read().decode()
        response.error = response.status >= 400 and json.loads(response.text)["error"]["code"]
        return response

    def artifact(self, run, path):
        return self.send("GET", f"/page/runs/{run['run_id']}/artifact?path={quote(path)}")
