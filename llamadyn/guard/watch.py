"""Runs the streaming detectors over one draft, and says how much of it is beyond doubt."""

from collections.abc import Callable

from llamadyn.config.settings import Detection
from llamadyn.guard.draft import ALL, Draft, Mark
from llamadyn.guard.faults import BEFORE_CALLS, Fault
from llamadyn.guard.loops import Loop, LoopDetector
from llamadyn.guard.markup import Block, Markup
from llamadyn.guard.quotes import Quotes
from llamadyn.guard.syntax import json_error
from llamadyn.guard.textcalls import TextCalls
from llamadyn.wire.chunks import Delta
from llamadyn.wire.request import GuardedRequest

_NewDetector = Callable[[Callable[[int], bool]], LoopDetector | None]


class Track:
    """The detectors on one channel of text."""

    def __init__(self, new_detector: _NewDetector, finds_calls: bool) -> None:
        self.markup = Markup()
        self.loops = new_detector(self.markup.is_code)
        self._calls = TextCalls(self.markup) if finds_calls else None

    def feed(self, text: str) -> Loop | None:
        self.markup.feed(text)
        if self._calls:
            self._calls.feed(text)
        return self.loops.feed(text) if self.loops else None

    def feed_kept(self, text: str) -> None:
        if self.loops and text:
            self.loops.excuse_kept(text)
        self.feed(text)

    @property
    def calls_from(self) -> int:
        """Where the text turns into tool calls."""
        return ALL if self._calls is None or self._calls.start is None else self._calls.start

    def certain(self, holds_calls: bool) -> int:
        doubt = self.loops.doubt_from if self.loops else None
        limit = ALL if doubt is None else doubt
        return min(limit, self.calls_from) if holds_calls and self._calls else limit


class Watch:
    def __init__(
        self, draft: Draft, request: GuardedRequest, detection: Detection, wary: bool
    ) -> None:
        quotes = Quotes(request)

        def new_detector(is_code: Callable[[int], bool]) -> LoopDetector | None:
            if not detection.abort_loops:
                return None
            return LoopDetector(is_code, quotes.has, wary=wary)

        self._draft = draft
        self._request = request
        self._checks_json = detection.check_json
        self._new_detector = new_detector
        finds_calls = detection.check_tool_calls and request.offers_tools
        self.reasoning = Track(new_detector, finds_calls)
        self.content = Track(new_detector, finds_calls)
        self._arguments: dict[int, LoopDetector | None] = {}
        self._fences_checked = 0
        self.bad_json: Fault | None = None

    def add(self, delta: Delta, arguments: list[tuple[int, str]], opaque: int) -> Fault | None:
        """`opaque` is the reply's count of that name, with `delta` in it."""
        if delta.reasoning and (loop := self.reasoning.feed(delta.reasoning)):
            return self.loop_in_reasoning(loop)
        if delta.content:
            if loop := self.content.feed(delta.content):
                return self.loop_in_content(loop)
            if len(self.content.markup.fences) > self._fences_checked:
                self._check_closed_fences()
        for slot, text in arguments:
            if slot not in self._arguments:
                self._arguments[slot] = self._new_detector(lambda offset: True)
            detector = self._arguments[slot]
            if detector and (loop := detector.feed(text)):
                surplus = self._draft.calls[slot].arguments.tell() - loop.keep
                return loop_in_arguments(loop, Mark(opaque=opaque - surplus))
        return None

    def end(self) -> None:
        self.content.markup.feed("\n")
        self._check_closed_fences()

    def certain(self, holds_blocks: bool) -> tuple[int, int]:
        """How much of the reasoning and of the content may be shown."""
        content = self.content.certain(holds_blocks)
        if holds_blocks and self.content.markup.fences:
            if self.bad_json and self.bad_json.keep:
                content = min(content, self.bad_json.keep.content)
            elif block := self._json(self.content.markup.open_fence):
                content = min(content, block.body_start)
        # A thought that has given way to an answer was neither a loop nor a call.
        return ALL if self._draft.has_words else self.reasoning.certain(holds_blocks), content

    @property
    def before_calls(self) -> Mark:
        """All of the reply that may be prefilled."""
        reasoning = ALL if self._draft.has_words else self.reasoning.calls_from
        return Mark(reasoning, self.content.calls_from, opaque=0)

    def loop_in_reasoning(self, loop: Loop) -> Fault:
        keep = Mark(reasoning=min(loop.keep, self.reasoning.calls_from))
        return Fault("repetition", loop.detail, keep, "thinking", keep, loop.period)

    def loop_in_content(self, loop: Loop) -> Fault:
        markup = self.content.markup
        cut = Mark(content=loop.keep)
        fence = markup.fence_at(loop.keep)
        exact_from = block.body_start if (block := self._json(fence)) else self.content.calls_from
        if exact_from <= loop.keep or markup.edit_at(loop.keep):
            keep = Mark(content=min(exact_from, loop.keep))
            return Fault("repetition", loop.detail, keep, "exact", cut, loop.period)
        return Fault("repetition", loop.detail, cut, "code" if fence else "prose", cut, loop.period)

    def _json(self, fence: Block | None) -> Block | None:
        """`fence`, if it is a JSON block that we check. In an edit it is a file's own affair."""
        if fence is None or fence.language != "json" or not self._checks_json:
            return None
        return None if self.content.markup.edit_at(fence.body_start - 1) else fence

    def _check_closed_fences(self) -> None:
        for fence in self.content.markup.fences[self._fences_checked :]:
            if fence.body_end is None:
                return
            self._fences_checked += 1
            if self.bad_json is None and self._json(fence):
                body = self._draft.content_between(fence.body_start, fence.body_end)
                if error := json_error(body, lambda: self._request.text):
                    keep = Mark(content=fence.body_start)
                    self.bad_json = Fault("bad_syntax", error, keep, "exact")


def loop_in_arguments(loop: Loop, cut: Mark | None) -> Fault:
    return Fault("repetition", loop.detail, BEFORE_CALLS, "exact", cut, loop.period)
