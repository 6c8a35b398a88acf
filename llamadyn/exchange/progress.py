"""Samples the requests in flight for the dashboard, so that a token costs it nothing."""

from collections.abc import Callable

from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import LoopingCall

from llamadyn.telemetry.events import Progress
from llamadyn.telemetry.hub import Hub

_INTERVAL = 0.25


class ProgressTicker:
    """Ticks only while there is something to sample."""

    def __init__(self, clock: IReactorTime, hub: Hub) -> None:
        self._hub = hub
        self._samplers: dict[int, Callable[[], Progress]] = {}
        self._ticker = LoopingCall(self._publish)
        self._ticker.clock = clock

    def follow(self, request: int, sample: Callable[[], Progress]) -> None:
        self._samplers[request] = sample
        if not self._ticker.running:
            self._ticker.start(_INTERVAL, now=False)

    def drop(self, request: int) -> None:
        if self._samplers.pop(request, None) and not self._samplers:
            self._ticker.stop()

    def _publish(self) -> None:
        if self._hub.watched:
            for sample in list(self._samplers.values()):
                self._hub.publish(sample())
