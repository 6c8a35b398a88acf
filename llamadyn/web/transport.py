"""A socket that sends a token when it is written, not on the reactor's next turn."""

from collections.abc import Iterable
from time import monotonic

from twisted.internet import tcp

# Writes closer together than this are a burst, which is cheaper to send as one.
_BURST_SECONDS = 0.001


class EagerServer(tcp.Server):
    """Going by way of the reactor costs three more system calls for each token of a stream."""

    _buffering = False
    _written_at = 0.0

    def writeSequence(self, iovec: Iterable[bytes]) -> None:
        previous, self._written_at = self._written_at, monotonic()
        in_burst = self._written_at - previous < _BURST_SECONDS
        if in_burst or self._buffering or self.disconnecting or not self.connected:
            super().writeSequence(iovec)
            return
        data = b"".join(iovec)
        sent = self.writeSomeData(data)
        # After an error the reactor meets the same one, and deals with it.
        if rest := data[sent:] if isinstance(sent, int) else data:
            self.write(rest)

    def startWriting(self) -> None:
        self._buffering = True
        super().startWriting()

    def stopWriting(self) -> None:
        self._buffering = False
        super().stopWriting()
