"""The rule for text that says nothing new, though no two copies are quite the same."""

from dataclasses import dataclass
from string import punctuation, whitespace

from llamadyn.guard.loops.looks import has_figures, is_prose
from llamadyn.guard.loops.tape import DIGITS, NEVER, TAPE_BYTES, Suspicion, Tape

_MARKS = (punctuation + whitespace).encode()
# This much text tells whether it is prose.
_SAMPLE = 160
# So many fresh probes in a row show that the text has moved on.
_FRESH_START = 12
# A stale probe is a third copy, so the cut goes back towards the second, by this much at most.
_LEAD_IN = 160


@dataclass(frozen=True)
class Staleness:
    """Every `spacing` bytes, a probe is stale if it has come twice already within `reach`.

    A stale probe adds `spacing` to a score and a fresh one takes off `fresh_weight` times as much,
    so the score climbs only while the stale share is above fresh_weight / (fresh_weight + 1).
    """

    probe: int
    spacing: int
    reach: int
    fresh_weight: float
    doubt_score: int
    stop_score: int
    prose_only: bool = False
    # Whether numbers, blanks and symbols always count as fresh: data is made of them.
    words_only: bool = True


# Cumulative songs, such as The Twelve Days of Christmas, stay under this.
PROSE = Staleness(12, 32, 3072, 1.5, doubt_score=800, stop_score=2000, prose_only=True)
# The last resort, for any text at all: beyond the patience of every other rule.
ANYTHING = Staleness(48, 512, TAPE_BYTES, 3, doubt_score=36000, stop_score=48000, words_only=False)
# Under a penalty a loop is misspelt every few words, so only short probes still match.
WARY_PROSE = Staleness(8, 8, 3072, 1, doubt_score=80, stop_score=320, prose_only=True)
WARY_CODE = Staleness(16, 16, 3072, 2, doubt_score=1200, stop_score=2400)


def _is_wordy(probe: bytearray) -> bool:
    has_digit = probe.translate(None, DIGITS) != probe
    return not has_digit and 2 * len(probe.translate(None, _MARKS)) >= len(probe)


class Drift:
    def __init__(self, tape: Tape, staleness: Staleness) -> None:
        self._tape = tape
        self._staleness = staleness
        self._probed = self._last_stale = staleness.probe
        self._score = 0.0
        # Where the score last rose from nothing, as a position and an offset.
        self._start = self._keep = 0
        self._period = 1

    def examine(self) -> Suspicion | None:
        tape, rule = self._tape, self._staleness
        stop_at = NEVER
        while self._probed + rule.spacing <= tape.position:
            self._probed += rule.spacing
            back = tape.position - self._probed
            if self._is_stale(len(tape.recent) - back):
                if not self._score:
                    self._start = self._probed
                    self._keep = tape.offset_before(back + rule.probe + min(self._period, _LEAD_IN))
                self._last_stale = self._probed
                self._score = min(self._score + rule.spacing, rule.stop_score)
                if self._score == rule.stop_score:
                    stop_at = min(stop_at, self._probed)
            elif self._probed - self._last_stale >= _FRESH_START * rule.spacing:
                self._score = 0
            else:
                self._score = max(0, self._score - rule.spacing * rule.fresh_weight)
        if self._score < rule.doubt_score:
            return None
        period = max(1, tape.offset - tape.offset_before(self._period))
        return Suspicion(self._start, self._start, stop_at, self._keep, period, "with changes")

    def _is_stale(self, end: int) -> bool:
        tape, rule = self._tape, self._staleness
        if rule.prose_only and tape.in_code():
            return False
        recent = tape.recent
        start = end - rule.probe
        probe = recent[start:end]
        if rule.words_only and not _is_wordy(probe):
            return False
        earliest = max(0, start - rule.reach)
        latest = recent.rfind(probe, earliest, start)
        if latest < 0 or recent.rfind(probe, earliest, latest) < 0:
            return False
        self._period = start - latest
        if not rule.prose_only:
            return True
        sample = tape.last(_SAMPLE)
        return is_prose(sample) and not has_figures(sample)
