"""The rule for text that says nothing new, though no two copies are quite the same."""

from dataclasses import dataclass

from llamadyn.guard.loops.looks import is_prose
from llamadyn.guard.loops.tape import Suspicion, Tape

_DIGITS = b"0123456789"
_FAR_OFF = 1 << 62
# This much text tells whether it is prose.
_SAMPLE = 160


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
    # Whether a probe with a digit in it is always fresh, as numbers are what data is made of.
    spares_numbers: bool = True


# Cumulative songs, such as The Twelve Days of Christmas, stay under this.
PROSE = Staleness(12, 32, 3072, 1.5, doubt_score=800, stop_score=2400, prose_only=True)
# The last resort, for any text at all: beyond the patience of every other rule.
ANYTHING = Staleness(48, 192, 8192, 3, doubt_score=36000, stop_score=48000, spares_numbers=False)
# Under a penalty a loop is misspelt every few words, so only short probes still match.
WARY_PROSE = Staleness(8, 8, 3072, 1, doubt_score=80, stop_score=320, prose_only=True)
WARY_CODE = Staleness(16, 16, 3072, 2, doubt_score=400, stop_score=1200)


class Drift:
    def __init__(self, tape: Tape, staleness: Staleness) -> None:
        self._tape = tape
        self._staleness = staleness
        self._probed = staleness.probe
        self._score = 0.0
        # Where the score last rose from nothing, as a position and an offset.
        self._start = self._keep = 0
        self._period = 1
        self._suspicion: Suspicion | None = None

    def examine(self) -> Suspicion | None:
        tape, rule = self._tape, self._staleness
        while self._probed + rule.spacing <= tape.position:
            self._probed += rule.spacing
            back = tape.position - self._probed
            if not self._is_stale(len(tape.recent) - back):
                self._score = max(0.0, self._score - rule.spacing * rule.fresh_weight)
                continue
            if not self._score:
                self._start, self._keep = self._probed, tape.offset_before(back + rule.probe)
            self._score += rule.spacing
        if self._score < rule.doubt_score:
            self._suspicion = None
            return None
        if not self._suspicion:
            unit = tape.last(self._period)
            self._suspicion = Suspicion(self._start, 0, _FAR_OFF, self._keep, unit, "with changes")
        if self._score >= rule.stop_score and self._suspicion.stop_at == _FAR_OFF:
            self._suspicion.stop_at = tape.position
        return self._suspicion

    def _is_stale(self, end: int) -> bool:
        tape, rule = self._tape, self._staleness
        if rule.prose_only and tape.in_code():
            return False
        recent = tape.recent
        start = end - rule.probe
        probe = recent[start:end]
        if rule.spares_numbers and probe.translate(None, _DIGITS) != probe:
            return False
        earliest = max(0, start - rule.reach)
        latest = recent.rfind(probe, earliest, start)
        if latest < 0 or recent.rfind(probe, earliest, latest) < 0:
            return False
        self._period = start - latest
        return not rule.prose_only or is_prose(tape.last(_SAMPLE))
