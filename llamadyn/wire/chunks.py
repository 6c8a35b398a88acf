"""Reading and writing ``chat.completion.chunk`` objects."""

from typing import Any

from msgspec import Struct

from llamadyn.wire.jsonio import JSONObject

REASONING_FIELDS = ("reasoning_content", "reasoning")
_KNOWN_FIELDS = frozenset({"role", "content", "tool_calls", "reasoning_details", *REASONING_FIELDS})
_IDENTITY_FIELDS = ("id", "created", "model", "system_fingerprint")


class Delta(Struct, gc=False):
    """What one chunk adds to one choice, free of the format."""

    choice: int = 0
    reasoning: str = ""
    content: str = ""
    calls: list[JSONObject] | None = None
    # Reasoning that the provider signs, and that is of use only whole and from one attempt.
    signed: bool = False
    # A refusal, audio, an image or anything else that we do not read.
    other: bool = False
    finish_reason: str | None = None

    @property
    def is_token(self) -> bool:
        return bool(self.content or self.reasoning or self.calls or self.signed or self.other)


def objects(value: object) -> list[JSONObject]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def member(value: object, name: str, kind: type) -> Any:
    """`value[name]` if there is one of that kind, else None."""
    found = value.get(name) if isinstance(value, dict) else None
    return found if isinstance(found, kind) else None


def read_delta(choice: JSONObject) -> Delta:
    delta = Delta(member(choice, "index", int) or 0)
    if choice.get("finish_reason"):
        delta.finish_reason = str(choice["finish_reason"])
    for name, value in (member(choice, "delta", dict) or {}).items():
        if not value:
            continue
        if name == "content" and isinstance(value, str):
            delta.content = value
        elif name in REASONING_FIELDS and isinstance(value, str):
            delta.reasoning = value
        elif name == "tool_calls":
            delta.calls = objects(value)
        elif name == "reasoning_details":
            # The signature comes last, so only the format tells that none will.
            delta.signed = any(detail.get("format") != "unknown" for detail in objects(value))
        elif name == "content" or name not in _KNOWN_FIELDS:
            delta.other = True
    return delta


def identity_of(chunk: JSONObject) -> JSONObject:
    """The fields that every chunk of one reply shares."""
    return {name: chunk[name] for name in _IDENTITY_FIELDS if name in chunk}


def make_chunk(
    identity: JSONObject, delta: JSONObject, finish_reason: str | None = None, choice: int = 0
) -> JSONObject:
    choices = [{"index": choice, "delta": delta, "finish_reason": finish_reason}]
    return {**identity, "object": "chat.completion.chunk", "choices": choices}


def deltas_in(chunk: JSONObject) -> list[JSONObject]:
    return objects([choice.get("delta") for choice in objects(chunk.get("choices"))])


def unfinished(chunk: JSONObject) -> JSONObject:
    """`chunk`, changed so that more may follow it."""
    for choice in objects(chunk.get("choices")):
        choice["finish_reason"] = None
    chunk.pop("usage", None)
    return chunk


def shortened(chunk: JSONObject, reasoning: int, content: int) -> JSONObject:
    """`chunk`, changed to hold at most that many characters, and no tool call."""
    for delta in deltas_in(chunk):
        delta.pop("tool_calls", None)
        for name, length in (("content", content), *((f, reasoning) for f in REASONING_FIELDS)):
            if member(delta, name, str):
                delta[name] = delta[name][: max(0, length)]
    return unfinished(chunk)


def chunks_of_completion(completion: JSONObject) -> list[JSONObject]:
    """A whole ``chat.completion``, as the stream that would have added up to it."""
    envelope = {**completion, "object": "chat.completion.chunk", "choices": []}
    usage = envelope.pop("usage", None)
    chunks = []
    for choice in objects(completion.get("choices")):
        delta = member(choice, "message", dict) or {}
        for index, call in enumerate(objects(delta.get("tool_calls"))):
            call["index"] = index
        rest = {name: value for name, value in choice.items() if name != "message"}
        chunks.append({**envelope, "choices": [{**rest, "delta": delta}]})
    return [*chunks, {**envelope, "usage": usage}] if usage else chunks or [envelope]
