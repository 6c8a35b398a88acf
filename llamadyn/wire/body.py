"""The body of an upstream's 200 as chunks, whether it comes as a stream or whole."""

from collections.abc import Callable
from typing import Any

from llamadyn.wire.chunks import member, objects
from llamadyn.wire.errors import APIError, too_large
from llamadyn.wire.jsonio import JSONObject, dumps, loads
from llamadyn.wire.request import GuardedRequest
from llamadyn.wire.sse import DONE, EventParser

MAX_WHOLE_BYTES = 64 << 20
_FAILED_FINISHES = ("error", "abort")


class BrokenReply(APIError):
    """An error under a 200, or something that is no reply."""


class BodyReader:
    def __init__(self, request: GuardedRequest, take: Callable[[bytes], bool]) -> None:
        """`take` gets each chunk's frame, and says whether it has had enough."""
        self._request = request
        self._take = take
        self._events: EventParser | None = None
        self._whole = bytearray()

    def feed(self, data: bytes) -> bool:
        """True once no more is wanted."""
        if self._events is not None:
            return self._take_events(self._events.feed(data))
        self._whole += data if self._whole else data.lstrip()
        if len(self._whole) > MAX_WHOLE_BYTES:
            raise too_large("The upstream's reply", MAX_WHOLE_BYTES)
        # Servers mislabel both forms, so the first byte decides.
        if self._whole[:1] in b"{[":
            return False
        self._events = EventParser()
        data, self._whole = bytes(self._whole), bytearray()
        return self.feed(data)

    def end(self) -> None:
        if self._events is not None:
            self._take_events(self._events.finish())
        elif self._whole:
            for chunk in self._request.chunks_of(_parse(bytes(self._whole))):
                self._take(dumps(chunk))

    def _take_events(self, events: list[bytes]) -> bool:
        for event in events:  # noqa: SIM110 (a generator costs a call for each token)
            if event == DONE or self._take(event):
                return True
        return False


def _parse(data: bytes) -> Any:
    try:
        return loads(data)
    except ValueError:
        raise _garbled(data) from None


def _garbled(data: bytes) -> BrokenReply:
    # Whole words only: half a key would not be recognised and hidden.
    shown = (data if len(data) < 80 else data[:80].rpartition(b" ")[0]).decode(errors="replace")
    return BrokenReply.ours(502, "upstream_garbled", f"The upstream sent no reply, but {shown!r}.")


def read_chunk(frame: bytes) -> JSONObject:
    """Raises BrokenReply if the frame is an error, or no chunk."""
    chunk = _parse(frame)
    if not isinstance(chunk, dict):
        raise _garbled(frame)
    if error := chunk.get("error"):
        code = member(error, "code", int)
        raise BrokenReply(code if code and 400 <= code < 600 else 502, dumps({"error": error}))
    for choice in objects(chunk.get("choices")):
        if (reason := choice.get("finish_reason")) in _FAILED_FINISHES:
            message = f'The upstream ended its reply with "{reason}".'
            raise BrokenReply.ours(502, "upstream_interrupted", message)
    return chunk
