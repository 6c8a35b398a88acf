"""Which resource answers which request."""

from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger
from twisted.web.resource import IResource, Resource
from twisted.web.server import NOT_DONE_YET, Request

from llamadyn.config.settings import Settings
from llamadyn.exchange.pipeline import Pipeline
from llamadyn.telemetry.hub import Hub
from llamadyn.upstream.server import Upstream
from llamadyn.web.guarded import Guarded
from llamadyn.web.passthrough import Passthrough
from llamadyn.web.responses import JSON, write_error
from llamadyn.web.running import Running
from llamadyn.web.status import status_resource
from llamadyn.wire.chat import ChatRequest
from llamadyn.wire.completion import CompletionRequest
from llamadyn.wire.errors import APIError


class _Greeting(Resource):
    """Some clients try the base URL before they use it."""

    isLeaf = True

    def render_GET(self, request: Request) -> bytes:
        request.setHeader(b"Content-Type", JSON)
        return b'{"status":"ok","service":"llamadyn"}'


class _Unsupported(Resource):
    isLeaf = True
    _log = Logger()

    def render(self, request: Request) -> int:
        route = f"{request.method.decode()} {request.path.decode()}"[:200]
        self._log.warn("{route} is not served for a provider", route=route)
        message = f"{route} is not served for a provider. Use /v1/chat/completions or /v1/models."
        write_error(request, APIError.ours(501, "not_implemented", message))
        request.finish()
        return NOT_DONE_YET


class Root(Resource):
    def __init__(
        self,
        clock: IReactorTime,
        settings: Settings,
        upstream: Upstream,
        hub: Hub,
        running: Running,
    ) -> None:
        super().__init__()
        self.putChild(b"llamadyn", status_resource(hub, clock))
        pipeline = Pipeline(clock, settings, upstream, hub)
        chat = Guarded(ChatRequest, clock, settings, pipeline, running)
        passthrough = Passthrough(settings, upstream, running)
        self._routes: dict[tuple[bytes, bytes], IResource] = {
            (b"POST", b"/v1/chat/completions"): chat,
            (b"POST", b"/chat/completions"): chat,
            (b"GET", b"/v1/models"): passthrough,
            (b"GET", b"/models"): passthrough,
            (b"GET", b"/v1"): _Greeting(),
        }
        self._others: IResource = _Unsupported()
        if settings.backend.is_local:
            completion = Guarded(CompletionRequest, clock, settings, pipeline, running)
            self._routes[b"POST", b"/completion"] = completion
            self._others = passthrough

    def getChild(self, path: bytes, request: Request) -> IResource:
        # A base URL with a trailing slash makes some clients double it.
        route = request.path.replace(b"//", b"/").rstrip(b"/")
        return self._routes.get((request.method, route), self._others)
