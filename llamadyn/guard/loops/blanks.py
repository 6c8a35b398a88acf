"""The rule for whitespace without end, in any mixture, plain or escaped as in JSON."""

import re

from llamadyn.guard.loops.tape import Suspicion, Tape

# Read backwards, so "n\" is an escaped newline.
_BLANKS = re.compile(rb"(?:\s|[nrt]\\)*")
# Deep indentation and the padding of a wide table stay under these.
_DOUBT_BYTES = 96
_STOP_BYTES = 512


class Blanks:
    def __init__(self, tape: Tape) -> None:
        self._tape = tape

    def examine(self) -> Suspicion | None:
        tape = self._tape
        blanks = _BLANKS.match(tape.recent[: -2 * _STOP_BYTES : -1].removeprefix(b"\\"))
        if not blanks or (size := blanks.end()) < _DOUBT_BYTES:
            return None
        start = tape.position - size
        stop_at = tape.position if size >= _STOP_BYTES else start + 2 * _STOP_BYTES
        return Suspicion(start, start, stop_at, tape.offset_before(size), 1, "or other blanks")
