"""The end-of-reply check for repetition, for loops that the cap ended before we did."""

import re
from collections import deque

from llamadyn.config.settings import Detection
from llamadyn.guard.loops import Loop
from llamadyn.guard.loops.looks import has_words

_WORD = re.compile(r"\S+")
# Where there are no words to count, a tail this long that only repeats is a loop.
_BLANK_TAIL = 48
_SPACELESS_TAIL = 120
_SPACELESS_COPIES = 4
_LONGEST_SPACELESS_UNIT = 400
# A repeat further than this from the end did not use up the cap.
_RECENT_WORDS = 96
_EXCERPT = 120


def repeated_ngram(text: str, detection: Detection, only_loops: bool) -> Loop | None:
    """The latest dense repeat. `only_loops` lets code and data pass that merely look alike."""
    size, repeats = detection.repetition_ngram_size, detection.repetition_min_repeats
    window = detection.repetition_window_words or len(text)
    words = text.split()
    starts: dict[tuple[str, ...], deque[int]] = {}
    found: tuple[str, ...] | None = None
    found_at = 0
    for at, gram in enumerate(zip(*(words[i:] for i in range(size)), strict=False)):
        seen = starts.get(gram) or starts.setdefault(gram, deque(maxlen=repeats))
        seen.append(at)
        if len(seen) == repeats and at - seen[0] <= window:
            found, found_at = gram, at
    if found is None:
        return None
    period = starts[found][-1] - starts[found][-2] if repeats > 1 else size
    onset = starts[found][0]
    is_loop = (
        found_at + size >= len(words) - _RECENT_WORDS
        and words[onset : found_at - period] == words[onset + period : found_at]
        and has_words(" ".join(found))
    )
    if only_loops and not is_loop:
        return None
    while onset > 0 and words[onset - 1] == words[onset - 1 + period]:
        onset -= 1
    ends = [word.end() for word in _WORD.finditer(text)]
    keep = ends[onset + period - 1]
    detail = f'"{" ".join(found)[:_EXCERPT]}" occurs {repeats} times or more'
    return Loop(keep, keep - ends[onset] + len(words[onset]) + 1, detail)


def wordless_tail(text: str) -> Loop | None:
    """Whitespace, or a script without spaces, that repeats up to the end."""
    body = text.rstrip()
    if len(text) - len(body) >= _BLANK_TAIL:
        return Loop(len(body), 1, f"it ends in {len(text) - len(body)} characters of whitespace")
    if len(text[-_SPACELESS_TAIL:].split()) > _SPACELESS_COPIES:
        return None
    for period in range(1, min(_LONGEST_SPACELESS_UNIT, len(text)) + 1):
        unit = text[-period:]
        if text.endswith(unit * max(_SPACELESS_COPIES, _SPACELESS_TAIL // period)):
            onset = len(text)
            while text.endswith(unit, 0, onset):
                onset -= period
            copies = (len(text) - onset) // period
            return Loop(onset + period, period, f'"{unit[:_EXCERPT]}" ends it {copies} times')
    return None
