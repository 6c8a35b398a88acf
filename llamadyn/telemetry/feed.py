"""The bounded queue between the hub and a reader that may be slow."""

from llamadyn.telemetry.events import Event
from llamadyn.telemetry.hub import Hub

# About the size of a snapshot: beyond this, one is cheaper than the backlog that it replaces.
CAPACITY = 1000
# A feed that crosses a network says something this often, so that silence means a dead link.
KEEPALIVE_SECONDS = 5


class Feed:
    """Watches a hub until closed.

    A reader that falls behind loses its whole backlog and gets a snapshot instead, so it is never
    left with a request whose end it did not hear of. A new reader starts out behind.
    """

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._backlog: list[Event] | None = None
        hub.watch(self._put)

    def drain(self) -> list[Event]:
        backlog, self._backlog = self._backlog, []
        return [self._hub.snapshot()] if backlog is None else backlog

    def close(self) -> None:
        self._hub.unwatch(self._put)

    def _put(self, event: Event) -> None:
        if self._backlog is not None and len(self._backlog) < CAPACITY:
            self._backlog.append(event)
        else:
            self._backlog = None
