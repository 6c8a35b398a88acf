"""Text for a terminal or a log line."""

import re

_LINE_BREAKS = re.compile(r"[\t\n\v\f\r\x85\u2028\u2029]+")
_UNSAFE = re.compile(
    r"["
    r"\x00-\x1f\x7f-\x9f"  # Controls: ESC and CSI begin escape sequences.
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # These reorder the text around them.
    r"\ud800-\udfff"  # Half a surrogate pair cannot be encoded.
    r"]"
)


def printable(text: str) -> str:
    """`text` on one line, with U+FFFD in place of anything that a terminal would act on."""
    if text.isprintable():
        return text
    return _UNSAFE.sub("\ufffd", _LINE_BREAKS.sub(" ", text))


def duration(milliseconds: float) -> str:
    if milliseconds < 1000:
        return f"{milliseconds:.0f}ms"
    if milliseconds < 100_000:
        return f"{milliseconds / 1000:.1f}s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return f"{minutes}m{seconds:02}s"
