"""The routes whose replies are checked and repaired."""

from twisted.internet.interfaces import IReactorTime
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET, Request

from llamadyn.config.settings import Settings
from llamadyn.exchange.pipeline import Pipeline
from llamadyn.sampling.buckets import BUCKET_HEADER
from llamadyn.upstream.headers import for_upstream
from llamadyn.web.responses import take_body, write_error
from llamadyn.web.running import Running
from llamadyn.web.writers import StreamWriter, WholeWriter
from llamadyn.wire.errors import APIError
from llamadyn.wire.request import GuardedRequest


class Guarded(Resource):
    isLeaf = True

    def __init__(
        self,
        parse: type[GuardedRequest],
        clock: IReactorTime,
        settings: Settings,
        pipeline: Pipeline,
        running: Running,
    ) -> None:
        super().__init__()
        self._parse = parse
        self._clock = clock
        self._settings = settings
        self._pipeline = pipeline
        self._running = running

    def render_POST(self, http: Request) -> int:
        try:
            request = self._parse(take_body(http))
        except APIError as error:
            write_error(http, error)
            http.finish()
            return NOT_DONE_YET
        headers = for_upstream(http.requestHeaders, self._settings)
        headers.setRawHeaders(b"Content-Type", [b"application/json"])
        bucket = http.getHeader(BUCKET_HEADER.encode())
        writer = (
            StreamWriter(http, request, self._clock, self._settings.server.keepalive_seconds)
            if request.streams
            else WholeWriter(http, request)
        )

        async def respond() -> None:
            try:
                named = bucket.decode("latin-1") if bucket else None
                await self._pipeline.answer(request, headers, writer, named)
            finally:
                writer.close()

        self._running.start(http, respond, writer.fail)
        return NOT_DONE_YET
