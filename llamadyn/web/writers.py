"""The two forms in which a client gets a guarded reply."""

from collections.abc import Callable

from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import LoopingCall
from twisted.web.server import Request

from llamadyn.sampling.buckets import BUCKET_HEADER
from llamadyn.web.backpressure import BackPressure
from llamadyn.web.responses import JSON, set_headers, write_body, write_error
from llamadyn.wire.dialects import Dialect
from llamadyn.wire.errors import APIError, HeaderList
from llamadyn.wire.jsonio import JSONObject
from llamadyn.wire.request import GuardedRequest
from llamadyn.wire.sse import encode_event

# A keep-alive commits us to a 200, so the upstream gets this long to give its status first.
STATUS_SECONDS = 60
_CHECKS_PER_KEEP_ALIVE = 4


class WholeWriter:
    def __init__(self, response: Request, request: GuardedRequest) -> None:
        self._response = response
        self._request = request
        self._headers: HeaderList = []
        self.identity: JSONObject = {}
        self.frames_sent = 0

    def classified(self, bucket: str) -> None:
        self._response.setHeader(BUCKET_HEADER, bucket)

    def upstream_answered(self, headers: HeaderList, pause: Callable[[bool], None]) -> None:
        self._headers = headers

    def send(self, frames: list[bytes]) -> None:
        raise NotImplementedError("the gate holds everything for a client that does not stream")

    def finish(self, frames: list[bytes], dialect: Dialect) -> None:
        body = self._request.whole_reply(frames, dialect)
        self._set_headers(JSON)
        write_body(self._response, body)
        self._response.finish()

    def _set_headers(self, content_type: bytes) -> None:
        set_headers(self._response, self._headers)
        self._response.setHeader(b"Content-Type", content_type)

    def fail(self, error: APIError) -> None:
        write_error(self._response, error)
        self._response.finish()

    def close(self) -> None:
        pass


class StreamWriter(WholeWriter):
    def __init__(
        self, response: Request, request: GuardedRequest, clock: IReactorTime, keep_alive: float
    ) -> None:
        super().__init__(response, request)
        self._clock = clock
        self._back_pressure = BackPressure(response)
        self._status_due = clock.seconds() + STATUS_SECONDS
        self._silent_checks = 0
        ticker = LoopingCall(self._check_silence)
        ticker.clock = clock
        ticker.start(keep_alive / _CHECKS_PER_KEEP_ALIVE, now=False)
        self._ticker: LoopingCall | None = ticker

    def upstream_answered(self, headers: HeaderList, pause: Callable[[bool], None]) -> None:
        super().upstream_answered(headers, pause)
        self._back_pressure.apply_to(pause)
        self._status_due = 0

    def _check_silence(self) -> None:
        self._silent_checks += 1
        due = self._silent_checks >= _CHECKS_PER_KEEP_ALIVE
        if due and self._clock.seconds() >= self._status_due and not self._back_pressure.paused:
            self._write([self._request.keep_alive(self.identity)])

    def _write(self, events: list[bytes]) -> None:
        response = self._response
        if not response.startedWriting:
            self._set_headers(b"text/event-stream")
        self._silent_checks = 0
        response.write(b"".join(map(encode_event, events)))

    def send(self, frames: list[bytes]) -> None:
        self.frames_sent += len(frames)
        self._write(frames)

    def finish(self, frames: list[bytes], dialect: Dialect) -> None:
        self._write(self._request.last_events(frames))
        self._back_pressure.finish_request()

    def fail(self, error: APIError) -> None:
        if self._response.startedWriting:
            self._write([error.as_frame()])
        else:
            write_error(self._response, error)
        self.close()
        self._back_pressure.finish_request()

    def close(self) -> None:
        # Kept, the ticker would make a cycle, and the request's body would wait for a collection.
        if self._ticker is not None:
            self._ticker.stop()
            self._ticker = None
