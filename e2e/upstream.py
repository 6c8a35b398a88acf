"""Serves a scripted model as llama-server would."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from e2e.model import Attempt, Json, ScriptedModel

_CAPTURES = Path(__file__).parent.parent / "tests" / "data" / "llama-server"
_CONTEXT_TOKENS = 131072


@contextmanager
def serving(model: ScriptedModel) -> Iterator[str]:
    """Yields the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self._send_json(_describe(self.path.partition("?")[0]))

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/apply-template":
                self._send_json({"prompt": _prompt(request["messages"])})
                return
            attempt = model.generate(request)
            self._start(200, "text/event-stream")
            with suppress(ConnectionError):  # the proxy hangs up on a loop
                for chunk in _chunks(attempt):
                    self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
                self.wfile.write(b"data: [DONE]\n\n")

        def _send_json(self, body: Json | None) -> None:
            self._start(200 if body else 404, "application/json")
            self.wfile.write(json.dumps(body or {"error": {"message": "File Not Found"}}).encode())

        def _start(self, status: int, content_type: str) -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _describe(path: str) -> Json | None:
    """A real server's answers, with a context that an agent's prompt fits in."""
    if path not in ("/props", "/v1/models", "/health"):
        return None
    capture = (_CAPTURES / f"{Path(path).name}.json").read_text()
    return json.loads(
        capture,
        object_hook=lambda part: part | {"n_ctx": _CONTEXT_TOKENS} if "n_ctx" in part else part,
    )


def _prompt(messages: list[Json]) -> str:
    """ChatML that leaves a trailing assistant message open."""
    if messages[-1]["role"] != "assistant":
        messages = [*messages, {"role": "assistant", "content": ""}]
    return "<|im_end|>\n".join(f"<|im_start|>{m['role']}\n{m['content']}" for m in messages)


def _chunks(attempt: Attempt) -> Iterator[Json]:
    envelope = {
        "id": f"chatcmpl-{id(attempt)}",
        "object": "chat.completion.chunk",
        "created": 0,
        "model": "model.gguf",
    }
    for delta in ({"role": "assistant", "content": None}, *attempt.deltas, {}):
        finish_reason = None if delta else attempt.finish_reason
        yield envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
    prompt, completion = len(json.dumps(attempt.request)) // 4, len(attempt.deltas)
    usage = {"prompt_tokens": prompt, "completion_tokens": completion}
    yield envelope | {"choices": [], "usage": usage | {"total_tokens": prompt + completion}}
