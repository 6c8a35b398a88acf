"""Errors as clients see them."""

from typing import Any, Self

from llamadyn.wire.jsonio import dumps, loads

HeaderList = list[tuple[bytes, bytes]]


class APIError(Exception):
    """An HTTP error for the client: ours, or an upstream's as it came."""

    def __init__(self, status: int, body: bytes, headers: HeaderList | None = None) -> None:
        super().__init__(status)
        self.status = status
        self.body = body
        self.headers = headers or [(b"Content-Type", b"application/json")]

    @classmethod
    def ours(cls, status: int, code: str, message: str) -> Self:
        # Some clients retry any `server_error`, whatever its status.
        kind = "invalid_request_error" if status < 500 else "server_error"
        error = {"message": f"llamadyn: {message}", "type": kind, "param": None, "code": code}
        return cls(status, dumps({"error": error}))

    @property
    def message(self) -> str:
        return str(self._error().get("message") or self.body.decode(errors="replace"))

    def as_frame(self) -> bytes:
        """The same error, for a stream whose status has already gone out."""
        return dumps({"error": {"code": self.status, **self._error(), "message": self.message}})

    def _error(self) -> dict[str, Any]:
        try:
            body = loads(self.body)
        except ValueError:
            return {}
        match body:
            case {"error": dict(error)} | [{"error": dict(error)}, *_]:
                return error
            case {"error": str(message)}:
                return {"message": message}
        return {}


def bad_request(message: str) -> APIError:
    return APIError.ours(400, "invalid_request", message)


def too_large(what: str, limit: int) -> APIError:
    return APIError.ours(
        502,
        "reply_too_large",
        f"{what} is over the limit of {limit >> 20} MB. Ask for less, or set a token cap.",
    )
