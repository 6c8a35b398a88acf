"""A reply as the guard sees it: channels of text, and tool calls."""

import sys
from dataclasses import dataclass, field
from io import StringIO

from msgspec import Struct

from llamadyn.wire.calls import CallSlots
from llamadyn.wire.chunks import Delta, member

ALL = sys.maxsize


class Mark(Struct, frozen=True, gc=False):
    """A place in a reply: how much of each channel lies before it. Left out, all of it does."""

    reasoning: int = ALL
    content: int = ALL
    # What no prefill can hold: tool calls, and the answers of further choices.
    opaque: int = ALL
    deltas: int = ALL

    def within(self, limit: "Mark") -> bool:
        return (
            self.content <= limit.content
            and self.reasoning <= limit.reasoning
            and self.opaque <= limit.opaque
            and self.deltas <= limit.deltas
        )


@dataclass
class Call:
    name: str = ""
    arguments: StringIO = field(default_factory=StringIO)


class Draft:
    """One choice of a reply."""

    def __init__(self) -> None:
        self._reasoning = StringIO()
        self._content = StringIO()
        self._slots = CallSlots()
        self.reasoning_length = 0
        self.content_length = 0
        self.calls: dict[int, Call] = {}
        self.has_words = False
        # It holds an answer of a kind that we do not read, such as a refusal.
        self.has_other = False
        self.finish_reason: str | None = None

    @property
    def reasoning(self) -> str:
        return self._reasoning.getvalue()

    @property
    def content(self) -> str:
        return self._content.getvalue()

    def content_between(self, start: int, end: int) -> str:
        """Costs the length of the part, where slicing `content` would cost the whole."""
        self._content.seek(start)
        part = self._content.read(end - start)
        self._content.seek(self.content_length)
        return part

    @property
    def has_answer(self) -> bool:
        return self.has_words or self.has_other or bool(self.calls)

    def add(self, delta: Delta) -> list[tuple[int, str]]:
        """Returns the arguments that `delta` added, each with its call's position."""
        if delta.content:
            self.content_length += self._content.write(delta.content)
            self.has_words = self.has_words or not delta.content.isspace()
        if delta.reasoning:
            self.reasoning_length += self._reasoning.write(delta.reasoning)
        self.has_other |= delta.other
        self.finish_reason = delta.finish_reason or self.finish_reason
        added = []
        for piece in delta.calls or ():
            slot = self._slots.slot_of(piece)
            function = piece.get("function")
            if not isinstance(function, dict) or isinstance(function.get("arguments"), dict):
                self.has_other = True
                continue
            call = self.calls.get(slot) or self.calls.setdefault(slot, Call())
            call.name = call.name or member(function, "name", str) or ""
            arguments = member(function, "arguments", str) or ""
            call.arguments.write(arguments)
            added.append((slot, arguments))
        return added
