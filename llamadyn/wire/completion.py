"""The format of llama-server's own ``/completion``, read as chat chunks and written back."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from llamadyn.wire.assembly import assemble
from llamadyn.wire.chunks import make_chunk, member, objects
from llamadyn.wire.dialects import Dialect
from llamadyn.wire.errors import bad_request
from llamadyn.wire.jsonio import JSONObject, dumps, loads
from llamadyn.wire.request import GuardedRequest

# What a streamed result carries before its last event.
_TEXT_FIELDS = (
    "index",
    "content",
    "tokens",
    "id_slot",
    "tokens_predicted",
    "tokens_evaluated",
    "completion_probabilities",
)


def _strings(prompt: Any) -> list[str]:
    """A prompt is text, token ids, an object with images, or a list of those."""
    if isinstance(prompt, list):
        return [text for part in prompt if not isinstance(part, int) for text in _strings(part)]
    text = prompt if isinstance(prompt, str) else member(prompt, "prompt_string", str)
    return [text] if text else []


def _results(reply: Any) -> list[JSONObject]:
    """Several prompts get a list of results, and one prompt gets its result bare."""
    return objects(reply if isinstance(reply, list) else [reply])


class CompletionRequest(GuardedRequest):
    path = "/completion"
    cap_name = "n_predict"

    def __init__(self, body: bytes) -> None:
        super().__init__(body)
        if "prompt" not in self._members:
            raise bad_request("`prompt` is missing.")

    @cached_property
    def text(self) -> str:
        return "\n".join(_strings(self.get("prompt")))

    def transport_fields(self, dialect: Dialect, watched: bool) -> JSONObject:
        return {"stream": False} if self.streams else {}

    def chunks_of(self, reply: Any) -> list[JSONObject]:
        results = _results(reply)
        if not results or "error" in results[0]:
            return results
        chunks: list[JSONObject] = [{"native": reply}]
        for index, result in enumerate(results):
            limited = result.get("stop_type") == "limit" or result.get("stopped_limit")
            content = {"content": result.get("content")}
            chunks.append(make_chunk({}, content, "length" if limited else "stop", index))
        usage = {
            "prompt_tokens": results[0].get("tokens_evaluated"),
            "completion_tokens": results[0].get("tokens_predicted"),
            "context_full": results[0].get("truncated"),
        }
        return [*chunks, {"usage": usage}]

    def _native(self, frames: Iterable[bytes]) -> Any:
        completion = assemble(map(loads, frames))
        native = completion["native"]
        for result, choice in zip(_results(native), completion["choices"], strict=True):
            result["content"] = choice["message"]["content"] or ""
            if choice["finish_reason"] == "length":
                result["stop_type"] = "limit"
        return native

    def whole_reply(self, frames: Iterable[bytes], dialect: Dialect) -> bytes:
        return dumps(self._native(frames))

    def last_events(self, frames: list[bytes]) -> list[bytes]:
        native = self._native(frames)
        events = []
        for result in _results(native):
            text = {name: result[name] for name in _TEXT_FIELDS if name in result}
            ending = {**result, "content": "", "tokens": []}
            ending.pop("completion_probabilities", None)
            events += [dumps({**text, "stop": False}), dumps(ending)]
        return events

    def keep_alive(self, identity: JSONObject) -> bytes:
        return dumps({"index": 0, "content": "", "tokens": [], "stop": False})
