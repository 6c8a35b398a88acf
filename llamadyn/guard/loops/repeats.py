"""Rules for a unit that comes again and again: exactly, or with other numbers in it."""

import re
from string import digits, whitespace

from llamadyn.guard.loops import patience
from llamadyn.guard.loops.looks import NUMBER, has_words, is_prose, list_items
from llamadyn.guard.loops.patience import Patience
from llamadyn.guard.loops.runs import NEAR_PERIOD, Run, follow
from llamadyn.guard.loops.tape import DIGITS, NEVER, STEP, TAPE_BYTES, Suspicion, Tape

_VALUE = re.compile(r"[\w.]*\w")
_JOINER = re.compile(r"[:/=+*]")
_REGEX_PIECE = re.compile(r"(?=.*[*+?])[^\s,]+")
_BASE64 = re.compile(r"(?=.*[A-Z])[A-Za-z0-9+/]+")
_BLANK_ROW = re.compile(r"(?=.*\n)(?:\s*\|){3,12}\s*")
_EMPTY_ELEMENT = re.compile(r"<(\w+)[^<>]*></\1>")
_LABEL = re.compile(r"""["'][A-Za-z_]{2,12}\\?["'],""")
_BREAK = re.compile(r"\n+|[.!?]\s+|[。！？]")
# How far the end of the first copy is moved to reach the end of its line or sentence.
_BREAK_REACH = 16
# Healthy sentences often share most of their words with the one before, so doubt comes late.
_DOUBT_COPIES = 1.95
_COPIES_BETWEEN_LOOKS = 16
_DIGITS_READ = 18


class ExactRepeats:
    def __init__(self, tape: Tape, wary: bool) -> None:
        self._tape = tape
        self._wary = wary
        self._run: Run | None = None
        self._suspicion: Suspicion | None = None

    def examine(self, chunk: bytes, far: bool) -> Suspicion | None:
        tape = self._tape
        run = follow(self._run, tape.recent, len(chunk), far)
        if run is not self._run:
            self._run, self._suspicion = run, None
        if (
            run
            and not self._suspicion
            and _is_twice(run)
            and (run.matched >= run.period or not tape.in_code())
        ):
            kind = self._kind(_upright(tape.last(run.period)))
            self._suspicion = _suspect(tape, run.matched, run.period, kind, self._wary)
        return self._suspicion

    def _kind(self, unit: str) -> Patience:
        spaced = unit.replace("\\n", "\n")
        if _BASE64.fullmatch(unit):
            return patience.VALUES
        if set(unit) in ({" "}, {"-"}, {"="}) and self._tape.in_table_row():
            return patience.PADDING
        if _EMPTY_ELEMENT.search(spaced * 2) and spaced.count("<") == 2:
            return patience.DRAWING
        if len(set(_VALUE.findall(spaced))) == 1 and _LABEL.search(spaced * 2):
            return patience.LABELS
        if has_words(unit):
            return patience.PROSE if not self._tape.in_code() and is_prose(unit) else patience.CODE
        if "," in unit:
            return patience.VALUES
        values = set(_VALUE.findall(spaced))
        if _BLANK_ROW.fullmatch(spaced) and not self._tape.in_code():
            return patience.BLANK_ROWS
        if not values or unit.isalnum():
            has_rows = "\n" in spaced and spaced.strip(whitespace + "\\")
            return patience.DRAWING if has_rows else patience.DIVIDER
        if len(values) == 1 and _REGEX_PIECE.fullmatch(spaced):
            return patience.DIVIDER
        if len(values) == 1 or not _JOINER.search(spaced):
            return patience.VALUES
        return patience.COMPOUND_ROWS if "\n" in spaced else patience.COMPOUND


class CountingRepeats:
    """Looks for runs in a copy of the text that has no digits."""

    def __init__(self, tape: Tape, wary: bool) -> None:
        self._tape = tape
        self._wary = wary
        self._shape = bytearray()
        self._last_digit = -TAPE_BYTES
        self._run: Run | None = None
        self._suspicion: Suspicion | None = None
        # The run's kind, once that is known to be a kind of data.
        self._data: Patience | None = None
        self._judge_at = 0

    def examine(self, chunk: bytes, far: bool) -> Suspicion | None:
        added = chunk.translate(None, DIGITS)
        self._shape += added
        if far:
            del self._shape[:-TAPE_BYTES]
        if len(added) < len(chunk):
            self._last_digit = self._tape.position
        since_digit = self._tape.position - self._last_digit
        if since_digit > NEAR_PERIOD and not far and not self._run:
            return None
        run = follow(self._run, self._shape, len(added), far and since_digit < TAPE_BYTES)
        if run is not self._run:
            self._run, self._suspicion, self._data, self._judge_at = run, None, None, 0
        if run and self._judge_at <= run.matched and _is_twice(run):
            self._judge(run)
        return self._suspicion

    def _judge(self, run: Run) -> None:
        """At first sight, again once three copies show which numbers change, and for data often."""
        tape = self._tape
        settled = run.matched >= 2 * run.period
        self._judge_at = NEVER if settled else 2 * run.period
        if not settled and tape.in_code():
            return
        unit = self._last_copies(run, 1)
        if not NUMBER.search(unit):
            return
        steps = self._steps(run) if settled else [(1, 1)]
        kind = self._data or self._kind(unit, changing=sum(last != 0 for _, last in steps))
        if settled and kind in (patience.NUMBERS, patience.NUMBERED_CODE):
            # A loop counts in even steps. Measurements do not, and may go on as long as they like.
            self._data, self._judge_at = kind, run.matched + _COPIES_BETWEEN_LOOKS * run.period
            if any(before != last for before, last in steps):
                self._suspicion = None
                return
        period = len(unit.encode())
        suspicion = _suspect(tape, self._with_digits(run.matched), period, kind, self._wary)
        suspicion.variation = "with other numbers"
        self._suspicion = suspicion

    def _kind(self, unit: str, changing: int) -> Patience:
        sample = _upright(unit)
        if not has_words(sample):
            return patience.NUMBERS
        items = list_items(unit * 3) - list_items(unit * 2)
        if not 0 < changing <= max(1, items) or not is_prose(sample.replace("\\n", "\n")):
            return patience.NUMBERED_CODE
        is_list = items > 0
        if self._tape.in_code():
            return patience.COUNTING_PROSE if is_list else patience.NUMBERED_CODE
        return patience.LIST_ITEMS if is_list else patience.COUNTING_PROSE

    def _steps(self, run: Run) -> list[tuple[int, int]]:
        """By how much each number of the unit changed, in the last copy but one and in the last."""
        numbers = [int(text[-_DIGITS_READ:]) for text in NUMBER.findall(self._last_copies(run, 3))]
        each = len(numbers) // 3
        columns = zip(numbers[-3 * each :], numbers[-2 * each :], numbers[-each:], strict=False)
        return [(second - first, third - second) for first, second, third in columns]

    def _last_copies(self, run: Run, copies: int) -> str:
        """With any number that leads up to them, in place of an unfinished one at their end."""
        return self._tape.last(self._with_digits(copies * run.period + 1) - 1).rstrip(digits)

    def _with_digits(self, size: int) -> int:
        """How many bytes of the text hold the last `size` bytes of its shape."""
        recent = self._tape.recent
        start = len(recent)
        while size and start:
            piece = recent[max(0, start - size) : start]
            start -= len(piece)
            size = len(piece) - len(piece.translate(None, DIGITS))
        return len(recent) - start


def _is_twice(run: Run) -> bool:
    """Whether the second copy may be whole by the next look."""
    return run.period + run.matched + STEP >= run.period * _DOUBT_COPIES


def _upright(unit: str) -> str:
    """A unit may start in the middle of a word: turn it so that it starts between two."""
    edge = re.search(r"[\s,\\]", unit)
    return unit[edge.start() :] + unit[: edge.end()] if edge else unit


def _suspect(tape: Tape, matched: int, period: int, kind: Patience, wary: bool) -> Suspicion:
    start = tape.position - matched - period
    unit = tape.last(period)
    limit = period * kind.copies(unit, period, wary)
    return Suspicion(
        start=start,
        doubt_at=start + int(limit * kind.doubt_share),
        stop_at=start + int(limit),
        keep=_first_copy_end(tape, matched, len(unit)),
        period=len(unit),
    )


def _first_copy_end(tape: Tape, matched: int, period: int) -> int:
    """A run starts early when the text before it happens to end as its unit does."""
    keep = tape.offset_before(matched)
    before = tape.offset_before(matched + 3)
    nearby = tape.last(matched + 3)[: keep - before + min(_BREAK_REACH, period // 2)]
    ends = (before + found.end() for found in _BREAK.finditer(nearby))
    return next((end for end in ends if end >= keep), keep)
