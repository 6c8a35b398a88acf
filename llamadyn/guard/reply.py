"""One attempt's reply on its way through the detectors and the gate."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from llamadyn.config.settings import Detection
from llamadyn.guard.draft import ALL, Draft, Mark
from llamadyn.guard.faults import BEFORE_CALLS, Fault
from llamadyn.guard.gate import Gate, Piece, Policy
from llamadyn.guard.penalty_scope import PenaltyScope
from llamadyn.guard.plan import Kept, Plan
from llamadyn.guard.textcalls import read_calls
from llamadyn.guard.verdict import Verdict
from llamadyn.guard.watch import Watch
from llamadyn.wire.chunks import Delta, shortened, unfinished
from llamadyn.wire.jsonio import dumps, loads
from llamadyn.wire.request import GuardedRequest


@dataclass(frozen=True)
class Rules:
    """What holds for every attempt at one request."""

    request: GuardedRequest
    detection: Detection
    policy: Policy
    send: Callable[[list[bytes]], None]
    # Called while handling an exception from a detector.
    report_crash: Callable[[], None]


@dataclass(frozen=True)
class Rescue:
    """Tool calls that were left as text: where they start, and their names and arguments."""

    start: Mark
    calls: list[tuple[str, str]]


class GuardedReply:
    def __init__(self, rules: Rules, plan: Plan) -> None:
        self._rules = rules
        self._plan = plan
        self._policy = policy = rules.policy
        # Two thoughts side by side would confuse, so a later one waits to be accepted.
        self._shows_reasoning = policy.live_content or (policy.live_reasoning and not plan.retries)
        self.gate = Gate(rules.send, plan.kept.shown, plan.kept.held)
        self.end = plan.kept.end
        self.draft = Draft()
        self.drafts = {0: self.draft}
        self._watches: dict[int, Watch] = {}
        self._scope: PenaltyScope | None = None
        self._checking = True
        self.draft.add(Delta(reasoning=plan.kept.reasoning, content=plan.kept.content))
        try:
            self._start_watching(plan)
        except Exception:
            self._stop_checking()

    def _start_watching(self, plan: Plan) -> None:
        watch = self._watch(0, wary=any(cause.issue == "repetition" for cause in plan.causes))
        watch.reasoning.feed_kept(plan.kept.reasoning)
        watch.content.feed_kept(plan.kept.content)
        if plan.cause and plan.penalised and self._policy.continues:
            self._scope = PenaltyScope(self.draft, watch, plan.cause, plan.retries)

    def _watch(self, choice: int, wary: bool = False) -> Watch:
        rules = self._rules
        watch = Watch(self.drafts[choice], rules.request, rules.detection, wary)
        self._watches[choice] = watch
        return watch

    def _stop_checking(self) -> None:
        """A fault of ours must not cost the user a reply."""
        self._checking = False
        self._rules.report_crash()

    def add(self, frame: bytes, deltas: list[Delta]) -> Fault | Mark | None:
        """Returns a fault, or else what to keep if the reply must go on without penalties."""
        opaque, count = self.end.opaque, self.end.deltas
        waits = False
        stop: Fault | Mark | None = None
        for delta in deltas:
            draft = self.drafts.get(delta.choice) or self.drafts.setdefault(delta.choice, Draft())
            arguments = draft.add(delta)
            if delta.finish_reason or (delta.other and not self._policy.live_content):
                waits = True
            if not delta.is_token:
                continue
            count += 1
            if delta.calls or delta.signed or (delta.choice and delta.content):
                opaque += max(1, sum(len(text) for _, text in arguments))
            if self._checking and stop is None:
                try:
                    stop = self._inspect(delta, arguments, opaque)
                except Exception:
                    self._stop_checking()
        grew = count > self.end.deltas
        self.end = Mark(self.draft.reasoning_length, self.draft.content_length, opaque, count)
        piece = Piece(frame, self.end, waits)
        if grew and stop is None and self._shows_reasoning:
            self.gate.offer(piece, self._certain())
        else:
            self.gate.hold(piece)
        return stop

    def _inspect(
        self, delta: Delta, arguments: list[tuple[int, str]], opaque: int
    ) -> Fault | Mark | None:
        watch = self._watches.get(delta.choice) or self._watch(delta.choice)
        if fault := watch.add(delta, arguments, opaque):
            return self._of_whole_reply(fault)
        return self._scope.end(delta) if self._scope else None

    def _certain(self) -> Mark:
        policy = self._policy
        reasoning = content = ALL
        if self._checking:
            reasoning, content = self._watches[0].certain(not policy.live_blocks)
            if self._scope:
                content = min(content, self._scope.certain)
        # Blank content waits too: once it is out, no retry could think again.
        if not (policy.live_content and self.draft.has_words):
            content = self.gate.shown.content
        return Mark(reasoning, content, ALL if policy.live_blocks else 0)

    def _of_whole_reply(self, fault: Fault) -> Fault:
        """Places in one of several choices are no places in the stream."""
        if len(self.drafts) == 1:
            return fault
        return replace(fault, keep=None, cut=fault.cut and Mark())

    @property
    def finished(self) -> bool:
        return all(draft.finish_reason for draft in self.drafts.values())

    @property
    def held_edit(self) -> bool:
        return any(watch.content.markup.edits for watch in self._watches.values())

    def interrupted(self, detail: str) -> Fault:
        keep = self._watches[0].before_calls if self._checking else BEFORE_CALLS
        return Fault("interrupted", detail, keep, "prose" if self.end.within(keep) else "exact")

    def judge(self, context_full: bool) -> Fault | Rescue | Mark | None:
        """For a reply that the upstream has finished. A mark means what it does for `add`."""
        if not self._checking:
            return None
        try:
            spoilt = self._scope and self._scope.end_at_finish()
            return spoilt or self._rescue() or self._verdict(context_full)
        except Exception:
            self._stop_checking()
            return None

    def _verdict(self, context_full: bool) -> Fault | None:
        request, detection = self._rules.request, self._rules.detection
        for choice, draft in self.drafts.items():
            watch = self._watches.get(choice) or self._watch(choice)
            watch.end()
            if fault := Verdict(draft, watch, request, detection, self._plan).fault(context_full):
                return self._of_whole_reply(fault)
        return None

    def _rescue(self) -> Rescue | None:
        draft, watch = self.draft, self._watches[0]
        if draft.finish_reason != "stop" or draft.calls or len(self.drafts) > 1:
            return None
        track = watch.content if draft.has_words else watch.reasoning
        at = track.calls_from
        start = Mark(content=at) if draft.has_words else Mark(reasoning=at)
        if at == ALL or not self.gate.shown.within(start):
            return None
        text = draft.content if draft.has_words else draft.reasoning
        calls = read_calls(text[at:], self._rules.request.tools)
        return Rescue(start, calls) if calls else None

    def kept_until(self, limit: Mark, tokens_at: Callable[[Mark], int]) -> Kept:
        """The reply up to a delta's end, for the next attempt to go on from."""
        end = self.gate.boundary(Mark(limit.reasoning, limit.content, 0, limit.deltas))
        if not self.draft.content[: end.content].strip():
            end = self.gate.boundary(Mark(end.reasoning, self.gate.shown.content, 0))
        held = [Piece(_unfinished_frame(piece), piece.end) for piece in self.gate.held_until(end)]
        reasoning, content = self.draft.reasoning, self.draft.content
        return Kept(
            reasoning[: end.reasoning],
            content[: end.content],
            end,
            self.gate.shown,
            held,
            tokens_at(end),
        )

    def frames_until(self, limit: Mark) -> list[bytes]:
        """What the client still lacks of the reply up to `limit`, even inside a delta."""
        frames = []
        before = self.gate.shown
        for piece in self.gate.held:
            if not piece.end.within(limit):
                reasoning = limit.reasoning - before.reasoning
                content = limit.content - before.content
                if reasoning >= 0 and content >= 0:
                    content = content if piece.end.reasoning <= limit.reasoning else 0
                    frames.append(dumps(shortened(loads(piece.frame), reasoning, content)))
                break
            # What follows the last token is the upstream's own ending.
            if 0 < self.end.deltas == before.deltas:
                break
            frames.append(_unfinished_frame(piece))
            before = piece.end
        return frames


def _unfinished_frame(piece: Piece) -> bytes:
    return dumps(unfinished(loads(piece.frame))) if piece.waits else piece.frame
