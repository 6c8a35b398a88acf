"""The rule for a block that opens itself again and again, one level deeper each time."""

import re

from llamadyn.guard.loops.looks import has_words
from llamadyn.guard.loops.tape import LINE_END, NEVER, Suspicion, Tape

_INDENT = re.compile(rb"(?:[ \t]|\\t)*")
_DEEP = re.compile(rb"(?:\n|\\n)(?: {12}|(?:\t|\\t){4})")
_NEWEST = 192
# Enough to tell that a descent has begun, and so that more is worth reading.
_GLANCE = 2048
_REACH = 32768
_LONGEST_BLOCK = 6
_DOUBT_LEVELS = 4
# A syntax tree or a linked list, printed out, repeats its keys at every level.
_STOP_LEVELS = 24


def _is_deeper_copy(line: bytes, above: bytes) -> bool:
    indent = len(line) - len(above)
    return indent > 0 and line.endswith(above) and bool(_INDENT.fullmatch(line, 0, indent))


def _descent(lines: list[bytes]) -> tuple[int, int]:
    """How many of the last lines are deeper copies, and how many lines a copy has."""
    for size in range(1, _LONGEST_BLOCK + 1):
        count = 0
        while count + size < len(lines) and (
            _is_deeper_copy(lines[-count - 1], lines[-count - 1 - size])
        ):
            count += 1
        if count >= size:
            return count, size
    return 0, 1


class Nesting:
    def __init__(self, tape: Tape) -> None:
        self._tape = tape

    def examine(self) -> Suspicion | None:
        tape, recent = self._tape, self._tape.recent
        if not _DEEP.search(recent, max(0, len(recent) - _NEWEST)):
            return None
        for reach in _GLANCE, _REACH:
            *lines, unfinished = LINE_END.split(bytes(recent[-reach:]))
            count, size = _descent(lines)
            if count < _DOUBT_LEVELS - 1:
                return None
        levels = 1 + count // size
        if levels < _DOUBT_LEVELS or not has_words(
            b" ".join(lines[-size:]).decode(errors="ignore")
        ):
            return None
        line_end = 1 if recent.endswith(b"\n" + unfinished) else len(b"\\n")
        back = len(unfinished) + sum(len(line) + line_end for line in lines[-count:])
        start = tape.position - back
        keep = tape.offset_before(back)
        stop_at = tape.position if levels >= _STOP_LEVELS else NEVER
        period = (tape.offset - keep) // (levels - 1)
        return Suspicion(start, start, stop_at, keep, period, "ever more deeply nested")
