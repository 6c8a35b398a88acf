"""Hands each event to whoever listens, and remembers enough to bring a newcomer up to date."""

from collections import deque
from collections.abc import Callable

from twisted.logger import Logger

from llamadyn.telemetry.events import Event, Instance, Progress

Listener = Callable[[Event], None]

_HISTORY_EVENTS = 1000


class Hub:
    _log = Logger()

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self._listeners: list[Listener] = []
        self._watchers: list[Listener] = []
        self._history: deque[Event] = deque(maxlen=_HISTORY_EVENTS)

    @property
    def watched(self) -> bool:
        """Whether a dashboard is looking, so that live progress is worth its cost."""
        return bool(self._watchers)

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def watch(self, watcher: Listener) -> None:
        """Like `listen`, for a dashboard: it first hears what happened lately."""
        for event in (self.instance, *self._history):
            watcher(event)
        self._watchers.append(watcher)

    def unwatch(self, watcher: Listener) -> None:
        self._watchers.remove(watcher)

    def publish(self, event: Event) -> None:
        if isinstance(event, Instance):
            self.instance = event
        elif not isinstance(event, Progress):
            self._history.append(event)
        for listener in (*self._listeners, *self._watchers):
            try:
                listener(event)
            except Exception:
                self._log.failure("An event listener failed")
