"""The checks that are made when a reply has ended."""

from dataclasses import dataclass, replace

from llamadyn.config.settings import Detection
from llamadyn.guard.draft import ALL, Draft, Mark
from llamadyn.guard.faults import BEFORE_CALLS, Fault
from llamadyn.guard.loops import Loop
from llamadyn.guard.loops.looks import is_prose
from llamadyn.guard.ngrams import repeated_ngram, wordless_tail
from llamadyn.guard.plan import Plan
from llamadyn.guard.stuck import SAME_RESULTS, is_stuck
from llamadyn.guard.toolcalls import call_error, parse_arguments
from llamadyn.guard.truncation import left_open
from llamadyn.guard.watch import Watch, loop_in_arguments
from llamadyn.wire.request import GuardedRequest

# A cap this small is there to cut the reply short, as for a title or a probe.
_DELIBERATE_CAP = 64
# Characters. Two choruses of a song stay below it.
_LONG_DOUBT = 700


@dataclass
class Verdict:
    draft: Draft
    watch: Watch
    request: GuardedRequest
    detection: Detection
    plan: Plan

    def fault(self, context_full: bool) -> Fault | None:
        if self.draft.finish_reason == "length":
            cut_off = None if context_full else self._truncated()
            return self._repetition(only_loops=bool(cut_off)) or cut_off or self.watch.bad_json
        if self.draft.finish_reason == "content_filter":
            return None
        looping = None if self.detection.repetition_requires_length_finish else self._repetition()
        return (
            looping or self.watch.bad_json or self._bad_call() or self._gave_up() or self._empty()
        )

    def _gave_up(self) -> Fault | None:
        """A continuation that stops at once has not finished what was cut."""
        draft, kept, cause = self.draft, self.plan.kept, self.plan.cause
        if cause is None or kept.prefill is None or cause.issue == "stuck" or draft.calls:
            return None
        if draft.content_between(kept.end.content, draft.content_length).strip():
            return None
        # Only a stream that broke after its last word has nothing to add.
        was_whole = (
            cause.issue in ("interrupted", "truncated")
            and cause.place != "exact"
            and draft.reasoning_length == kept.end.reasoning
            and not left_open(draft.content, self.watch.content.markup)
        )
        if not was_whole:
            keep = kept.end if draft.has_words else None
            return Fault("empty", "the model added nothing to its cut reply", keep, cut=Mark())
        return None

    def _repetition(self, only_loops: bool = False) -> Fault | None:
        def loop_in(text: str) -> Loop | None:
            return wordless_tail(text) or repeated_ngram(text, self.detection, only_loops)

        for call in self.draft.calls.values():
            if loop := loop_in(call.arguments.getvalue()):
                return loop_in_arguments(loop, None)
        if loop := loop_in(self.draft.content) or self._doubted_to_the_cap():
            return replace(self.watch.loop_in_content(loop), cut=None)
        if not self.draft.has_answer and (loop := loop_in(self.draft.reasoning)):
            return replace(self.watch.loop_in_reasoning(loop), cut=None)
        return None

    def _doubted_to_the_cap(self) -> Loop | None:
        """Prose that the detector was about to stop. Its period may be too long for the n-grams."""
        start = self.watch.content.certain(holds_calls=False)
        doubted = self.draft.content[start:]
        if self.draft.finish_reason != "length" or len(doubted) < _LONG_DOUBT:
            return None
        if self.watch.content.markup.is_code(start) or not is_prose(doubted):
            return None
        return Loop(start, len(doubted) // 2, f"it kept repeating up to the cap: {doubted[:80]!r}")

    def _truncated(self) -> Fault | None:
        field = self.request.cap_field
        if field and 0 <= (self.request.number(field) or 0) <= _DELIBERATE_CAP:
            return None
        keep = self.watch.before_calls
        arguments = (call.arguments.getvalue() for call in self.draft.calls.values())
        if keep.content < ALL or any(
            not text or parse_arguments(text) is None for text in arguments
        ):
            return Fault("truncated", "it was cut off in a tool call", keep, "exact")
        if not self.draft.has_answer:
            return Fault("truncated", "it was cut off before any answer", keep, "thinking")
        if what := left_open(self.draft.content, self.watch.content.markup):
            return Fault("truncated", f"it was cut off with {what} open", keep)
        if self.plan.kept.prefill and any(cause.issue == "truncated" for cause in self.plan.causes):
            # Its cap has been overruled once, and going on to the end costs only the rest.
            return Fault("truncated", "it was cut off again", keep)
        return None

    def _bad_call(self) -> Fault | None:
        if not self.detection.check_tool_calls:
            return None
        calls = [(call.name, call.arguments.getvalue()) for call in self.draft.calls.values()]
        for name, arguments in calls:
            if error := call_error(name, arguments, self.request.tools):
                return Fault("bad_tool_call", error, BEFORE_CALLS, "exact")
        if calls and all(is_stuck(*call, self.request.messages) for call in calls):
            name, arguments = calls[0]
            detail = f"{name}({arguments[:80]}) got the same result {SAME_RESULTS} times running"
            return Fault("stuck", detail, None, "exact")
        return None

    def _empty(self) -> Fault | None:
        if self.draft.has_answer or not (
            self.request.expects_answer or self.draft.reasoning_length
        ):
            return None
        what = "thinking, but no answer" if self.draft.reasoning_length else "nothing"
        return Fault("empty", f"the model wrote {what}", None)
