"""Scripts for the fake upstream, in llama-server's own format."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

DATA = Path(__file__).parent.parent / "data"
DONE = b"data: [DONE]\n\n"

# Steps of a script, beside bytes to write and a number of seconds to wait.
HANG = "hang"
RESET = "reset"


@dataclass
class Reply:
    steps: list
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


def captured(name):
    return (DATA / "llama-server" / name).read_bytes()


def rows(name):
    return [json.loads(line) for line in (DATA / name).read_text("utf-8").splitlines()]


def whole(body, status=200, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply([data], status, {"Content-Type": "application/json", **named})


def error(status, message, **headers):
    return whole({"error": {"message": message, "code": status}}, status, **headers)


def event(chunk):
    return b"data: " + json.dumps(chunk, ensure_ascii=False).encode() + b"\n\n"


def frame(delta, finish=None, index=0, id="chatcmpl-1", **more):
    choices = [{"finish_reason": finish, "index": index, "delta": delta}]
    return event({"choices": choices, "id": id, "object": "chat.completion.chunk", **more})


def tokens(text):
    """A list is taken as it is."""
    return text if isinstance(text, list) else re.findall(r" ?\w{1,8}|\s+|.", text)


def call_deltas(name, arguments, index=0):
    opening = {
        "index": index,
        "id": f"call_{index}",
        "type": "function",
        "function": {"name": name},
    }
    pieces = ({"index": index, "function": {"arguments": piece}} for piece in tokens(arguments))
    return [{"tool_calls": [call]} for call in (opening, *pieces)]


def says(content="", finish="stop", reasoning="", calls=(), usage=None, id="chatcmpl-1", pace=0):
    """A streamed reply. `finish` may be HANG or RESET, or None to end with no reason."""
    deltas = [{"reasoning_content": piece} for piece in tokens(reasoning)]
    deltas += [{"content": piece} for piece in tokens(content)]
    for index, (name, arguments) in enumerate(calls):
        deltas += call_deltas(name, arguments, index)
    steps = [frame({"role": "assistant", "content": None}, id=id)]
    for delta in deltas:
        steps += [frame(delta, id=id), pace] if pace else [frame(delta, id=id)]
    if finish in (HANG, RESET, None):
        return Reply(steps + [finish] * bool(finish))
    prompt, completion = usage or (10, len(deltas))
    counts = {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
    }
    ending = [frame({}, finish, id=id), event({"choices": [], "id": id, "usage": counts}), DONE]
    return Reply(steps + ending)


def prefill_of(body):
    last = body["messages"][-1]
    return last["content"] if last["role"] == "assistant" else ""


def goes_on_with(text, **more):
    """The part of `text` that follows the request's prefill, as a server would write it."""

    def reply(body):
        prefill = prefill_of(body)
        assert text.startswith(prefill), (prefill, text)
        return says(text[len(prefill) :], **more)

    return reply
