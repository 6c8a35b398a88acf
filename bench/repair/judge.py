"""Judges a repaired text without the product's detectors."""

import difflib
import re
import zlib

# Zlib finds near-copies too.
_STALE_RATIO = 0.25
_STRETCH = 800


def still_loops(text):
    """Some stretch of it is little but copies, exact or misspelt."""
    data = re.sub(r"\d+", "0", re.sub(r"[ \t]+", " ", text.lower())).encode()
    stretches = (data[at : at + _STRETCH] for at in range(0, len(data) - _STRETCH + 1, 100))
    return any(len(zlib.compress(part, 9)) < _STALE_RATIO * _STRETCH for part in stretches)


def ends_well(text, finish):
    return finish == "stop" and not still_loops(text)


def names_in(code):
    return set(re.findall(r"[A-Za-z]+_\w+|[a-z]+[A-Z]\w+", code))


def misspelt(known, code):
    """Names in `code` that are nearly, but not quite, one of `known`."""
    return {
        name for name in names_in(code) - known if difflib.get_close_matches(name, known, 1, 0.85)
    }
