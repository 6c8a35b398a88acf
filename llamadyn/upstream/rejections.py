"""What to change when an upstream refuses a request that would otherwise work."""

import json
import re

from llamadyn.guard.plan import CAP
from llamadyn.guard.toolcalls import parse_arguments
from llamadyn.wire.chunks import member, objects
from llamadyn.wire.dialects import Amendments, Dialect
from llamadyn.wire.errors import APIError
from llamadyn.wire.jsonio import JSONObject, dumps, loads
from llamadyn.wire.request import GuardedRequest

_OTHER_CAP_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_ESCAPE = re.compile(r"\\+(?:u[0-9a-fA-F]{4}|[nrt])")


def _complaint(error: APIError) -> str:
    """Without the copy of the request that pydantic adds, which names every field."""
    try:
        without_input = json.loads(error.body, object_hook=lambda members: members | {"input": 0})
    except (ValueError, RecursionError):
        return error.body.decode(errors="replace")
    return json.dumps(without_input)


def _names(error: APIError, field: str) -> bool:
    """As a whole word, also as topP or streaming. The body may be JSON inside JSON."""
    text = _ESCAPE.sub(" ", _complaint(error))
    spelling = "[_-]?".join(map(re.escape, field.split("_")))
    return bool(re.search(rf"(?<![\w-]){spelling}(?:ing)?(?![\w-])", text, re.IGNORECASE))


def amendments_for(
    error: APIError, added: JSONObject, dialect: Dialect, so_far: Amendments
) -> Amendments:
    """The fields to drop or rename, out of those that we `added`. None, if it names none."""
    if error.status not in (400, 422):
        return {}
    named = [
        name for name in added if name in dialect.fields and _names(error, dialect.fields[name])
    ]
    if {"temperature", "top_p"} <= set(named) and _names(error, "both"):
        named.remove("temperature")
    amendments: dict[str, str | None] = dict.fromkeys(named)
    if "stream" in named:
        amendments["stream_options"] = None
    if CAP in named and CAP not in so_far:
        other = _OTHER_CAP_NAME.get(dialect.fields[CAP])
        if other and (_names(error, other) or not re.search(rb"large|most|exceed", error.body)):
            amendments[CAP] = other
    return amendments


def worth_remembering(amendments: Amendments, error: APIError) -> Amendments:
    """Not a refusal of one value of the cap, nor of streaming beside something else."""
    passing = {CAP} if amendments.get(CAP) is None else set()
    if any(_names(error, other) for other in ("tools", "logprobs", "response_format", "n")):
        passing |= {"stream", "stream_options"}
    return {field: name for field, name in amendments.items() if field not in passing}


def _wrap_broken_arguments(body: bytes) -> bytes:
    request = loads(body)
    for message in objects(request.get("messages")):
        for call in objects(message.get("tool_calls")):
            arguments = member(call.get("function"), "arguments", str)
            if arguments is not None and not arguments.strip():
                call["function"]["arguments"] = "{}"
            elif arguments and parse_arguments(arguments) is None:
                call["function"]["arguments"] = dumps({"unparsed_arguments": arguments}).decode()
    return dumps(request)


def _replace_half_surrogates(body: bytes) -> bytes:
    text = json.dumps(loads(body), ensure_ascii=False)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def rescued(
    error: APIError, request: GuardedRequest, check_tool_calls: bool
) -> tuple[str, bytes] | None:
    """llama-server answers 500 to some conversations for ever. Returns the issue and a new body."""
    if check_tool_calls and b"Failed to parse tool call arguments" in error.body:
        issue, mend = "bad_tool_call", _wrap_broken_arguments
    elif b"invalid string: surrogate" in error.body:
        issue, mend = "bad_syntax", _replace_half_surrogates
    else:
        return None
    body = request.body({})
    mended = mend(body)
    return (issue, mended) if loads(mended) != loads(body) else None
