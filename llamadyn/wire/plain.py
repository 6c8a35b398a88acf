"""Nearly every frame of a stream is the one before it with other text, and needs no parsing."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from llamadyn.wire.chunks import REASONING_FIELDS, Delta
from llamadyn.wire.jsonio import JSONObject, loads

_TEXT_FIELDS = ("content", *REASONING_FIELDS)
_TEXT = re.compile(rb'"(?:content|reasoning_content|reasoning)":\s*("(?:[^"\\]|\\.)++")')
_decode_text = msgspec.json.Decoder(str).decode


class PlainShape:
    """The bytes around the text, in a frame that adds one text to the first choice."""

    def __init__(self, before: bytes, after: bytes, field: str) -> None:
        self._before = before
        self._after = after
        self.field = field

    @classmethod
    def of(cls, frame: bytes, chunk: JSONObject) -> "PlainShape | None":
        match chunk:
            case {"choices": [{"delta": dict(delta)} as choice]} if not chunk.get("usage"):
                fields = [name for name, value in delta.items() if value and name != "role"]
            case _:
                return None
        if len(fields) != 1 or fields[0] not in _TEXT_FIELDS or sum(map(bool, choice.values())) > 1:
            return None
        found = _TEXT.search(frame)
        if not found or _TEXT.search(frame, found.end()) or not isinstance(delta[fields[0]], str):
            return None
        return cls(frame[: found.start(1)], frame[found.end(1) :], fields[0])

    def text_in(self, frame: bytes) -> str:
        """Empty unless `frame` has this shape."""
        if not (frame.endswith(self._after) and frame.startswith(self._before)):
            return ""
        try:
            return _decode_text(frame[len(self._before) : -len(self._after)])
        except ValueError:
            return ""

    def delta(self, text: str) -> Delta:
        return Delta(0, "", text) if self.field == "content" else Delta(0, text)


def joined_chunks(frames: Iterable[bytes]) -> Iterator[JSONObject]:
    """The frames as chunks, with each run of one plain shape as a single chunk."""
    remaining = iter(frames)
    frame = next(remaining, None)
    while frame is not None:
        chunk = loads(frame)
        shape = PlainShape.of(frame, chunk)
        texts = []
        while (frame := next(remaining, None)) and shape and (text := shape.text_in(frame)):
            texts.append(text)
        if shape:
            chunk["choices"][0]["delta"][shape.field] += "".join(texts)
        yield chunk
