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
from llamadyn.web.status import status_resources
from llamadyn.wire.chat import ChatRequest
from llamadyn.wire.completion import CompletionRequest
from llamadyn.wire.errors import APIError


class _Greeting(Resource):
    """Some clients try the base URL before they use it."""

    isLeaf = True

    def render_GET(self, request: Request) -> bytes:
        request.setHeader(b"Content-Type", JSON)
        return b'{"status":"ok","service":"llamadyn"}'


class _NotServed(Resource):
    isLeaf = True
    _log = Logger()

    def __init__(self, status: int, code: str, advice: str) -> None:
        super().__init__()
        self._status = status
        self._code = code
        self._advice = advice

    def render(self, request: Request) -> int:
        route = f"{request.method.decode()} {request.path.decode()}"[:200]
        self._log.warn("{route} is not served", route=route)
        message = f"{route} is not served. {self._advice}"
        write_error(request, APIError.ours(self._status, self._code, message))
        request.finish()
        return NOT_DONE_YET


_NOT_FOR_PROVIDERS = _NotServed(
    501, "not_implemented", "For a provider, use /v1/chat/completions or /v1/models."
)
_NO_SUCH_STATUS = _NotServed(
    404, "not_found", "Use GET with /llamadyn/health, /llamadyn/metrics or /llamadyn/events."
)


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
        for name, page in status_resources(hub, clock).items():
            for method in b"GET", b"HEAD":
                self._routes[method, b"/llamadyn/" + name] = page
        self._others: IResource = _NOT_FOR_PROVIDERS
        if settings.backend.is_local:
            completion = Guarded(CompletionRequest, clock, settings, pipeline, running)
            self._routes[b"POST", b"/completion"] = completion
            self._others = passthrough

    def getChild(self, path: bytes, request: Request) -> IResource:
        # A base URL with a trailing slash makes some clients double it.
        route = request.path.replace(b"//", b"/").rstrip(b"/")
        others = _NO_SUCH_STATUS if path == b"llamadyn" else self._others
        return self._routes.get((request.method, route), others)
