"""Some servers repeat a prefill before they continue it."""

from llamadyn.wire.chunks import REASONING_FIELDS, member
from llamadyn.wire.jsonio import JSONObject
from llamadyn.wire.request import Prefill

# Anything shorter may well come again by chance.
_SHORTEST_ECHO = 4


class _Channel:
    def __init__(self, prefill: str, field: str) -> None:
        self._expected = prefill if len(prefill.strip()) >= _SHORTEST_ECHO else ""
        self._matched = 0
        self.field = field

    def strip(self, text: str, last: bool) -> str:
        """What of `text` is new. Text that may be an echo waits until that is known."""
        expected, matched = self._expected, self._matched
        if not expected:
            return text
        if len(text) >= len(expected) - matched and text.startswith(expected[matched:]):
            self._expected = ""
            return text[len(expected) - matched :]
        if expected.startswith(text, matched) and not last:
            self._matched += len(text)
            return ""
        self._expected = ""
        return expected[:matched] + text


class Echo:
    def __init__(self, prefill: Prefill) -> None:
        self._reasoning = _Channel(prefill.reasoning, REASONING_FIELDS[0])
        self._content = _Channel(prefill.content, "content")

    def strip(self, delta: JSONObject, finishes: bool) -> None:
        last = finishes or bool(delta.get("tool_calls"))
        for channel, ends in (
            (self._reasoning, last or bool(delta.get("content"))),
            (self._content, last),
        ):
            text = member(delta, channel.field, str) or ""
            if (new := channel.strip(text, ends)) != text:
                delta[channel.field] = new
