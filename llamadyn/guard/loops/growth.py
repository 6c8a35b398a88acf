"""The rule for a name that grows with every copy: `total`, `total_sum`, `total_sum_sum`."""

import re

from llamadyn.guard.loops.looks import has_words
from llamadyn.guard.loops.tape import LINE_END, NEVER, Suspicion, Tape

# No commas: lists of one value, such as the types of a tuple, come in every length.
_STUTTER = re.compile(rb"([-_ .A-Z][\w .-]{2,23}?)\1\1+")
# In snake_case or camelCase.
_NAME_PART = re.compile(rb"_\w+|(?:[A-Z][a-z]+)+")
# The newest text is searched for a stutter, and more of it for the shorter forms.
_NEWEST = 160
_REACH = 4096
# People do write `next_next_next`, and they go further with `.parent` or `great-`.
_NAME_BYTES = 27
_PHRASE_COPIES = 8


def _is_wordy(piece: bytes) -> bool:
    """Triangles of stars or numbers grow too, and so may the runs in base64."""
    return has_words(piece.decode()) and (not piece.isalnum() or bool(_NAME_PART.fullmatch(piece)))


class Growth:
    def __init__(self, tape: Tape) -> None:
        self._tape = tape

    def examine(self) -> Suspicion | None:
        recent = self._tape.recent
        for stutter in _STUTTER.finditer(recent, max(0, len(recent) - _NEWEST)):
            piece = bytes(stutter[1])
            if _is_wordy(piece) and (found := self._staircase(piece, stutter.end())):
                return found
        return None

    def _staircase(self, piece: bytes, end: int) -> Suspicion | None:
        """Whether the piece came ever more often in a row, which is a loop once it is too often."""
        tape = self._tape
        size = len(piece)
        firsts: list[int] = []
        at = max(0, end - _REACH)
        while (at := tape.recent.find(piece * (len(firsts) + 1), at, end)) >= 0:
            firsts.append(at)
        steps = sorted(set(firsts[1:]))
        if _NAME_PART.fullmatch(piece):
            too_long = len(firsts) * size >= _NAME_BYTES
        else:
            too_long = len(firsts) >= _PHRASE_COPIES and len(steps) >= _PHRASE_COPIES // 2
        if len(steps) < 2:
            return None
        line_ends = LINE_END.finditer(tape.recent, max(0, steps[0] - _NEWEST), steps[0])
        cut = max((found.end() for found in line_ends), default=steps[0])
        back = len(tape.recent) - cut
        start = tape.position - back
        stop_at = tape.position - len(tape.recent) + end if too_long else NEVER
        period = (steps[-1] - steps[0]) // (len(steps) - 1)
        variation = f"growing by {piece.decode()!r}"
        return Suspicion(start, start, stop_at, tape.offset_before(back), period, variation)
