"""Whether a tool call is one that the client can run."""

from collections.abc import Mapping

from llamadyn.wire.chunks import member
from llamadyn.wire.jsonio import JSONObject, loads


def parse_arguments(arguments: str) -> JSONObject | None:
    """None unless they are an object. A tool without parameters often gets no text at all."""
    try:
        parsed = loads(arguments) if arguments.strip() else {}
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None


def call_error(name: str, arguments: str, tools: Mapping[str, JSONObject]) -> str | None:
    if tools and name not in tools:
        return f'the tool "{name}" was not declared'
    parsed = parse_arguments(arguments)
    if parsed is None:
        return f"the arguments of {name} are no JSON object: {arguments[-80:]!r}"
    required = member(tools.get(name), "required", list) or ()
    missing = [key for key in required if isinstance(key, str) and key not in parsed]
    return f"the arguments of {name} lack {', '.join(missing)}" if missing else None
