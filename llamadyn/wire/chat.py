"""The format of ``/v1/chat/completions``."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from msgspec import Raw

from llamadyn.wire.assembly import assemble
from llamadyn.wire.chunks import chunks_of_completion, make_chunk, member, objects
from llamadyn.wire.dialects import Dialect
from llamadyn.wire.errors import bad_request
from llamadyn.wire.jsonio import JSONObject, dumps, loads
from llamadyn.wire.messages import read_messages
from llamadyn.wire.plain import joined_chunks
from llamadyn.wire.request import GuardedRequest, Prefill
from llamadyn.wire.sse import DONE


class ChatRequest(GuardedRequest):
    path = "/chat/completions"

    def __init__(self, body: bytes) -> None:
        super().__init__(body)
        try:
            self.messages = read_messages(self._members.get("messages", b"null"))
        except ValueError:
            raise bad_request("`messages` must be a list of message objects.") from None
        self._ends_with_assistant = bool(self.messages) and self.messages[-1].role == "assistant"
        if self._ends_with_assistant:
            self.prefill = "".join(self.messages[-1].texts())

    @property
    def live(self) -> bool:
        return self.streams

    @cached_property
    def text(self) -> str:
        return "\n".join(text for message in self.messages for text in message.texts())

    @cached_property
    def tools(self) -> dict[str, JSONObject]:
        declared = (tool.get("function") for tool in objects(self.get("tools")))
        return {
            function["name"]: member(function, "parameters", dict) or {}
            for function in objects(list(declared))
            if member(function, "name", str)
        }

    @property
    def offers_tools(self) -> bool:
        # Judged by size, because an agent's tools are tens of KB that most replies never need.
        declared = len(self._members.get("tools", b"")) > len(b"null")
        return declared and self.get("tool_choice") != "none"

    @property
    def can_continue(self) -> bool:
        constrained = (
            self.get("grammar")
            or self.get("json_schema") is not None
            or member(self.get("response_format"), "type", str) not in (None, "text")
        )
        ends_in_call = self._ends_with_assistant and loads(self.messages[-1].tool_calls)
        return not (constrained or self.choices > 1 or ends_in_call)

    @property
    def wants_usage(self) -> bool:
        return not self.streams or bool(member(self.get("stream_options"), "include_usage", bool))

    @property
    def expects_answer(self) -> bool:
        # A stop sequence may rightly end a reply before its first word.
        return not self.get("stop")

    def body(self, fields: JSONObject, prefill: Prefill | None = None) -> bytes:
        if prefill is not None:
            fields = {**fields, "messages": self._messages_with(prefill)}
        return super().body(fields)

    def _messages_with(self, prefill: Prefill) -> Raw:
        turn = {"role": "assistant", "content": prefill.content}
        if prefill.reasoning:
            turn["reasoning_content"] = prefill.reasoning
        if not self._ends_with_assistant and self.messages:
            history = bytes(self._members["messages"]).rstrip()[:-1]
            return Raw(b"".join((history, b",", dumps(turn), b"]")))
        # Two assistant turns in a row are refused, so ours extends the client's.
        *earlier, own = self.get("messages") or [{}]
        if prefill.reasoning:
            turn["reasoning_content"] = f"{own.get('reasoning_content') or ''}{prefill.reasoning}"
        return Raw(dumps([*earlier, {**own, **turn}]))

    def transport_fields(self, dialect: Dialect, watched: bool) -> JSONObject:
        if not (self.streams or dialect.accepts("stream")):
            return {}
        options = self.get("stream_options")
        wanted = {
            "stream": True,
            "stream_options": {
                **(options if isinstance(options, dict) else {}),
                "include_usage": True,
            },
            "return_progress": True,
            **({"timings_per_token": True} if watched else {}),
        }
        return {name: value for name, value in wanted.items() if self.get(name) != value}

    def chunks_of(self, reply: Any) -> list[JSONObject]:
        return chunks_of_completion(reply) if isinstance(reply, dict) else []

    def whole_reply(self, frames: Iterable[bytes], dialect: Dialect) -> bytes:
        completion = assemble(joined_chunks(frames))
        for choice in completion["choices"]:
            message = choice["message"]
            if dialect.continues and not isinstance(message["content"], list):
                # Unstreamed, llama-server repeats the prefill, and has no null content.
                message["content"] = f"{self.prefill}{message['content'] or ''}"
        return dumps(completion)

    def last_events(self, frames: list[bytes]) -> list[bytes]:
        return [*frames, DONE]

    def keep_alive(self, identity: JSONObject) -> bytes:
        return dumps(make_chunk({"id": "", "created": 0, "model": self.model, **identity}, {}))
