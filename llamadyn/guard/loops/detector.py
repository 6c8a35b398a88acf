"""Runs the rules over a channel of text, at offsets that the text alone decides."""

from collections.abc import Callable
from dataclasses import dataclass

from llamadyn.guard.loops import drift
from llamadyn.guard.loops.blanks import Blanks
from llamadyn.guard.loops.growth import Growth
from llamadyn.guard.loops.nesting import Nesting
from llamadyn.guard.loops.repeats import CountingRepeats, ExactRepeats
from llamadyn.guard.loops.tape import STEP, TAPE_BYTES, Suspicion, Tape

# A character beyond ASCII is often a token by itself, so such text is looked at more often.
_WIDE_STEP = STEP // 2
# The costlier rules run at every so many steps.
_SLOW_EVERY = 8
_FAR_EVERY = 24
# After three copies, doubt outlasts a break by this many bytes: a loop may stumble and go on.
_GRACE = 60
# This much of an inexact stretch, found in the request, shows that it is being copied.
_QUOTE_BYTES = 512
# A retry gets this many bytes to leave the loop, by when the rules have looked past the kept text.
_FRESH_CHANCE = 260
_DETAIL_CHARACTERS = 80


@dataclass(frozen=True)
class Loop:
    # The offset where the first copy ends: the text before it is worth keeping.
    keep: int
    # Characters in one copy.
    period: int
    detail: str


class LoopDetector:
    """Watches one channel: content, reasoning, or one call's arguments.

    `is_code(offset)` says whether that character is in a code block, and `is_quoted(text)` whether
    the request holds that text. `wary` is for a retry after a loop. After each `feed`, the text
    from the offset `doubt_from` on may turn out to be a loop.
    """

    def __init__(
        self,
        is_code: Callable[[int], bool],
        is_quoted: Callable[[str], bool],
        *,
        wary: bool = False,
    ) -> None:
        self.doubt_from: int | None = None
        self._is_quoted = is_quoted
        self._tape = tape = Tape(is_code)
        self._exact = ExactRepeats(tape, wary)
        self._counting = CountingRepeats(tape, wary)
        drifts = (drift.WARY_PROSE, drift.WARY_CODE) if wary else (drift.PROSE,)
        self._slow_rules: list[Blanks | Growth | Nesting | drift.Drift] = [
            Blanks(tape),
            Growth(tape),
            Nesting(tape),
            *(drift.Drift(tape, staleness) for staleness in (*drifts, drift.ANYTHING)),
        ]
        self._slow_suspicions: list[Suspicion] = []
        self._pending = ""
        self._step = STEP
        self._steps = 0
        self._doubt_until = 0
        self._excused_until = 0
        self._no_verdict_until = 0
        self._loop: Loop | None = None

    def feed(self, text: str) -> Loop | None:
        """Once there is a loop, every later call returns it too."""
        pending = self._pending + text
        done = 0
        while len(pending) - done >= self._step:
            if self._loop:
                pending = ""
                break
            piece = pending[done : done + self._step]
            done += self._step
            self._step = STEP if piece.isascii() else _WIDE_STEP
            self._examine(self._tape.append(piece))
        self._pending = pending[done:] if done else pending
        return self._loop

    def excuse_kept(self, text: str) -> None:
        """Before feeding the text that a retry goes on from. Only new text can show a loop."""
        self._no_verdict_until = len(text.encode(errors="replace")) + _FRESH_CHANCE

    def _examine(self, chunk: bytes) -> None:
        self._steps += 1
        far = not self._steps % _FAR_EVERY
        if far:
            del self._tape.recent[:-TAPE_BYTES]
        if not self._steps % _SLOW_EVERY:
            self._slow_suspicions = [
                found for rule in self._slow_rules if (found := rule.examine())
            ]
        exact = self._exact.examine(chunk, far)
        counting = self._counting.examine(chunk, far)
        if exact or counting or self._slow_suspicions or self.doubt_from is not None:
            self._weigh([found for found in (exact, counting, *self._slow_suspicions) if found])

    def _weigh(self, suspicions: list[Suspicion]) -> None:
        position = self._tape.position
        if position > self._doubt_until:
            self.doubt_from = None
        if position < self._excused_until:
            return
        for suspicion in suspicions:
            if position < suspicion.doubt_at:
                continue
            if self.doubt_from is None or suspicion.keep < self.doubt_from:
                self.doubt_from = suspicion.keep
            if self._tape.offset - suspicion.keep >= 2 * suspicion.period:
                self._doubt_until = position + _GRACE
            if position < max(suspicion.stop_at, self._no_verdict_until):
                continue
            if self._is_copied(suspicion):
                self._excuse(suspicion)
            else:
                self._loop = self._describe(suspicion)
            return

    def _is_copied(self, suspicion: Suspicion) -> bool:
        start, end = suspicion.start, suspicion.stop_at
        # A part of an exact run is in the request if a few copies are, so all of it must be.
        if suspicion.variation:
            start = max(start, end - _QUOTE_BYTES)
        # The two ends may match the run by chance, and not come from the source.
        stretch = self._tape.between(start + STEP, end - STEP)
        return end - start <= TAPE_BYTES and self._is_quoted(stretch)

    def _excuse(self, suspicion: Suspicion) -> None:
        """Searching the request is costly, so the longer a copy goes on, the less often we ask."""
        position = self._tape.position
        span = min(position - suspicion.start, TAPE_BYTES)
        self._excused_until = suspicion.stop_at = position + max(_QUOTE_BYTES, span) // 4
        self.doubt_from = None

    def _describe(self, suspicion: Suspicion) -> Loop:
        keep, period = suspicion.keep, suspicion.period
        repeated = self._tape.last(TAPE_BYTES)[keep - self._tape.offset :]
        shown = repeated[: min(period, _DETAIL_CHARACTERS)] + "…" * (period > _DETAIL_CHARACTERS)
        copies = 1 + round((self._tape.offset - keep) / period)
        return Loop(keep, period, f"{copies} copies of {shown!r} {suspicion.variation}".rstrip())
