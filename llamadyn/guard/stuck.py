"""Whether a tool call only repeats one that keeps getting the same result."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from llamadyn.guard.toolcalls import parse_arguments
from llamadyn.sampling.human import latest_human_text
from llamadyn.wire.chunks import member, objects
from llamadyn.wire.jsonio import loads
from llamadyn.wire.messages import Message

SAME_RESULTS = 3
# Three rounds of a cycle of eight calls.
_LOOK_BACK = 24

# A name and its arguments.
_Call = tuple[str | None, str]


def _steps(messages: Sequence[Message]) -> Iterator[tuple[_Call, bytes | None, int]]:
    """Earlier calls with their results and their message's position, newest first."""
    results: dict[str, bytes] = {}
    for position in range(len(messages) - 1, -1, -1):
        message = messages[position]
        if message.role == "tool":
            results[str(loads(message.tool_call_id))] = bytes(message.content)
        elif message.role == "assistant":
            for call in reversed(objects(loads(message.tool_calls))):
                function = call.get("function")
                named = member(function, "name", str), member(function, "arguments", str) or ""
                yield named, results.get(str(call.get("id"))), position


def is_stuck(name: str, arguments: str, messages: Sequence[Message]) -> bool:
    wanted = parse_arguments(arguments)
    results = []
    between: Counter[tuple[_Call, bytes | None]] = Counter()
    for call, result, position in islice(_steps(messages), _LOOK_BACK):
        if call[0] != name or parse_arguments(call[1]) != wanted:
            between[call, result] += 1
            continue
        results.append(result)
        if len(results) == SAME_RESULTS:
            # Anything new since, a step or a word from the human, is a reason to try again.
            return (
                result is not None
                and results.count(result) == SAME_RESULTS
                and 1 not in between.values()
                and not latest_human_text(messages[position:])
            )
    return False
