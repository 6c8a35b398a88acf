"""The rule for whitespace without end, in any mixture, plain or escaped as in JSON."""

import re

from llamadyn.guard.loops.tape import Suspicion, Tape

# Read backwards, so "n\" is an escaped newline.
_BLANKS = re.compile(rb"(?:\s|[nrt]\\)*")
# Deep indentation stays under these. A table's padding is left to the rule for exact repeats.
_DOUBT_BYTES = 96
_STOP_BYTES = 512


class Blanks:
    def __init__(self, tape: Tape) -> None:
        self._tape = tape

    def examine(self) -> Suspicion | None:
        tape = self._tape
        blanks = _BLANKS.match(tape.recent[: -2 * _STOP_BYTES : -1].removeprefix(b"\\"))
        if not blanks or (size := blanks.end()) < _DOUBT_BYTES or tape.in_table_row():
            return None
        start = tape.position - size
        stop_at = tape.position if size >= _STOP_BYTES else start + 2 * _STOP_BYTES
        return Suspicion(start, start, stop_at, tape.offset_before(size), 1, "or other blanks")
