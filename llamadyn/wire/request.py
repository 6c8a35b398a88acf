"""What the pipeline needs of a guarded request, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from msgspec import Raw

from llamadyn.wire.dialects import Dialect
from llamadyn.wire.errors import bad_request
from llamadyn.wire.jsonio import JSONObject, dumps, loads, split_object
from llamadyn.wire.messages import Message

# In the order in which llama-server obeys them.
CAP_FIELDS = ("n_predict", "max_completion_tokens", "max_tokens")


@dataclass(frozen=True)
class Prefill:
    """The start of a reply, for the model to go on from."""

    reasoning: str
    content: str


class GuardedRequest(ABC):
    """Members stay the bytes that they came as, so a long history is never encoded again."""

    # The upstream's route, and the name that a token cap has there if the dialect's does not do.
    path: ClassVar[str]
    cap_name: ClassVar[str | None] = None

    messages: Sequence[Message] = ()
    # Text of the client's own that the reply goes on from.
    prefill = ""

    def __init__(self, body: bytes) -> None:
        try:
            self._members = split_object(body)
        except ValueError as error:
            raise bad_request(f"The request body is not a usable JSON object: {error}.") from None
        self.streams = self.get("stream") is True
        model = self.get("model")
        self.model = model if isinstance(model, str) else ""

    @property
    def live(self) -> bool:
        """Whether the client can be given text before the reply is complete."""
        return False

    def use_model(self, model: str) -> None:
        self.model = model
        self._members["model"] = Raw(dumps(model))

    def get(self, name: str) -> Any:
        raw = self._members.get(name)
        try:
            return None if raw is None else loads(raw)
        except ValueError as error:
            raise bad_request(f"`{name}` cannot be read: {error}.") from None

    def number(self, name: str) -> float | None:
        value = self.get(name)
        return value if type(value) in (int, float) else None

    @property
    def cap_field(self) -> str | None:
        """The field in which the client capped the reply."""
        return next((name for name in CAP_FIELDS if self.number(name) is not None), None)

    @property
    def choices(self) -> float:
        return self.number("n") or self.number("n_cmpl") or 1

    @property
    def tools(self) -> dict[str, JSONObject]:
        """The JSON Schema of each declared tool's arguments, by name."""
        return {}

    @property
    def offers_tools(self) -> bool:
        return False

    @property
    def can_continue(self) -> bool:
        return False

    @property
    def wants_usage(self) -> bool:
        return True

    @property
    def expects_answer(self) -> bool:
        return False

    def body(self, fields: JSONObject, prefill: Prefill | None = None) -> bytes:
        """The request for the upstream: the client's, with `fields` laid over it."""
        return dumps({**self._members, **fields})

    @property
    @abstractmethod
    def text(self) -> str:
        """All that the model was given to read, and so may quote."""

    @abstractmethod
    def transport_fields(self, dialect: Dialect, watched: bool) -> JSONObject:
        """What we add to get the reply in the form that we read."""

    @abstractmethod
    def chunks_of(self, reply: Any) -> list[JSONObject]:
        """A reply that came whole, as chat chunks."""

    @abstractmethod
    def whole_reply(self, frames: Iterable[bytes], dialect: Dialect) -> bytes:
        """The accepted chunks, as the body for a client that does not stream."""

    @abstractmethod
    def last_events(self, frames: list[bytes]) -> list[bytes]:
        """The accepted chunks that are still due, as the events for a client that streams."""

    @abstractmethod
    def keep_alive(self, identity: JSONObject) -> bytes:
        """An event that adds nothing to the reply."""
