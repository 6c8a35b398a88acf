"""Stands between the proxy and llama-server, to count the tokens that are really generated."""

import json
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

from tests.support.replies import says


@dataclass
class Trace:
    """All that happened upstream for one prompt."""

    bodies: list = field(default_factory=list)
    counts: list = field(default_factory=list)
    # Played in place of the model's first attempt.
    first_attempt: str | None = None

    @property
    def tokens(self):
        return sum(self.counts)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self._relay(None, [0])

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.endswith("/completions"):
            self._relay(body, [0])
            return
        trace = self.server.traces[body["messages"][0]["content"]]
        trace.bodies.append(body)
        trace.counts.append(0)
        if trace.first_attempt and len(trace.bodies) == 1:
            self._send(says(trace.first_attempt).steps)
        else:
            self._relay({**body, "timings_per_token": True}, trace.counts)

    def _relay(self, body, counts):
        slot = len(counts) - 1

        def counted(lines):
            for line in lines:
                if line.startswith(b"data: {") and b"prompt_progress" not in line:
                    timings = json.loads(line[6:]).get("timings", {})
                    counts[slot] = timings.get("predicted_n", counts[slot])
                yield line

        data = body and json.dumps(body).encode()
        with urlopen(Request(self.server.upstream + self.path, data)) as response:
            self._send(counted(response))

    def _send(self, lines):
        self.send_response(200)
        self.end_headers()
        with suppress(ConnectionError):
            for line in lines:
                self.wfile.write(line)


@contextmanager
def relay(upstream):
    """Yields the server, with `url`, and `traces` by prompt."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.upstream, server.traces = upstream, defaultdict(Trace)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def ask(url, prompt, **fields):
    """The text and finish reason of a greedy, streamed reply."""
    messages = [{"role": "user", "content": prompt}]
    body = {"messages": messages, "temperature": 0, "stream": True, **fields}
    with urlopen(Request(f"{url}/v1/chat/completions", json.dumps(body).encode())) as response:
        chunks = [json.loads(line[6:]) for line in response if line.startswith(b"data: {")]
    choices = [choice for chunk in chunks for choice in chunk.get("choices", ())]
    text = "".join(choice["delta"].get("content") or "" for choice in choices)
    return text, "error" if "error" in chunks[-1] else choices[-1]["finish_reason"]
