"""The replaying upstream, a client that keeps asking it, and a folder for the demo's logs."""

from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import treq
from twisted.application.service import Service
from twisted.internet.defer import Deferred
from twisted.internet.task import LoopingCall
from twisted.web.server import Site

from llamadyn.config.loader import load_settings
from llamadyn.config.settings import Settings
from llamadyn.demo.replay import Replay, recordings

_SECONDS_BETWEEN_REQUESTS = 1


class _QuietSite(Site):
    def log(self, request: object) -> None:
        pass


class DemoService(Service):
    def __init__(self, reactor: Any) -> None:
        self._port = reactor.listenTCP(0, _QuietSite(Replay(reactor)), interface="127.0.0.1")
        self._folder = TemporaryDirectory(prefix="llamadyn-demo-")
        self._prompts = cycle(recording.prompt for recording in recordings())
        self._url = ""
        self._ticker = LoopingCall(self._ask)
        self._ticker.clock = reactor
        # The last lines are logged after the services stop, and twist skips atexit.
        reactor.addSystemEventTrigger("after", "shutdown", self._folder.cleanup)

    def settings(self, port: int | None) -> Settings:
        """On a free port by default, so that it can run beside the real thing."""
        config = Path(self._folder.name, "config.ini")
        config.write_text(
            f"[server]\nupstream_url = http://127.0.0.1:{self._port.getHost().port}\n"
        )
        return load_settings(config, port=port or 0)

    def play_to(self, proxy_url: str) -> None:
        self._url = f"{proxy_url}/chat/completions"

    def _ask(self) -> Deferred[Any]:
        body = {"messages": [{"role": "user", "content": next(self._prompts)}], "stream": True}
        asking: Deferred[Any] = treq.post(self._url, json=body, persistent=False).addCallback(
            treq.content
        )
        # A failure is on the dashboard already, and the demo goes on.
        return asking.addErrback(lambda failure: None)

    def startService(self) -> None:
        super().startService()
        self._ticker.start(_SECONDS_BETWEEN_REQUESTS, now=False)

    def stopService(self) -> Deferred[None]:
        super().stopService()
        self._ticker.stop()
        stopped: Deferred[None] = self._port.stopListening()
        return stopped
