"""Routes that are relayed as they are."""

from twisted.web.http_headers import Headers
from twisted.web.iweb import UNKNOWN_LENGTH, IResponse
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET, Request

from llamadyn.config.settings import Settings
from llamadyn.upstream.call import Call
from llamadyn.upstream.headers import for_client, for_model_list, for_upstream, redact
from llamadyn.upstream.server import Upstream
from llamadyn.web.backpressure import BackPressure
from llamadyn.web.responses import set_headers, take_body, write_body, write_error
from llamadyn.web.running import Running
from llamadyn.wire.body import MAX_WHOLE_BYTES
from llamadyn.wire.errors import APIError


class Passthrough(Resource):
    """Any route of the local server, or a provider's list of models."""

    isLeaf = True

    def __init__(self, settings: Settings, upstream: Upstream, running: Running) -> None:
        super().__init__()
        self._settings = settings
        self._upstream = upstream
        self._running = running

    def render(self, http: Request) -> int:
        back_pressure = BackPressure(http)

        def fail(error: APIError) -> None:
            if http.startedWriting:
                # Only a missing end can tell the client that the body is cut.
                http.loseConnection()
            else:
                write_error(http, error)
                back_pressure.finish_request()

        self._running.start(http, lambda: self._relay(http, back_pressure), fail)
        return NOT_DONE_YET

    def _target(self, http: Request) -> tuple[str, Headers]:
        headers = for_upstream(http.requestHeaders, self._settings)
        if self._settings.backend.is_local:
            return http.uri.decode(), headers
        _, mark, query = http.uri.decode().partition("?")
        return f"/models{mark}{query}", for_model_list(headers, self._upstream.configured_dialect)

    async def _relay(self, http: Request, back_pressure: BackPressure) -> None:
        path, headers = self._target(http)
        upstream = self._upstream
        call = Call(upstream.connections)
        try:
            # We cannot tell a prompt that is being read from a stall, so the longer limit holds.
            patience = self._settings.server.first_token_timeout
            call.watchdog.expect_within(patience, "first_token_timeout")
            method = http.method.decode()
            response = await call.send(method, upstream.url(path), headers, take_body(http))
            if response.code >= (400 if self._settings.backend.is_local else 300):
                raise await upstream.error_in(call, response, headers)
            http.setResponseCode(response.code)
            set_headers(http, for_client(response.headers, headers))
            if self._settings.backend.is_local:
                back_pressure.apply_to(call.pause)
                await _stream(call, response, http)
            else:
                # Read whole, since a provider may put an error that quotes the key under a 200.
                write_body(http, redact(await call.read_all(MAX_WHOLE_BYTES), headers))
        finally:
            call.close()
        back_pressure.finish_request()


async def _stream(call: Call, response: IResponse, http: Request) -> None:
    def relay(data: bytes) -> None:
        call.watchdog.feed()
        http.write(data)

    if length := response.headers.getRawHeaders(b"Content-Length"):
        http.setHeader(b"Content-Length", length[0])
    elif response.length and response.length is not UNKNOWN_LENGTH:
        http.setHeader(b"Content-Length", b"%d" % response.length)
    http.write(b"")
    await call.read(relay)
