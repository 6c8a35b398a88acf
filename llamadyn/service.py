"""One running proxy: its port, its upstream, and an orderly end."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace
from twisted.application.service import Service
from twisted.internet.defer import CancelledError, Deferred, maybeDeferred
from twisted.internet.task import LoopingCall
from twisted.web.http_headers import Headers

from llamadyn.config.settings import Settings
from llamadyn.telemetry.events import Instance
from llamadyn.telemetry.hub import Hub
from llamadyn.telemetry.logs import Narrator, RetryLog
from llamadyn.upstream.headers import for_upstream
from llamadyn.upstream.server import Upstream
from llamadyn.web.routes import Root
from llamadyn.web.running import Running
from llamadyn.web.site import ProxySite
from llamadyn.web.transport import EagerServer

# Twisted's default of 50 drops connections when many agents start at once.
_BACKLOG = 1024
_LOOK_SECONDS = 5


class ProxyService(Service):
    def __init__(self, reactor: Any, settings: Settings, replay: bool = False) -> None:
        """Binds the port at once, so that one in use is an error before anything starts."""
        backend = settings.backend
        self._settings = settings
        self.hub = Hub(
            Instance(
                "",
                backend.name,
                backend.base_url,
                tuple(settings.presets),
                backend.tokens_sec_multiplier,
                backend.model,
                replay=replay,
            )
        )
        self.hub.listen(Narrator())
        self.hub.listen(RetryLog(settings.retry_log_path, settings.retry.retry_step_exponent))
        self._upstream = Upstream(reactor, settings, self._report)
        self._running = Running(reactor)
        root = Root(reactor, settings, self._upstream, self.hub, self._running)
        site = ProxySite(root, settings.server, reactor)
        host = settings.server.listen_host
        self._port = reactor.listenTCP(backend.listen_port, site, _BACKLOG, host)
        self._port.transport = EagerServer
        address = f"[{host}]" if ":" in host else host
        url = f"http://{address}:{self._port.getHost().port}/v1"
        self.hub.publish(replace(self.hub.instance, listen_url=url))
        self._looking: Deferred[None] | None = None
        self._lookout = LoopingCall(self._look)
        self._lookout.clock = reactor

    def _report(self, reachable: bool | None, model: str | None) -> None:
        known = self.hub.instance
        now = replace(
            known,
            reachable=known.reachable if reachable is None else reachable,
            model=model or known.model,
        )
        if now != known:
            self.hub.publish(now)

    def _look(self) -> Deferred[None]:
        async def look() -> None:
            with suppress(CancelledError):
                await self._upstream.look(for_upstream(Headers(), self._settings))

        self._looking = Deferred.fromCoroutine(look())
        return self._looking

    def startService(self) -> None:
        super().startService()
        # A provider is not polled: it may count every request.
        if self._settings.backend.is_local:
            self._lookout.start(_LOOK_SECONDS)

    def stopService(self) -> Deferred[None]:
        super().stopService()
        return Deferred.fromCoroutine(self._stop())

    async def _stop(self) -> None:
        if self._lookout.running:
            self._lookout.stop()
        if self._looking is not None:
            self._looking.cancel()
        await maybeDeferred(self._port.stopListening)
        await self._running.stop()
        await self._upstream.connections.close()
