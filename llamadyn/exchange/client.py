"""What an exchange needs of the party that it answers."""

from collections.abc import Callable
from typing import Protocol

from llamadyn.wire.dialects import Dialect
from llamadyn.wire.errors import HeaderList
from llamadyn.wire.jsonio import JSONObject


class Client(Protocol):
    # The reply's id and model, from its first chunk. Later attempts take them over.
    identity: JSONObject
    frames_sent: int

    def classified(self, bucket: str) -> None: ...

    def upstream_answered(self, headers: HeaderList, pause: Callable[[bool], None]) -> None:
        """An attempt has its 200. `pause` is for holding it back while the client lags."""

    def send(self, frames: list[bytes]) -> None: ...

    def finish(self, frames: list[bytes], dialect: Dialect) -> None: ...
